"""Tests of the detector on synthetic scenes with seeds not used in training, and on real frames if available."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import product

import cv2
import numpy as np
import pytest
from helpers import REAL_DATA_DIRECTORY, compute_correlation, detect_and_crop, generate_hand_frames, needs_real_images
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from sklearn.datasets import load_sample_images

from benchmarks.compositing import build_background_perturbations, rotate_randomly
from benchmarks.real_datasets import load_datasets
from veinid.datasets.synthetic.backgrounds import draw_background
from veinid.datasets.synthetic.hands import draw_hand
from veinid.datasets.synthetic.scenes import Scene, Sprite
from veinid.detection.detect import detect_hand
from veinid.detection.detector import WEIGHTS_DIRECTORY
from veinid.detection.hand import Pose, UnusableImage, make_frame_box
from veinid.detection.image_io import as_frame, read_frame
from veinid.detection.mask_ops import to_uint8
from veinid.detection.resampling import warp_box
from veinid.detection.results import try_detect_hand
from veinid.detection.roi import extract_skin_mask
from veinid.matching.ridge.calibration import DEFAULT_CALIBRATION
from veinid.matching.ridge.compare import compare_templates
from veinid.matching.ridge.template import extract_template

PEOPLE = range(1, 5)
MATED_PAIRS = np.eye(len(PEOPLE), dtype=bool)
PHOTOS = [as_frame(photo, "photo") for photo in load_sample_images().images]
BACKGROUND_PERTURBATIONS = build_background_perturbations(PHOTOS)
INTERPOLATIONS = (cv2.INTER_NEAREST, cv2.INTER_LINEAR, cv2.INTER_CUBIC)


@cache
def make_sprite(seed, posture="open", garments=()):
    return Sprite.from_layers(draw_hand(np.random.default_rng([99, seed]), posture, garments))


def make_background_scene(seed, size=(640, 480)):
    return Scene.from_background(0.6 * cv2.resize(draw_background(np.random.default_rng([99, seed]), 512), size))


def render_frame(scene):
    return to_uint8(190 * scene.intensity + np.random.default_rng(0).normal(0, 1.5, scene.intensity.shape))


def list_frames(frame_index, **sensor_params):
    """Return one frame of each person in PEOPLE."""
    return [generate_hand_frames(person, **sensor_params)[frame_index] for person in PEOPLE]


def match_frames(probes, references):
    """Return the (probes, references) boolean match decisions at an FMR of 1e-4."""
    scores = compare_templates(list(map(extract_template, probes)), list(map(extract_template, references)))
    return scores >= DEFAULT_CALIBRATION.compute_threshold(1e-4)


def assert_pose_detected(scene, expected):
    actual = detect_hand(render_frame(scene)).pose
    assert abs(actual.centre - expected.centre) < 0.3 * expected.radius
    assert actual.radius == pytest.approx(expected.radius, rel=0.2)
    assert abs(np.angle(actual.direction / expected.direction, deg=True)) < 20


def test_weights_are_under_3_megabytes():
    for version in ("1", "2"):
        assert 0 < sum(path.stat().st_size for path in (WEIGHTS_DIRECTORY / version).iterdir()) < 3e6


@pytest.mark.parametrize("posture", ["fist", "loose fist", "open"])
@pytest.mark.parametrize("radius", [20, 45, 100, 180])
def test_detect_hand_finds_any_size_and_rotation_in_clutter(posture, radius):
    for seed in range(3):
        rng = np.random.default_rng([seed, radius])
        pose = Pose(320 + 240j + complex(*rng.uniform(-1, 1, 2)) * (180 - radius), radius, np.exp(7j * rng.random()))
        assert_pose_detected(make_background_scene(seed + radius).with_hand(make_sprite(seed, posture), pose), pose)


@pytest.mark.parametrize(("size", "radius"), [((1920, 1080), 21), ((1080, 1920), 120), ((3000, 2000), 40)])
def test_detect_hand_searches_large_and_portrait_frames(size, radius):
    pose = Pose(0.7 * size[0] + 0.3j * size[1], radius, -1)
    assert_pose_detected(make_background_scene(1, size).with_hand(make_sprite(1), pose), pose)


# A watch is small, and is either excluded or missed as a whole, so its rate needs more scenes.
@pytest.mark.parametrize(("garment", "scene_count"), [("sleeve", 8), ("watch", 48)])
def test_detect_hand_excludes_background_and_garments_from_skin(garment, scene_count):
    pose = Pose(320 + 240j, 80, 1)
    box = pose.to_box(3, 3.6)
    error_rates, garment_predictions = [], []
    for seed in range(scene_count):
        scene = make_background_scene(seed).with_hand(make_sprite(seed, "open", (garment,)), pose)
        bare_scene = make_background_scene(seed).with_hand(make_sprite(seed, "open", ()), pose)
        frame = render_frame(scene)
        predicted_mask = extract_skin_mask(detect_hand(frame), box, frame, 96)
        expected_mask = warp_box(scene.skin, box, (96, 96)) > 0.5
        garment_mask = (warp_box(bare_scene.skin, box, (96, 96)) > 0.5) & ~expected_mask
        error_rates.append(np.sum(predicted_mask != expected_mask) / expected_mask.sum())
        garment_predictions.extend(predicted_mask[garment_mask])
    assert np.mean(error_rates) < 0.06
    assert len(garment_predictions) > 500
    assert np.mean(garment_predictions) < 0.3


@pytest.mark.parametrize("gray_level", [128, 255])
def test_detect_hand_excludes_thin_border_from_skin(gray_level):
    frame = np.pad(generate_hand_frames()[0][100:], 20, constant_values=gray_level)
    skin_mask = extract_skin_mask(detect_hand(frame), make_frame_box(frame), frame, 500)
    assert not skin_mask[:19].any()
    assert skin_mask[40].any()


@pytest.mark.parametrize("perturbation", BACKGROUND_PERTURBATIONS)
def test_detect_hand_prevents_false_matches_on_shared_background(perturbation):
    perturb = BACKGROUND_PERTURBATIONS[perturbation]
    probes, references = ([perturb(frame, 0) for frame in list_frames(frame_index)] for frame_index in (1, 0))
    assert np.array_equal(match_frames(probes, references), MATED_PAIRS)


@pytest.mark.parametrize("sensor", ["wilches", "open", "office"])
def test_detect_hand_normalizes_rotation_but_not_mirroring(sensor):
    references, probes = list_frames(0, sensor=sensor), list_frames(1, sensor=sensor)
    rotated_probes = [rotate_randomly(frame, seed) for seed, frame in enumerate(probes)]
    assert np.array_equal(match_frames(rotated_probes, references), MATED_PAIRS)
    assert not match_frames([np.fliplr(frame).copy() for frame in probes], references).any()


@pytest.mark.parametrize("border_width", [0, 25])
def test_detect_hand_gives_close_up_no_direction_so_any_rotation_matches(border_width):
    references, probes = ([frame[150:400, 250:500] for frame in list_frames(frame_index)] for frame_index in (0, 1))
    probes = [np.pad(np.rot90(frame, index), border_width, constant_values=255) for index, frame in enumerate(probes)]
    assert all(detect_hand(frame).pose.direction is None for frame in references + probes)
    assert np.array_equal(match_frames(probes, references), MATED_PAIRS)


def test_detect_hand_rejects_two_similar_hands_and_ignores_distant_hand():
    background = make_background_scene(2)
    near_pose, far_pose = Pose(220 + 240j, 60, 1j), Pose(520 + 150j, 28, -1)
    scene = background.with_hand(make_sprite(1), near_pose)
    for frame in (
        np.hstack([generate_hand_frames(1)[0], generate_hand_frames(2)[0]]),
        render_frame(scene.with_hand(make_sprite(2), Pose(470 + 200j, 56, 1j))),
    ):
        with pytest.raises(UnusableImage, match="two hands"):
            detect_hand(frame)
    assert_pose_detected(background.with_hand(make_sprite(2), far_pose, 0.6), far_pose)
    assert_pose_detected(scene.with_hand(make_sprite(2), far_pose, 0.6), near_pose)


def test_try_detect_hand_rejects_scenes_without_hand():
    backgrounds = [render_frame(make_background_scene(seed)) for seed in range(60)]
    forearms = [
        render_frame(make_background_scene(seed).with_hand(make_sprite(seed, "forearm"), Pose(320 + 240j, 70, 1)))
        for seed in range(20)
    ]
    cropped_arms = [generate_hand_frames(person, sensor="open")[0][:, :200] for person in range(1, 9)]
    for frames in (backgrounds, forearms, cropped_arms + PHOTOS):
        assert np.mean([isinstance(try_detect_hand(frame), str) for frame in frames]) >= 0.95


def make_unusable_images():
    """Return (image, pattern of the expected rejection reason) by test ID."""
    rng, (y, x) = np.random.default_rng(0), np.indices((480, 640))
    hand_frame = generate_hand_frames(1)[0]
    text_image = np.full((480, 640), 240, np.uint8)
    for row in range(60, 480, 70):
        cv2.putText(text_image, "no hand here", (10, row), cv2.FONT_HERSHEY_SIMPLEX, 3, 0, 6)
    return {
        "black": (np.full_like(x, 0), "blank"),
        "gray": (np.full_like(x, 128), "blank"),
        "white": (np.full_like(x, 255), "blank"),
        "gradient": (x / 2.6, "no hand"),
        "disk": (180 * (np.hypot(x - 320, y - 240) < 200), "no hand"),
        "overexposed": (hand_frame * 3.0, "saturated"),
        "noise": (rng.integers(0, 256, x.shape), "no hand"),
        "low-pass noise": (128 + 300 * ndimage.gaussian_filter(rng.normal(size=x.shape), 3), "no hand"),
        "blurred": (ndimage.gaussian_filter(hand_frame, 20), "blurred|no hand"),
        "negative": (255 - hand_frame, "negative|no hand"),
        "stripes": (128 + 40 * np.sin(x / 15), "no hand"),
        "checkerboard": (60 + 140 * ((x // 60 + y // 60) % 2), "no hand"),
        "text": (text_image, "no hand"),
        "thumbnail": (hand_frame[::20, ::20], "too small"),
        "tiny hand": (hand_frame[::12, ::12], "too small"),
        "strip": (rng.integers(0, 256, (40, 2000)), "too small or narrow"),
    }


UNUSABLE_IMAGES = make_unusable_images()


@pytest.mark.parametrize(("image", "reason"), UNUSABLE_IMAGES.values(), ids=UNUSABLE_IMAGES)
def test_detect_hand_rejects_unusable_image_with_reason(image, reason):
    with pytest.raises(UnusableImage, match=reason):
        detect_hand(image.clip(0, 255).astype(np.uint8))


def resize_frame(frame, size, interpolation, dtype):
    """Return a uint8 frame resized to (width, height), and scaled to the full range of `dtype`."""
    return cv2.resize(frame, size, interpolation=interpolation) * dtype(np.iinfo(dtype).max // 255)


# The threshold detector accepts any bright region with enough texture, so it accepts some block patterns.
@pytest.mark.parametrize(("finder", "accepts_blocks"), [("learned", False), ("threshold", True)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_detect_hand_gives_expected_result_for_random_blocks_of_any_size(finder, accepts_blocks, dtype):
    rng, crops = np.random.default_rng(0), []
    for width, height in product([1, 2, 31, 32, 37, 90, 171, 300], repeat=2):
        blocks = rng.choice(np.array([0, 3, 128, 255], np.uint8), [rng.integers(2, 13)] * 2)
        frame = resize_frame(blocks, (width, height), rng.choice(INTERPOLATIONS), dtype)
        reason = ""
        try:
            crops.append(detect_and_crop(frame, finder=finder, crop="back"))
        except UnusableImage as error:
            reason = str(error)
            assert reason
        is_valid_size = min(width, height) >= 32 and max(width, height) <= 8 * min(width, height)
        assert ("too small or narrow" not in reason) == is_valid_size, (width, height, reason)
    assert bool(crops) == accepts_blocks
    assert all(crop.mask.any() for crop in crops)


@cache
def crop_full_resolution_hand(person, finder):
    return detect_and_crop(generate_hand_frames(person)[0], finder=finder, crop="back")


@pytest.mark.parametrize("finder", ["learned", "threshold"])
@given(
    person=st.sampled_from(PEOPLE),
    width=st.integers(160, 300),
    interpolation=st.sampled_from(INTERPOLATIONS),
    dtype=st.sampled_from([np.uint8, np.uint16]),
)
def test_detect_hand_gives_same_crop_at_any_resolution(finder, person, width, interpolation, dtype):
    frame = resize_frame(generate_hand_frames(person)[0], (width, width * 3 // 4), interpolation, dtype)
    actual_mask = detect_and_crop(frame, finder=finder, crop="back").mask
    expected_mask = crop_full_resolution_hand(person, finder).mask
    intersection_over_union = np.sum(actual_mask & expected_mask) / np.sum(actual_mask | expected_mask)
    assert intersection_over_union > 0.9


@pytest.mark.parametrize("finder", ["learned", "threshold"])
@pytest.mark.parametrize("bit_depth", [10, 12, 16])
def test_exposure_is_invariant_to_bit_depth_and_hot_pixels(finder, bit_depth):
    clean_frame, reference = generate_hand_frames()[:2]
    rng = np.random.default_rng(0)
    frame = np.rint((clean_frame + rng.random(clean_frame.shape)) * 2 ** (bit_depth - 8) * 0.99).astype(np.uint16)
    frame.flat[rng.integers(frame.size, size=40)] = 0xFFFF
    actual, expected = detect_and_crop(frame, finder=finder), detect_and_crop(clean_frame, finder=finder)
    assert len(np.unique(actual.image)) > 150
    assert compute_correlation(actual.image, expected.image) > 0.98
    assert match_frames([frame], [reference]).all()


def test_exposure_keeps_gray_levels_of_dark_hand_beside_light_source():
    clean_frame, reference = generate_hand_frames()[:2]
    frame = clean_frame * np.uint16(4) + np.random.default_rng(0).integers(0, 4, clean_frame.shape, np.uint16)
    frame[:200, :120] = 0xFFFF
    assert len(np.unique(detect_and_crop(frame).image)) > 150
    assert match_frames([frame], [reference]).all()


def test_exposure_ignores_specular_highlights():
    clean_frame = generate_hand_frames()[0]
    frame = clean_frame * np.uint16(16)
    frame[200:330:6, 300:450:6] = 0xFFFF
    actual, expected = detect_and_crop(frame), detect_and_crop(clean_frame)
    assert np.median(actual.image[actual.mask]) > 0.75 * np.median(expected.image[expected.mask])


def test_detect_hand_is_thread_safe():
    frames = [frame for person in PEOPLE for frame in generate_hand_frames(person)[:3]]
    with ThreadPoolExecutor(4) as pool:
        assert [hand.pose for hand in pool.map(detect_hand, frames)] == [detect_hand(frame).pose for frame in frames]


@needs_real_images
@pytest.mark.parametrize(
    ("dataset", "expected"), [("Wilches", 1j), ("Open hands", 1), ("Close-ups", None), ("VeinDeep", 1j)]
)
def test_detect_hand_finds_direction_in_real_development_sets(dataset, expected):
    for path in load_datasets(REAL_DATA_DIRECTORY)[dataset].query("not held_out").path[::3]:
        direction = detect_hand(read_frame(REAL_DATA_DIRECTORY / path)).pose.direction
        assert direction is None if expected is None else (direction / expected).real > 0.5, path
