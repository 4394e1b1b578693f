"""The ridge field is a complex image whose magnitude is the vein's strength and whose phase is twice the vein's angle.

Doubling the angle gives both directions along a vein the same value, and perpendicular veins opposite values.
"""

import cv2
import numpy as np

from veinid.detection.mask_ops import blur_masked, compute_distance_transform
from veinid.detection.roi import Curvature, DorsalRoi
from veinid.matching.ridge.params import FIELD_SIZE, RidgeParams

# Fitted to the pair EER of the development halves.
FINGER_HALF_WIDTH = 10  # in ROI pixels; narrower parts of the skin are masked out as fingers
CONTRAST_FLOOR_FRACTION = 0.1  # fraction of the hand's mean contrast below which skin is not amplified
TREND_SIGMA = 8  # in field pixels; at this scale the veins of all hands have the same orientation


def compute_ridge_field(
    bandpass_image: np.ndarray, skin_weights: np.ndarray, params: RidgeParams
) -> tuple[np.ndarray, np.ndarray]:
    """Return the complex64 ridge field and the float32 skin weights, both (FIELD_SIZE, FIELD_SIZE).

    `bandpass_image` and `skin_weights` have the shape (ROI_SIZE, ROI_SIZE).
    """
    curvature = Curvature.from_image(bandpass_image)
    anisotropy = np.abs(curvature.direction) + 1e-9
    dark_ridges = np.maximum(curvature.mean + anisotropy, 0)
    bright_ridges = np.minimum(curvature.mean - anisotropy, 0)
    energy_floor = (
        CONTRAST_FLOOR_FRACTION**2 * np.sum(dark_ridges**2 * skin_weights) / max(skin_weights.sum(), 1) + 1e-14
    )
    # Counting bright ridges as contrast suppresses the boundary, where the skin curves away in every hand.
    contrast = np.sqrt(blur_masked(dark_ridges**2 + bright_ridges**2, skin_weights, params.contrast) + energy_floor)
    field = curvature.direction / anisotropy * (dark_ridges / contrast) ** params.power * skin_weights
    downsampled = downsample_to_field(np.dstack([field.real, field.imag, skin_weights]))
    field, skin = as_complex(downsampled), downsampled[..., 2]
    return subtract_trend(field, skin, TREND_SIGMA), skin


def subtract_trend(field: np.ndarray, skin: np.ndarray, sigma: float) -> np.ndarray:
    """Return `field` minus its local mean over the skin, in a Gaussian window of `sigma` field pixels."""
    return field - skin * (smooth_field(field, sigma) / np.maximum(cv2.GaussianBlur(skin, (0, 0), sigma), 1e-3))


def downsample_to_field(planes: np.ndarray) -> np.ndarray:
    return cv2.resize(planes, (FIELD_SIZE, FIELD_SIZE), interpolation=cv2.INTER_AREA)


def compute_skin_weights(roi: DorsalRoi) -> np.ndarray:
    """Return (ROI_SIZE, ROI_SIZE) weights that fall from 1 to 0 at the outline, fingers, occlusions and saturation."""
    outline_weights = np.clip((roi.edge_distance - 2) / 2, 0, 1)
    distance_to_dorsum = compute_distance_transform(roi.edge_distance < FINGER_HALF_WIDTH)
    finger_weights = np.clip((FINGER_HALF_WIDTH - distance_to_dorsum) / 2, 0, 1)
    invalid_fraction = cv2.GaussianBlur((roi.saturation_mask | roi.occlusion_mask).astype(np.float32), (0, 0), 1.5)
    return outline_weights * finger_weights * np.clip(1 - 2 * invalid_fraction, 0, 1)


def as_complex(planes: np.ndarray) -> np.ndarray:
    """Return the first two planes of (..., k) `planes` as the real and imaginary parts of a (...) complex64 array."""
    return np.ascontiguousarray(planes[..., :2], np.float32).view(np.complex64)[..., 0]


def as_planes(field: np.ndarray) -> np.ndarray:
    """Return the real and imaginary parts of `field` as a (..., 2) float32 array."""
    return np.ascontiguousarray(field, np.complex64)[..., None].view(np.float32)


def smooth_field(field: np.ndarray, sigma: float) -> np.ndarray:
    return as_complex(cv2.GaussianBlur(as_planes(field), (0, 0), sigma))
