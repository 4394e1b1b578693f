"""A capture is what a gallery keeps of one frame."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from veinid.detection.detect import detect_hand_with_roi
from veinid.detection.quality_score import MIN_ENROLLMENT_QUALITY, Quality, assess_quality
from veinid.matching.ridge.params import RidgeParams
from veinid.matching.ridge.template import build_template


@dataclass(frozen=True)
class Capture:
    """A frame's template and quality. `source` identifies the frame in error messages."""

    source: str
    template: np.ndarray
    quality: Quality

    @classmethod
    def from_frame(cls, frame: np.ndarray, source: str, params: RidgeParams) -> Self:
        """Detect the hand in `frame`, or raise UnusableImage with the reason."""
        _, roi = detect_hand_with_roi(frame)
        return cls(source, build_template(roi, params), assess_quality(roi))

    @property
    def is_enrollable(self) -> bool:
        return self.quality.score >= MIN_ENROLLMENT_QUALITY

    def describe_low_quality(self) -> str:
        return (
            f"{self.source} is refused: its quality is {self.quality.score:g}, and enrollment needs"
            f" {MIN_ENROLLMENT_QUALITY}. It is {self.quality.reason}"
        )
