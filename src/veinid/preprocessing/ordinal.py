"""Ordinal coding along rows, and the detection of vein centers in the code: steps e and f of Lefkovits et al."""

import cv2
import numpy as np

from veinid.detection.mask_ops import blur_masked
from veinid.preprocessing.params import CentersParams, CodeParams

FALLING, FLAT, RISING = 0, 128, 255


def encode_ordinal(image: np.ndarray, mask: np.ndarray, params: CodeParams) -> np.ndarray:
    """Return FALLING, FLAT or RISING for each pixel relative to its left neighbor, uint8. The background is FLAT."""
    smoothed = blur_masked(image, mask, params.sigma) if params.sigma else image.astype(np.float32)
    gradient = np.diff(smoothed, axis=1, prepend=smoothed[:, :1]) * mask
    conditions = [gradient < -params.threshold, gradient > params.threshold]
    return np.select(conditions, [FALLING, RISING], FLAT).astype(np.uint8)


def mark_vein_centers(coded_image: np.ndarray, mask: np.ndarray, params: CentersParams) -> np.ndarray:
    """Return a uint8 image that is 255 at the minimum of each valley wider than `params.valley`, and 0 elsewhere.

    A valley is a FALLING run followed by a RISING run in one row, with or without a FLAT run between them.
    """
    padded_width = coded_image.shape[1] + 1
    # A sentinel of -1 in the background and at the end of each row prevents a valley from spanning either.
    codes = np.pad(np.where(mask, coded_image.astype(int), -1), ((0, 0), (0, 1)), constant_values=-1).ravel()
    run_starts = np.flatnonzero(np.diff(codes, prepend=-2))
    run_ends = np.append(run_starts[1:], codes.size)
    is_sloped = codes[run_starts] != FLAT
    run_starts, run_ends = run_starts[is_sloped], run_ends[is_sloped]

    is_valley = (codes[run_starts[:-1]] == FALLING) & (codes[run_starts[1:]] == RISING)
    is_valley &= run_ends[1:] - run_starts[:-1] > params.valley
    centers = np.zeros(codes.size, np.uint8)
    centers[(run_ends[:-1] - 1 + run_starts[1:])[is_valley] // 2] = 255
    return cv2.dilate(centers.reshape(-1, padded_width)[:, :-1], np.ones((1, params.width), np.uint8)) * mask
