"""The mapping from a false match rate (FMR) to a decision threshold."""

import math

import numpy as np
from pydantic import Field

from veinid.core.errors import UserError
from veinid.core.params import Section
from veinid.matching.ridge.rates import DEFAULT_FMR

TAIL_FRACTION = 0.01  # fraction of the non-mated scores that a calibration is fitted to
MIN_NON_MATED_PAIRS = 3000
MIN_HANDS = 40  # with fewer, one pair of similar hands determines the tail
# Observing an FMR takes 3 / FMR pairs of people (the rule of three), and two hands may belong to one person.
MIN_HANDS_TO_LOWER_THRESHOLD = 2 * math.ceil(math.sqrt(2 * 3 / DEFAULT_FMR) + 0.5)
DEFAULT_THRESHOLD, DEFAULT_SLOPE = 12.0, 1.0  # fitted to the development sensor with the highest non-mated scores
MAX_THRESHOLD = 17.0  # under the median mated score of the development sensor with the faintest veins
MAX_LOST_MATCH_FRACTION = 0.25  # of the images that match their hand at the default threshold


class Calibration(Section):
    """An exponential bound on the tail of the non-mated scores: a tenth of the FMR adds `slope` to the threshold."""

    score: float = Field(gt=0)  # the threshold at DEFAULT_FMR
    slope: float = Field(gt=0)
    pairs: int  # the number of non-mated pairs that it was fitted to; 0 for the default calibration
    hands: int = 0  # the number of hands in those pairs

    def compute_threshold(self, fmr: float) -> float:
        """Return the threshold at `fmr`. A fit to too few hands can raise the default threshold, but not lower it."""
        decades = math.log10(DEFAULT_FMR / fmr)
        fitted_threshold = self.score + self.slope * decades
        if self.hands >= MIN_HANDS_TO_LOWER_THRESHOLD:
            return fitted_threshold
        return max(fitted_threshold, DEFAULT_THRESHOLD + DEFAULT_SLOPE * decades)


DEFAULT_CALIBRATION = Calibration(score=DEFAULT_THRESHOLD, slope=DEFAULT_SLOPE, pairs=0)


def fit_calibration(scores: np.ndarray, row_hands: np.ndarray, column_hands: np.ndarray) -> Calibration:
    """Fit an exponential tail to the highest non-mated scores, with a safety margin of two standard errors.

    `scores` has the shape (rows, columns). `row_hands` and `column_hands` give the hand of each row and column.
    """
    rows, columns = np.nonzero(row_hands[:, None] < column_hands)  # a pair counts once, though it is scored both ways
    non_mated_scores = scores[rows, columns]
    pair_count = len(non_mated_scores)
    if pair_count < MIN_NON_MATED_PAIRS:
        raise UserError(f"calibration needs {MIN_NON_MATED_PAIRS} pairs of images of different hands, not {pair_count}")
    if (hand_count := len(set(row_hands))) < MIN_HANDS:
        raise UserError(f"calibration needs images of {MIN_HANDS} hands, not {hand_count}")
    # Only aligned pairs, which score over 1, are on the scale of a threshold.
    aligned_count = int((non_mated_scores > 1).sum())
    tail_size = min(round(TAIL_FRACTION * pair_count), aligned_count // 2)
    if tail_size < TAIL_FRACTION * MIN_NON_MATED_PAIRS:
        raise UserError(
            f"too few pairs of different hands are similar enough to calibrate on ({aligned_count} of {pair_count}"
            " score over 1): add more hands"
        )
    cutoff_index, *tail_indices = np.argsort(non_mated_scores, kind="stable")[-tail_size - 1 :]
    cutoff_score = non_mated_scores[cutoff_index]
    mean_excess = float(np.mean(non_mated_scores[tail_indices] - cutoff_score))
    # Further images of the same hands are not independent samples.
    effective_sample_size = len({*row_hands[rows[tail_indices]], *column_hands[columns[tail_indices]]}) / 2
    slope = math.log(10) * mean_excess * (1 + 2 / math.sqrt(effective_sample_size))
    threshold = float(cutoff_score) + slope * math.log10(tail_size / pair_count / DEFAULT_FMR)
    return Calibration(score=threshold, slope=slope, pairs=pair_count, hands=hand_count)


def validate_calibration(calibration: Calibration, mated_scores: np.ndarray) -> None:
    """Raise UserError if `calibration` would reject enrolled hands. `mated_scores` has each image's best, or 0."""
    threshold = calibration.compute_threshold(DEFAULT_FMR)
    matching_scores = mated_scores[mated_scores >= DEFAULT_THRESHOLD]
    if threshold > MAX_THRESHOLD or np.sum(matching_scores < threshold) > MAX_LOST_MATCH_FRACTION * len(
        matching_scores
    ):
        raise UserError(
            f"the fitted threshold of {threshold:.1f} would reject too many mated probes, so it was not stored:"
            " audit the images for a hand with two names, or add more hands"
        )
