"""The test that a match rests on the whole vein pattern, and not on a mark that two hands share.

A stamp, a tattoo or a plaster makes two fields agree closely in one part, and leaves the rest to chance. Veins agree
everywhere, so their significance survives the removal of any part.
"""

import cv2
import numpy as np

from veinid.detection.roi import Curvature
from veinid.matching.ridge.field import subtract_trend
from veinid.matching.ridge.significance import compute_significance
from veinid.matching.ridge.template import decode_skin_weights

# Fitted to the development halves, to separate clean mated pairs from non-mated pairs that share one of four marks.
REMOVED_FRACTION = 0.35  # of the shared skin
LINE_SIGMA, REGION_SIGMA = 2.5, 4  # in field pixels
RESIDUAL_TREND_SIGMA = 3  # in field pixels; a mark biases the orientation of the field around it
MIN_RESIDUAL_RATIO = 0.5  # of the residual score to the score
SUFFICIENT_RESIDUAL_SCORE = 11.0  # the rest of the pattern matches by itself, however much a mark adds
# The lowest residual score, as a piecewise linear function of the lower of a pair's line contrasts. A mark adds
# contrast, so a faint pair shares none. The band-pass filter rings around a strong mark, which raises the residual.
LINE_CONTRAST_KNOTS, MIN_RESIDUAL_SCORES = (1, 1.5, 4, 9), (6, 9, 9, 12)
CONTRAST_RATIO_EXPONENT = 0.25  # lines that only one image has lower the residual score of any pair, and so its limit


def compute_residual_score(probe: np.ndarray, probe_skin: np.ndarray, field: np.ndarray, skin: np.ndarray) -> float:
    """Return the mean of two scores: without the strongest shared lines, and without the best-fitting regions.

    The arguments are the complex64 fields and float32 skin weights of a probe and of an aligned reference.
    """
    shared_skin = probe_skin * skin
    products = probe * field.conj()

    def mask_highest(values: np.ndarray, sigma: float) -> np.ndarray:
        blurred = cv2.GaussianBlur(np.ascontiguousarray(values), (0, 0), sigma)
        return blurred < np.quantile(blurred[shared_skin >= shared_skin.max() / 2], 1 - REMOVED_FRACTION)

    line_mask, region_mask = mask_highest(np.abs(products), LINE_SIGMA), mask_highest(products.real, REGION_SIGMA)
    (score_without_lines,) = compute_significance(
        subtract_trend(probe * line_mask, probe_skin * line_mask, RESIDUAL_TREND_SIGMA),
        probe_skin * line_mask,
        subtract_trend(field * line_mask, skin * line_mask, RESIDUAL_TREND_SIGMA)[None],
        (skin * line_mask)[None],
    )
    (score_without_regions,) = compute_significance(
        probe, probe_skin * region_mask, field[None], (skin * region_mask)[None]
    )
    return float(score_without_lines + score_without_regions) / 2


def is_partial_match(probe: np.ndarray, reference: np.ndarray, score: float, residual_score: float) -> bool:
    """Return whether one part of the pattern explains `score`. `probe` and `reference` are templates."""
    if residual_score < min(MIN_RESIDUAL_RATIO * score, SUFFICIENT_RESIDUAL_SCORE):
        return True
    # The contrast limit holds for whole hands. Clean close-ups have lower residual scores at the same contrast.
    if residual_score >= MIN_RESIDUAL_SCORES[-1] or not (probe["upright"] and reference["upright"]):
        return False
    lower_contrast, higher_contrast = sorted(map(measure_line_contrast, (probe, reference)))
    limit = float(np.interp(lower_contrast, LINE_CONTRAST_KNOTS, MIN_RESIDUAL_SCORES))
    return residual_score < limit * (lower_contrast / max(higher_contrast, 1e-9)) ** CONTRAST_RATIO_EXPONENT


def measure_line_contrast(template: np.ndarray) -> float:
    """Return the RMS curvature of the template's finest lines, in thousandths, times their sharpness.

    Sharpness is the ratio of that curvature to the RMS of the band-pass image. The skin blurs veins, but not marks.
    """
    bandpass_image = template["detail"].astype(np.float32)
    interior = cv2.erode(decode_skin_weights(template), np.ones((9, 9))) > 0.5
    if not bandpass_image[interior].any():
        return 0
    curvature = Curvature.from_image(bandpass_image - cv2.GaussianBlur(bandpass_image, (0, 0), 1))
    fine_energy = np.mean((curvature.mean**2 + np.abs(curvature.direction) ** 2)[interior])
    return float(1000 * fine_energy / np.sqrt(np.mean(bandpass_image[interior] ** 2)))
