"""The entry point of hand detection, which every stage and command uses."""

import numpy as np

from veinid.detection.cascade import detect_with_cascade
from veinid.detection.hand import MIN_HAND_RADIUS, Hand, UnusableImage
from veinid.detection.mosaic import remove_mosaic
from veinid.detection.params import HandParams
from veinid.detection.quality import SampleQuality
from veinid.detection.roi import DorsalRoi, extract_roi
from veinid.detection.thresholding import detect_by_threshold

DEFAULT_HAND_PARAMS = HandParams()
MAX_ASPECT_RATIO = 8


def detect_hand(frame: np.ndarray, params: HandParams = DEFAULT_HAND_PARAMS) -> Hand:
    """Return the hand in a (height, width) uint8 or uint16 frame.

    Raise UnusableImage with the reason if there is no hand, or its quality is too low for vein matching.
    """
    return detect_hand_with_roi(frame, params)[0]


def detect_hand_with_roi(frame: np.ndarray, params: HandParams = DEFAULT_HAND_PARAMS) -> tuple[Hand, DorsalRoi]:
    """Return the result of `detect_hand`, and the ROI on which its quality was measured."""
    height, width = frame.shape
    if min(height, width) < max(2 * MIN_HAND_RADIUS, max(height, width) / MAX_ASPECT_RATIO):
        raise UnusableImage(f"at {width}×{height} pixels it is too small or narrow to show a hand")
    if frame.min() == frame.max():
        raise UnusableImage("it is blank: every pixel is the same")
    frame = remove_mosaic(frame)
    if params.finder == "learned":
        hand = detect_with_cascade(frame, params.detector_version)
    else:
        hand = detect_by_threshold(frame, params.threshold)
    if hand.pose.radius < MIN_HAND_RADIUS:
        raise UnusableImage(f"the hand is too small: under {2 * MIN_HAND_RADIUS} pixels wide")
    roi = extract_roi(frame, hand)
    SampleQuality.from_roi(roi).check(is_close_up=hand.pose.direction is None)
    return hand, roi
