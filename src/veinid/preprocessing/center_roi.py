"""The ROI of Wang et al.: a central square with min-max normalized gray levels."""

import cv2
import numpy as np

from veinid.preprocessing.params import RoiParams


def extract_center_roi(image: np.ndarray, mask: np.ndarray, params: RoiParams) -> np.ndarray:
    """Return the central square, normalized at a side of `params.pixels` and resized to the shape of `image`, uint8."""
    roi = cv2.resize(_crop_center(image, params), (params.pixels, params.pixels), interpolation=cv2.INTER_CUBIC)
    roi = cv2.normalize(roi, roi, 0, 255, cv2.NORM_MINMAX)
    return cv2.resize(roi, image.shape, interpolation=cv2.INTER_CUBIC)


def extract_center_mask(mask: np.ndarray, params: RoiParams) -> np.ndarray:
    """Return the boolean skin mask of the image that `extract_center_roi` returns."""
    return cv2.resize(_crop_center(mask, params).astype(np.float32), mask.shape) > 0.5


def _crop_center(image: np.ndarray, params: RoiParams) -> np.ndarray:
    margin = round(len(image) * (1 - params.side) / 2)
    return image[margin : len(image) - margin, margin : len(image) - margin]
