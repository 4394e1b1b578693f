"""Exposure normalization from the skin alone, so that background, hot pixels and bit depth do not reduce contrast."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from veinid.detection.hand import Hand, UnusableImage
from veinid.detection.resampling import warp_box

TARGET_SKIN_LEVEL = 230  # gray level of the skin's 99th percentile after normalization
GLARE_RATIO = 1.5  # a pixel this many times brighter than a skin level is a hot pixel, a specularity or background
FULL_SCALES = 2 ** np.array([8, 10, 12, 14, 16]) - 1
SATURATION_FRACTION = 253 / 255  # of the full scale
MIN_SKIN_FRACTION = 0.015  # of the pixels of `Hand.skin`


@dataclass(frozen=True)
class Exposure:
    """Gray levels of the skin, in the units of the frame."""

    median: float
    percentile_99: float

    @classmethod
    def from_frame(cls, frame: np.ndarray, hand: Hand) -> Self:
        """Measure the skin's gray levels. Raise UnusableImage if its area is below MIN_SKIN_FRACTION."""
        skin_mask = hand.skin > 127
        if skin_mask.mean() < MIN_SKIN_FRACTION:
            raise UnusableImage("no bare skin shows")
        resampled = warp_box(frame, hand.skin_box, hand.skin.shape[::-1], cv2.INTER_NEAREST)
        gray_levels = resampled[skin_mask].astype(np.float32)
        gray_levels.sort()
        median = float(gray_levels[len(gray_levels) // 2])
        percentile_99 = float(gray_levels[len(gray_levels) * 99 // 100])
        # Specular highlights can cover more than 1% of the skin, so the percentile is capped.
        return cls(median, max(min(percentile_99, GLARE_RATIO * median), 1))

    def normalize_frame(self, frame: np.ndarray) -> np.ndarray:
        """Return the frame as float32 on an 8-bit scale, with its glare suppressed."""
        glare_level = GLARE_RATIO * self.percentile_99
        if frame.max() > glare_level:
            frame = np.where(frame > glare_level, np.minimum(cv2.medianBlur(frame, 3), np.float32(glare_level)), frame)
        return frame * np.float32(TARGET_SKIN_LEVEL / self.percentile_99)

    @property
    def saturation_level(self) -> float:
        """Return the gray level, after `normalize_frame`, above which the sensor is saturated.

        The bit depth is inferred from the skin's level. A wrong estimate marks no skin as saturated.
        """
        full_scale = FULL_SCALES[self.percentile_99 <= FULL_SCALES][0]
        return float(SATURATION_FRACTION * full_scale * TARGET_SKIN_LEVEL / self.percentile_99)
