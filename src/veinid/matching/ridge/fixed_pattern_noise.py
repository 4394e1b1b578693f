"""Estimation of a sensor's fixed-pattern noise from several hands, and its subtraction from their templates.

Smears, captions and pixel gains multiply the brightness, so they add to the band-pass image, which is logarithmic.
When templates are superimposed in frame coordinates, the veins of different hands average out and the pattern remains.
"""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from veinid.detection.hand import to_relative_box
from veinid.detection.resampling import warp_box
from veinid.matching.ridge.params import FIELD_SIZE
from veinid.matching.ridge.template import compute_template_box, decode_skin_weights, get_frame_size

MIN_HANDS = 4  # that a pattern is estimated from
MAX_PATTERN_SIZE = 256  # pixels along a side
PIXELS_PER_INDEPENDENT_SIGN = 30  # correlated pixels per independent sample, counting each pair twice
# Fitted to the development halves, clean and with five kinds of sensor artifact.
MIN_SIGN_AGREEMENT = 0.06  # below this, a sensor is considered clean
MIN_RELATIVE_AGREEMENT = 0.4  # a hand that agrees less with the others, relative to the best hand, lacks their pattern
RESIDUAL_FRACTION = 0.03  # fraction of the pattern that is expected to remain after subtraction


@dataclass(frozen=True, eq=False)
class NoisePattern:
    """A sensor's fixed pattern, as a float32 band-pass image of the region `box` of the frame."""

    bandpass_image: np.ndarray
    box: np.ndarray
    frame_size: tuple[int, ...]  # width, height
    hand_count: int  # of the hands that it was estimated from

    @classmethod
    def estimate(cls, templates_by_hand: list[list[np.ndarray]]) -> Self:
        """Return the pattern that the hands' templates have in common. They must have one frame size."""
        templates = [template for hand_templates in templates_by_hand for template in hand_templates]
        box, size = _compute_bounding_box(templates)
        warped = np.array([_warp_to_frame(template, box, size) for template in templates])
        bandpass_images, laplacians = warped.swapaxes(0, 1)
        hand_counts = np.isfinite(laplacians).sum(0) * len(templates_by_hand) / len(templates)  # per pixel
        median_laplacian = _compute_nan_median(laplacians)
        # A Wiener filter: where the median is no stronger than its sampling noise, it is a residue of the veins.
        deviation = 1.48 * np.nanmedian(np.abs(laplacians - median_laplacian))
        noise_variance = np.pi / 2 * deviation**2 / np.maximum(hand_counts, 1)
        gain = np.clip(1 - noise_variance / (cv2.GaussianBlur(median_laplacian**2, (0, 0), 2.5) + 1e-14), 0, 1)
        gain *= np.clip((hand_counts - 1) / 1.5, 0, 1)  # one hand cannot separate the pattern from its veins
        pattern = _compute_nan_median(bandpass_images) * cv2.GaussianBlur(gain.astype(np.float32), (0, 0), 1.5)
        return cls(pattern, box, get_frame_size(templates[0]), len(templates_by_hand))

    def correlate_with_template(self, template: np.ndarray) -> float:
        """Return the correlation of the pattern's fine structure with that of `template`, over its skin."""
        interior = cv2.erode(decode_skin_weights(template), np.ones((5, 5)))
        pattern = self._sample_box(compute_template_box(template), (FIELD_SIZE, FIELD_SIZE))
        return _correlate_laplacians(pattern, template["detail"].astype(np.float32), interior)

    def correlate_with_pattern(self, other: Self) -> float:
        """Return the correlation of the fine structure of two patterns, over the region of `other`."""
        pattern = self._sample_box(other.box, other.bandpass_image.shape[::-1])
        return _correlate_laplacians(pattern, other.bandpass_image, np.ones_like(pattern))

    def subtract_from(self, template: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the band-pass image and the skin weights of `template` without the pattern.

        The pattern's amplitude is fitted, because it may have been weaker or stronger when the image was captured.
        """
        bandpass_image, skin = template["detail"].astype(np.float32), decode_skin_weights(template)
        pattern = self._sample_box(compute_template_box(template), (FIELD_SIZE, FIELD_SIZE))
        # The pattern is less blurred in the template of a larger hand, which the second regressor models.
        regressors = np.dstack([pattern, _compute_laplacian(pattern)])
        regressor_laplacians, image_laplacian = _compute_laplacian(regressors), _compute_laplacian(bandpass_image)
        interior = cv2.erode(skin, np.ones((5, 5)))
        weights = interior
        for _ in range(2):  # reweighted least squares: the second iteration down-weights the veins
            design_matrix = (regressor_laplacians * weights[..., None]).reshape(-1, 2)
            amplitudes = np.linalg.lstsq(design_matrix, (image_laplacian * weights).ravel())[0]
            veins = image_laplacian - regressor_laplacians @ amplitudes
            vein_energy = np.median(veins[interior >= interior.max() / 2] ** 2) + 1e-14
            weights = interior / np.sqrt(1 + veins**2 / (4 * vein_energy))
        # Where the pattern is strong, its residual outweighs the veins, so the skin weight is lowered there.
        residual_energy = RESIDUAL_FRACTION**2 * cv2.GaussianBlur((regressor_laplacians @ amplitudes) ** 2, (0, 0), 1)
        return bandpass_image - regressors @ amplitudes, skin * vein_energy / (vein_energy + residual_energy)

    def _sample_box(self, box: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        relative_box = to_relative_box(box, self.box, self.bandpass_image.shape[::-1])
        return warp_box(self.bandpass_image, relative_box, size, cv2.INTER_CUBIC)


def find_hands_with_pattern(templates: list[np.ndarray]) -> list[int]:
    """Return the indices of the templates that share a fixed pattern, or none if fewer than MIN_HANDS do.

    `templates` has one template of each hand, all of one frame size.
    """
    box, size = _compute_bounding_box(templates)
    signs = np.sign(np.nan_to_num([_warp_to_frame(template, box, size)[1] for template in templates]))
    is_skin = np.abs(signs)
    # For each hand, the sum of the products of its signs with those of every other hand, and the number of products.
    product_sums = np.sum(signs * (signs.sum(0) - signs), (1, 2))
    pair_counts = np.sum(is_skin * (is_skin.sum(0) - is_skin), (1, 2)).clip(1)
    standard_error = np.sqrt(PIXELS_PER_INDEPENDENT_SIGN / pair_counts.sum())
    if product_sums.sum() / pair_counts.sum() - 3 * standard_error < MIN_SIGN_AGREEMENT:
        return []
    agreements = product_sums / pair_counts
    indices = np.flatnonzero(agreements >= MIN_RELATIVE_AGREEMENT * agreements.max()).tolist()
    return indices if len(indices) >= MIN_HANDS else []


def _correlate_laplacians(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> float:
    first, second = ((_compute_laplacian(image) * weights).ravel() for image in (first, second))
    return float(first @ second / max(np.linalg.norm(first) * np.linalg.norm(second), 1e-12))


def _compute_bounding_box(templates: list[np.ndarray]) -> tuple[np.ndarray, tuple[int, int]]:
    """Return the box of the frame that `templates` cover, and a (width, height) slightly finer than their pixels."""
    boxes = np.array([compute_template_box(template) for template in templates])
    corners = boxes @ [[0, 1, 0, 1], [0, 0, 1, 1], [1, 1, 1, 1]]
    top_left, bottom_right = corners.min((0, 2)), corners.max((0, 2))
    extent = bottom_right - top_left
    median_width = np.median(np.linalg.norm(boxes[:, :, 0], axis=1))
    pixel_size = max(0.7 * median_width / FIELD_SIZE, np.max(extent) / MAX_PATTERN_SIZE)
    width, height = np.ceil(extent / pixel_size).astype(int).tolist()
    return np.column_stack([np.diag(extent), top_left]), (width, height)


def _compute_laplacian(image: np.ndarray) -> np.ndarray:
    """Return the Laplacian, which keeps thin lines and suppresses the smooth shading that all hands have."""
    return cv2.Laplacian(image, -1)


def _warp_to_frame(template: np.ndarray, box: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return the band-pass image and its Laplacian in `box` of the frame: (2, height, width), NaN outside the skin."""
    bandpass_image = template["detail"].astype(np.float32)
    interior = cv2.erode(decode_skin_weights(template), np.ones((3, 3)))
    planes = np.dstack([bandpass_image, _compute_laplacian(bandpass_image), interior])
    relative_box = to_relative_box(box, compute_template_box(template), (FIELD_SIZE, FIELD_SIZE))
    warped = warp_box(planes, relative_box, size, cv2.INTER_CUBIC).transpose(2, 0, 1)
    return np.where(warped[2] > 0.8, warped[:2], np.nan)


def _compute_nan_median(images: np.ndarray) -> np.ndarray:
    """Return the median over the first axis, ignoring NaN. It is 0 where every value is NaN."""
    sorted_values, valid_counts = np.sort(images, axis=0), np.isfinite(images).sum(0, keepdims=True)
    lower = np.take_along_axis(sorted_values, (valid_counts - 1) // 2, 0)[0]
    upper = np.take_along_axis(sorted_values, valid_counts // 2, 0)[0]
    return np.nan_to_num((lower + upper) / 2)
