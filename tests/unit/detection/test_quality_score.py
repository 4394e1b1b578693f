import numpy as np
import pytest
from helpers import generate_hand_frames

from benchmarks.degradations import DEGRADATIONS
from veinid.detection.detect import detect_hand, detect_hand_with_roi
from veinid.detection.mask_ops import to_uint8
from veinid.detection.mosaic import remove_mosaic
from veinid.detection.quality_score import GOOD_QUALITY, assess_quality
from veinid.matching.ridge.compare import compare_templates
from veinid.matching.ridge.template import extract_template


def assess_frame(frame):
    return assess_quality(detect_hand_with_roi(frame)[1])


@pytest.mark.parametrize("person", [1, 2, 3])
def test_assess_quality_is_high_for_clean_frame(person):
    quality = assess_frame(generate_hand_frames(person)[0])
    assert quality.score > 80 and quality.reason is None


@pytest.mark.parametrize(("name", "severity"), [("Out of focus", 1), ("Too bright", 1.8), ("Partly hidden", 1)])
def test_assess_quality_names_the_degradation(name, severity):
    frame = generate_hand_frames(1)[0]
    degraded = DEGRADATIONS[name](frame, detect_hand(frame).pose, severity, np.random.default_rng(0))
    quality = assess_frame(degraded)
    assert quality.score < GOOD_QUALITY and quality.reason.startswith(name.lower())


def test_remove_mosaic_restores_score_of_bayer_frame():
    reference, frame = generate_hand_frames(1)[0], generate_hand_frames(1)[4]
    y, x = np.indices(frame.shape) % 2
    bayer_frame = to_uint8(frame * np.array([1, 0.35, 0.2])[x + y])
    assert remove_mosaic(frame) is frame and np.abs(np.diff(remove_mosaic(bayer_frame).astype(int))).mean() < 2
    scores = compare_templates([extract_template(frame), extract_template(bayer_frame)], [extract_template(reference)])
    assert scores[1] > 0.9 * scores[0]
