"""A band-pass filter that keeps the veins, and removes the effects of illumination, focus and sensor noise."""

import cv2
import numpy as np

from veinid.detection.mask_ops import blur_masked, to_uint8
from veinid.preprocessing.params import BandpassParams

GRAY_LEVELS_PER_DEVIATION = 48
CONTRAST_FLOOR = 0.004  # relative contrast below which normalization would only amplify noise


def apply_bandpass(image: np.ndarray, mask: np.ndarray, params: BandpassParams) -> np.ndarray:
    """Return the band at the scale of veins divided by its local contrast: uint8, fading to 128 at the contour."""
    band = blur_masked(image, mask, params.fine) / np.maximum(blur_masked(image, mask, params.coarse), 1) - 1
    # The skin darkens where it curves away from the camera, which would resemble a strong vein along the contour.
    edge_distance = cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    edge_weight = np.clip(edge_distance / params.coarse - 0.75, 0, 1)
    local_contrast = np.sqrt(blur_masked(band**2, edge_weight, params.contrast) + CONTRAST_FLOOR**2)
    return to_uint8(128 + GRAY_LEVELS_PER_DEVIATION * edge_weight * band / local_contrast)
