"""Detection of bursts: frames between which the hand did not move, or one image saved twice."""

from collections.abc import Callable
from itertools import combinations

import cv2
import numpy as np
import pandas as pd
import scipy  # which loads a submodule on first use

from veinid.core.progress import map_parallel
from veinid.datasets.protocols import SplitParams
from veinid.detection.hand import Hand
from veinid.detection.resampling import crop_box

PATCH_SIZE = 64  # side of the square patch that is compared, in pixels
PATCH_WIDTH_RADII = 2.5  # the same side, in hand radii

DetectionLoader = Callable[[int], tuple[np.ndarray, Hand]]  # maps a row index to its frame and detected hand


def find_bursts(samples: pd.DataFrame, load_detection: DetectionLoader, params: SplitParams) -> pd.Series:
    """Return, for each row of `samples`, the name of the first sample of its burst."""
    groups = [hand_samples for _, hand_samples in samples[samples.acquired].groupby("hand")]
    bursts = map_parallel(
        lambda hand_samples: _find_hand_bursts(hand_samples, load_detection, params), groups, description="captures"
    )
    return pd.concat([samples["sample"][~samples.acquired], *bursts])


def _find_hand_bursts(hand_samples: pd.DataFrame, load_detection: DetectionLoader, params: SplitParams) -> pd.Series:
    """Return the burst labels of one hand: the connected components of its nearly identical frames."""
    detections = [load_detection(row_index) for row_index in hand_samples.index]
    adjacency = np.zeros((len(hand_samples),) * 2, bool)
    for (i, (frame, hand)), (j, (other_frame, other_hand)) in combinations(enumerate(detections), 2):
        adjacency[i, j] = (
            frame.shape == other_frame.shape
            and abs(hand.pose.centre - other_hand.pose.centre) < params.burst_distance * hand.pose.radius
            and compute_frame_correlation(frame, other_frame, hand) > params.burst_correlation
        )
    _, component_labels = scipy.sparse.csgraph.connected_components(adjacency, directed=False)
    return hand_samples["sample"].groupby(component_labels).transform("first")


def compute_frame_correlation(frame: np.ndarray, other_frame: np.ndarray, hand: Hand) -> float:
    """Return the correlation of two frames' contours and veins in the patch around `hand`, without alignment."""
    box = hand.pose.to_box(PATCH_WIDTH_RADII, PATCH_WIDTH_RADII)

    def extract_features(image: np.ndarray) -> np.ndarray:
        smoothed = cv2.GaussianBlur(crop_box(image, box, PATCH_SIZE).astype(np.float32), (0, 0), 1)
        bandpass = smoothed - cv2.GaussianBlur(smoothed, (0, 0), 1.5)
        # The signed square root keeps the contour from dominating the veins.
        return (np.sign(bandpass) * np.sqrt(np.abs(bandpass))).ravel()

    return float(np.corrcoef(extract_features(frame), extract_features(other_frame))[0, 1])
