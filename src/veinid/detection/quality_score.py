"""A quality score that predicts whether a sample will match, in the sense of ISO/IEC 29794-1.

Each defect gives a factor from 0 to 1, and the score is 100 times their product.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from veinid.detection.quality import SampleQuality
from veinid.detection.roi import DorsalRoi

GOOD_QUALITY = 60  # under this, a sample has a reason
MIN_ENROLLMENT_QUALITY = 40

# Each pair is the knots and the values of a piecewise linear factor. They follow the rate of true matches among
# degraded frames of the development halves.
DETAIL_FACTOR = (0.02, 0.08, 0.3, 1.5), (0, 0.4, 0.9, 1)  # of the vein contrast times the edge sharpness
SATURATION_FACTOR = (0, 0.45, 0.65, 0.85), (1, 0.9, 0.5, 0)  # of the saturated fraction of the skin
COVERAGE_FACTOR = (0, 0.5, 0.8, 0.95), (0, 0.5, 0.8, 1)  # of the visible fraction of the back of the hand
SHADOW_FACTOR = (0.07, 0.17), (1, 0.35)  # of the fraction of the skin mask that is too dark to be skin
NOISE_FACTOR = (0.25, 0.33, 0.39, 0.6), (0, 0.5, 0.9, 1)  # of the coherence of the lines
SIZE_FACTOR = (16, 32), (0.85, 1)  # of the hand's radius in frame pixels

DORSUM = np.s_[24:88, 36:92]  # the part of the ROI that an uncovered hand fills
SHADOW_RATIO = 0.35  # of the skin's 95th percentile
SHARP_EDGE = 0.35  # the edge sharpness of a hand in focus


@dataclass(frozen=True)
class Quality:
    """A score from 0 to 100. If it is under GOOD_QUALITY, `reason` says what is wrong and what to change."""

    score: float
    reason: str | None


def assess_quality(roi: DorsalRoi) -> Quality:
    metrics = SampleQuality.from_roi(roi)
    interior = roi.edge_distance >= 4
    is_lit = roi.image > SHADOW_RATIO * np.percentile(roi.image[interior], 95)
    coverage = np.mean(((roi.edge_distance > 0) & is_lit & ~roi.occlusion_mask)[DORSUM])
    shadow_fraction = 1 - is_lit[interior].mean()
    # A close-up has no contour, and a skin mask that includes a sleeve has the wrong one.
    has_contour = roi.pose.direction is not None and shadow_fraction < SHADOW_FACTOR[0][-1]
    edge_sharpness = _measure_edge_sharpness(roi) if has_contour else SHARP_EDGE
    detail = np.interp(metrics.contrast * edge_sharpness, *DETAIL_FACTOR)
    is_small, is_sharp = roi.pose.radius < SIZE_FACTOR[0][-1], edge_sharpness >= SHARP_EDGE
    # A lack of detail is attributed to the first of these three causes that applies.
    factor_by_reason = {
        "too far: move the hand closer": np.interp(roi.pose.radius, *SIZE_FACTOR) * (detail if is_small else 1),
        "out of focus: hold the hand still, at the distance of focus": 1 if is_small or is_sharp else detail,
        "too faint: few veins show, so check the focus and the infrared light": detail
        if is_sharp and not is_small
        else 1,
        "too bright: reduce the light or the exposure": np.interp(metrics.saturated_fraction, *SATURATION_FACTOR),
        "too dark or noisy: add light": np.interp(metrics.coherence, *NOISE_FACTOR),
        "partly hidden: show the whole back of the hand": (
            np.interp(coverage, *COVERAGE_FACTOR) * np.interp(shadow_fraction, *SHADOW_FACTOR)
        ),
    }
    score = round(100 * float(math.prod(factor_by_reason.values())), 1)
    return Quality(score, min(factor_by_reason, key=factor_by_reason.__getitem__) if score < GOOD_QUALITY else None)


def _measure_edge_sharpness(roi: DorsalRoi) -> float:
    """Return how much steeper the hand's contour is at a fine scale than at a coarse one: 0 for a wide ramp.

    Unlike the veins, whose depth varies between people, the contour is always a step.
    """
    contour = ((roi.edge_distance > 0) & (roi.edge_distance < 2)).astype(np.uint8)
    near_contour = cv2.dilate(contour, np.ones((5, 5))) > 0
    fine_slope, coarse_slope = (
        np.percentile(np.hypot(cv2.Sobel(blurred, -1, 1, 0), cv2.Sobel(blurred, -1, 0, 1))[near_contour], 75)
        for blurred in (cv2.GaussianBlur(roi.image, (0, 0), sigma) for sigma in (0.7, 2.5))
    )
    return float(fine_slope / max(coarse_slope, 1e-6) - 1)
