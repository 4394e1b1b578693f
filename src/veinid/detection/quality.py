"""Sample quality checks, which reject an image whose veins cannot be matched.

The limits are permissive, because a low-quality image of a hand may still match.
"""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from veinid.detection.hand import UnusableImage
from veinid.detection.roi import Curvature, DorsalRoi

EDGE_MARGIN = 12  # ROI pixels along the skin's contour that are excluded from the metrics
VEIN_SIGMA = 1.7  # scale of veins, in ROI pixels
FINE_SIGMA = 0.8  # scale at which focus is measured

# Every image of the development sets is within each limit, and so is every degraded hand that still matched.
MAX_SATURATED_FRACTION, MAX_CLOSE_UP_SATURATED_FRACTION = 0.9, 0.6
MIN_CONTRAST = 0.2
MIN_COHERENCE = 0.25
MIN_SHARPNESS = 0.55
MIN_BLURRED_CONTRAST = 0.55  # a hand under MIN_SHARPNESS can still match, if its veins are this strong
MIN_CLOSE_UP_CONTRAST = 0.75
MAX_EDGE_STRENGTH = 120
MAX_GLOBAL_COHERENCE = 0.97
# The limit is interpolated by edge strength: strong structure must be dark lines, weak structure may be sensor noise.
EDGE_STRENGTH_KNOTS = (10, 25, 60)
MIN_DARK_LINE_RATIOS = (0.75, 1.02, 1.15)


@dataclass(frozen=True)
class SampleQuality:
    """Quality metrics of the skin's interior. Contrast and edge strength are 1000 × the curvature of log brightness."""

    saturated_fraction: float  # of the skin
    contrast: float  # of the stronger dark lines
    edge_strength: float  # of the strongest structure of any kind
    sharpness: float  # ratio of the curvature at FINE_SIGMA to that at VEIN_SIGMA
    dark_line_ratio: float  # of dark lines to bright lines: above 1 for veins, 1 for edges and noise
    coherence: float  # local consistency of line orientation, from 0 to 1
    global_coherence: float  # consistency of line orientation over the whole hand, from 0 to 1

    @classmethod
    def from_roi(cls, roi: DorsalRoi) -> Self:
        """Measure the ROI. Raise UnusableImage if no skin lies EDGE_MARGIN pixels inside the contour."""
        interior = roi.edge_distance >= EDGE_MARGIN
        if not interior.any():
            raise UnusableImage("too little bare skin shows")
        saturated_fraction = float(np.mean(roi.saturation_mask[interior]))
        if roi.pose.direction is not None and saturated_fraction < 1:  # the matcher ignores saturated skin too
            interior &= ~roi.saturation_mask
        vein_curvature = Curvature.from_image(roi.compute_bandpass_image(VEIN_SIGMA))
        fine_curvature = Curvature.from_image(roi.compute_bandpass_image(FINE_SIGMA))
        # The Hessian's eigenvalues are mean ± anisotropy.
        mean = 1000 * vein_curvature.mean[interior]
        anisotropy = 1000 * np.abs(vein_curvature.direction[interior])
        fine_magnitude, vein_magnitude = (
            np.median(np.hypot(curvature.mean, np.abs(curvature.direction))[interior])
            for curvature in (fine_curvature, vein_curvature)
        )
        dark_lines = np.where(vein_curvature.mean > 0, vein_curvature.direction, 0)
        local_x, local_y, local_magnitude = (
            cv2.GaussianBlur(component, (0, 0), 3) for component in (dark_lines.real, dark_lines.imag, abs(dark_lines))
        )
        return cls(
            saturated_fraction=saturated_fraction,
            contrast=float(np.percentile(mean + anisotropy, 80)),
            edge_strength=float(np.percentile(np.hypot(mean, anisotropy), 98)),
            sharpness=_compute_ratio(fine_magnitude, vein_magnitude),
            dark_line_ratio=_compute_ratio(np.percentile(anisotropy + mean, 95), np.percentile(anisotropy - mean, 95)),
            coherence=_compute_ratio(
                np.hypot(local_x, local_y)[interior].sum(), float(local_magnitude[interior].sum())
            ),
            global_coherence=_compute_ratio(abs(dark_lines[interior].sum()), np.abs(dark_lines[interior]).sum()),
        )

    def check(self, is_close_up: bool) -> None:
        """Raise UnusableImage for the first limit that is violated.

        A close-up has no contour that identifies it as a hand, so its lines must also resemble veins.
        """
        min_contrast = MIN_CLOSE_UP_CONTRAST if is_close_up else MIN_CONTRAST
        is_blurred = self.sharpness < MIN_SHARPNESS and (is_close_up or self.contrast < MIN_BLURRED_CONTRAST)
        max_saturated_fraction = MAX_CLOSE_UP_SATURATED_FRACTION if is_close_up else MAX_SATURATED_FRACTION
        min_dark_line_ratio = np.interp(self.edge_strength, EDGE_STRENGTH_KNOTS, MIN_DARK_LINE_RATIOS)
        has_non_vein_texture = (
            self.dark_line_ratio < min_dark_line_ratio
            or self.edge_strength > MAX_EDGE_STRENGTH
            or self.global_coherence > MAX_GLOBAL_COHERENCE
        )
        violations = {
            "it is saturated: most of the skin is white": self.saturated_fraction > max_saturated_fraction,
            "it is blank: no veins show": self.contrast < min_contrast,
            "it shows noise, not veins": self.coherence < MIN_COHERENCE,
            "it is too blurred to show veins": is_blurred,
            "it does not look like a hand: its lines are no veins": is_close_up and has_non_vein_texture,
        }
        for reason, is_violated in violations.items():
            if is_violated:
                raise UnusableImage(reason)


def _compute_ratio(numerator: float, denominator: float) -> float:
    return float(numerator / max(denominator, 1e-12))
