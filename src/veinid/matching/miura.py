"""Vein extraction by maximum curvature (Miura, Nagasaka and Miyatake, 2007)."""

import cv2
import numpy as np

from veinid.detection.mask_ops import blur_masked
from veinid.matching.params import CurvatureParams

DIRECTIONS = [(0, 1), (1, 0), (1, 1), (1, -1)]  # (dy, dx)
PADDING = 2  # pixels: the largest shift, so that no shift wraps around the image


def extract_maximum_curvature(image: np.ndarray, mask: np.ndarray, params: CurvatureParams) -> np.ndarray:
    """Return a (1, height, width) int8 vein map: 1 on the center lines, dilated to `params.width` pixels."""
    smoothed = np.pad(blur_masked(image, mask, params.sigma) / 255, PADDING, mode="edge")
    center_scores = _score_vein_centers(smoothed, np.pad(mask, PADDING))
    connected = _connect_vein_centers(center_scores)[PADDING:-PADDING, PADDING:-PADDING]
    veins = connected > np.median(connected[connected > 0]) if connected.any() else connected > 0
    kernel = np.ones((params.width, params.width), np.uint8)
    return cv2.dilate(veins.astype(np.uint8), kernel)[None].astype(np.int8)


def _score_vein_centers(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return (height, width) float32 scores of the curvature maxima, summed over the profiles in four directions.

    `mask` must have a border of zeros. It ends every profile, so that all profiles can be scored as one sequence.
    """
    scores: np.ndarray = np.zeros(image.size, np.float32)
    for direction in DIRECTIONS:
        forward, backward = _shift_image(image, direction, 1), _shift_image(image, direction, -1)
        spacing = np.hypot(*direction)
        first_derivative = (forward - backward) / (2 * spacing)
        second_derivative = (forward - 2 * image + backward) / spacing**2
        curvature = second_derivative / (1 + first_derivative**2) ** 1.5
        flat_stride = direction[0] * image.shape[1] + direction[1]
        profile_order = np.argsort(np.arange(image.size) % flat_stride, kind="stable")
        scores[profile_order] += _score_curvature_maxima((curvature * mask).ravel()[profile_order])
    return scores.reshape(image.shape)


def _score_curvature_maxima(curvature: np.ndarray) -> np.ndarray:
    """Return scores along a 1-D profile: curvature times width at the maximum of each concave region, else 0."""
    is_concave = curvature > 0
    region_labels = np.cumsum(is_concave & ~np.roll(is_concave, 1)) * is_concave
    region_maxima = np.zeros(region_labels.max() + 1, curvature.dtype)
    np.maximum.at(region_maxima, region_labels, curvature)
    region_widths = np.bincount(region_labels)
    is_maximum = is_concave & (curvature == region_maxima[region_labels])
    return np.where(is_maximum, curvature * region_widths[region_labels], 0)


def _connect_vein_centers(scores: np.ndarray) -> np.ndarray:
    """Return min(max of the next two pixels, max of the previous two), maximized over the four directions."""
    side_maxima = [
        [
            np.maximum(_shift_image(scores, direction, sign), _shift_image(scores, direction, 2 * sign))
            for sign in (1, -1)
        ]
        for direction in DIRECTIONS
    ]
    return np.min(side_maxima, axis=1).max(0)


def _shift_image(image: np.ndarray, direction: tuple[int, int], steps: int) -> np.ndarray:
    return np.roll(image, (steps * direction[0], steps * direction[1]), (0, 1))
