"""Removal of the color filter mosaic from a raw Bayer frame, whose four sites differ in their gain for infrared."""

import cv2
import numpy as np

MIN_GAIN_RATIO = 1.1  # between the means of the brightest and the darkest site


def remove_mosaic(frame: np.ndarray) -> np.ndarray:
    """Return the 2×2 moving average of `frame` if it has a mosaic, or else `frame` itself."""
    site_means = [frame[y::2, x::2].mean() for y in (0, 1) for x in (0, 1)]
    return cv2.blur(frame, (2, 2)) if max(site_means) > MIN_GAIN_RATIO * min(site_means) else frame
