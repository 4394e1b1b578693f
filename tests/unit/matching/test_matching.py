from functools import cache

import cv2
import numpy as np
import pytest
from helpers import generate_hand_frames, make_settings, make_variant_sample

from veinid.matching.keypoints import compare_keypoints, extract_rootsift
from veinid.matching.local_patterns import extract_lbp, extract_ldp, extract_llbp, extract_ltp
from veinid.matching.miura import extract_maximum_curvature
from veinid.matching.registry import MATCHERS
from veinid.matching.shift_matching import compare_planes
from veinid.preprocessing.config import PreprocessingConfig

SETTINGS = make_settings()


@cache
def generate_image_and_mask(person, frame_index, variant="bandpass"):
    frame = generate_hand_frames(person)[frame_index]
    preprocessing = PreprocessingConfig.from_sections(variant, SETTINGS.hand, SETTINGS.bias, SETTINGS.variants)
    crop = preprocessing.process_frame(frame)
    return crop.image, crop.mask


def make_matcher_params(name, **overrides):
    return getattr(SETTINGS.matchers, name).model_copy(update=overrides)


@pytest.mark.parametrize("name", [name for name, matcher in MATCHERS.items() if matcher.defaults.input != "raw"])
def test_matcher_ranks_mated_reference_first_and_scores_blank_image_zero(name):
    matcher, params = MATCHERS[name], make_matcher_params(name)

    def extract_template(image, mask):
        return matcher.extract(make_variant_sample(image, mask), params)

    references = [extract_template(*generate_image_and_mask(person, 0, params.input)) for person in (1, 2, 3)]
    probes = [extract_template(*generate_image_and_mask(person, 3, params.input)) for person in (1, 2, 3)]
    blank = extract_template(np.zeros((224, 224), np.uint8), np.zeros((224, 224), bool))
    scores = matcher.compare([*probes, blank], [*references, blank], params, list("abcd"))
    assert scores[:3].argmax(1).tolist() == [0, 1, 2]
    assert not scores[3].any() and not scores[:, 3].any()
    assert matcher.compare(probes[:1], references[1:2], params, ["b"])[0, 0] == pytest.approx(scores[0, 1], abs=1e-4)


def test_compare_keypoints_agrees_with_opencv_brute_force_matcher():
    params = make_matcher_params("rootsift", keypoints=30)
    probe, reference = (extract_rootsift(*generate_image_and_mask(1, frame_index), params) for frame_index in (0, 1))
    expected = sum(
        max(0, params.ratio - best.distance / second_best.distance)
        for best, second_best in cv2.BFMatcher().knnMatch(probe.descriptors, reference.descriptors, k=2)
        if np.linalg.norm(probe.positions[best.queryIdx] - reference.positions[best.trainIdx]) <= params.radius
    )
    assert expected > 1
    assert compare_keypoints([probe], [reference], params)[0, 0] == pytest.approx(expected, abs=1e-3)


def test_extract_lbp_and_ltp_encode_known_patch():
    patch, mask = np.array([[9, 5, 1], [0, 5, 6], [4, 30, 5]], np.uint8), np.ones((3, 3), bool)
    params = make_matcher_params("ltp", radius=1, tolerance=3)
    assert extract_lbp(patch, mask, params)[:, 1, 1].tolist() == [1, 1, -1, 1, 1, 1, -1, -1]
    assert extract_ltp(patch, mask, params)[:, 1, 1].tolist() == [1, 0, -1, 0, 0, 1, 0, -1]


def make_valley_image_and_mask():
    """Return a 21×21 image whose gray level is the distance from column 10, and a full mask."""
    return np.tile(np.abs(np.arange(-10, 11)), (21, 1)).astype(np.uint8), np.ones((21, 21), bool)


def test_extract_ldp_marks_derivative_sign_change():
    horizontal_planes = extract_ldp(*make_valley_image_and_mask(), make_matcher_params("ldp", radius=1))[24:]
    assert horizontal_planes[:, 10, 10].tolist() == [1, -1, -1, -1, -1, -1, 1, 1]
    assert (horizontal_planes[:, 10, 15] == -1).all()


def test_extract_llbp_compares_along_horizontal_and_vertical_lines():
    planes = extract_llbp(*make_valley_image_and_mask(), make_matcher_params("llbp", radius=4))
    assert planes[:, 10, 15].tolist() == [-1] * 4 + [1] * 12


def test_extract_maximum_curvature_marks_vein_center_line():
    y, x = np.indices((224, 224))
    distance = np.abs(x - 80 - 0.3 * y)
    image = 180 - 60 * np.exp(-((distance / 4) ** 2)) + np.random.default_rng(0).normal(0, 1, x.shape)
    (veins,) = extract_maximum_curvature(image.astype(np.uint8), distance < 14, make_matcher_params("miura", width=1))
    assert veins.any(1).mean() > 0.5 and np.percentile(distance[veins > 0], 90) < 2


def test_compare_planes_returns_twice_miura_ratio_at_best_shift():
    probe, reference = (np.random.default_rng(seed).random((40, 40)) < 0.3 for seed in (0, 1))
    probe, window = probe.astype(np.float32), reference[5:-5, 5:-5].astype(np.float32)
    overlaps = cv2.matchTemplate(probe, window, cv2.TM_CCORR)
    probe_sums = cv2.matchTemplate(probe, np.ones_like(window), cv2.TM_CCORR)
    params = make_matcher_params("miura", reach=5, step=1, stride=1)
    score = compare_planes([probe[None]], [reference[None]], params)[0, 0]
    assert score == pytest.approx(2 * (overlaps / (probe_sums + window.sum())).max())
