"""Thresholds that are fixed on validation scores, and the error rates that they give on test scores.

The criteria are those that bob.measure applies to a development set: `eer_threshold` and `far_threshold`. A comparison
is a match if its score is at least the threshold.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from veinid.evaluation.statistics import format_rate
from veinid.evaluation.verification import MIN_EXPECTED_ERRORS


@dataclass(frozen=True)
class SortedScores:
    """The scores of the acquired mated and non-mated pairs, each as ascending (pairs,) float64."""

    mated: np.ndarray
    non_mated: np.ndarray

    @classmethod
    def from_arrays(cls, mated_scores: np.ndarray, non_mated_scores: np.ndarray) -> Self:
        """Sort the scores, and drop the failures to acquire, which are the scores that are not finite."""
        return cls(*(np.sort(scores[np.isfinite(scores)]).astype(float) for scores in (mated_scores, non_mated_scores)))

    @classmethod
    def from_scores(cls, scores: np.ndarray, mated_mask: np.ndarray) -> Self:
        """Split `scores` by the boolean `mated_mask`, which has their shape."""
        return cls.from_arrays(scores[mated_mask], scores[~mated_mask])

    @property
    def has_both_classes(self) -> bool:
        return bool(len(self.mated) and len(self.non_mated))

    def count_errors(self, threshold: float) -> tuple[int, int]:
        """Return the counts of false matches and of false non-matches."""
        false_match_count = len(self.non_mated) - self.non_mated.searchsorted(threshold)
        return int(false_match_count), int(self.mated.searchsorted(threshold))

    def compute_rates(self, threshold: float) -> tuple[float, float]:
        """Return the FMR and the FNMR."""
        false_match_count, false_non_match_count = self.count_errors(threshold)
        return false_match_count / len(self.non_mated), false_non_match_count / len(self.mated)

    def compute_metrics(self, threshold: float) -> dict[str, Any]:
        """Return the threshold with its error rates, their mean (the half total error rate) and their counts."""
        fmr, fnmr = self.compute_rates(threshold)
        false_match_count, false_non_match_count = self.count_errors(threshold)
        return {
            "threshold": threshold,
            "fmr": fmr,
            "fnmr": fnmr,
            "hter": (fmr + fnmr) / 2,
            "false_matches": false_match_count,
            "false_non_matches": false_non_match_count,
        }


def find_eer_threshold(scores: SortedScores) -> float:
    """Return the threshold that minimizes |FMR - FNMR|, and the higher one of two that tie.

    The candidates are the midpoints between adjacent distinct scores.
    """

    def compute_imbalance(threshold: float) -> int:
        """Return FNMR - FMR, scaled to an integer so that a tie is exact. It rises with the threshold."""
        false_match_count, false_non_match_count = scores.count_errors(threshold)
        return false_non_match_count * len(scores.non_mated) - false_match_count * len(scores.mated)

    # Only the scores next to the sign change can bound the best midpoint.
    neighbors = []
    for class_scores in (scores.mated, scores.non_mated):
        index = bisect_left(class_scores, 0, key=compute_imbalance)
        start = class_scores.searchsorted(class_scores[max(index - 1, 0)])
        neighbors += [class_scores[max(start - 1, 0)], class_scores[start], *class_scores[index : index + 1]]
    distinct_scores = np.unique(neighbors)
    midpoints = (distinct_scores[:-1] + distinct_scores[1:]) / 2
    return float(min(midpoints[::-1], key=lambda midpoint: abs(compute_imbalance(midpoint)), default=neighbors[0]))


def find_fmr_threshold(scores: SortedScores, fmr: float) -> float | None:
    """Return the lowest non-mated score with an FMR of at most `fmr`, or None if too few pairs resolve that FMR."""
    if round(len(scores.non_mated) * fmr, 9) < MIN_EXPECTED_ERRORS:
        return None
    index = bisect_left(scores.non_mated, True, key=lambda threshold: scores.compute_rates(threshold)[0] <= fmr)
    if index == len(scores.non_mated):  # more than that fraction of the pairs tie for the highest score
        return float(np.nextafter(scores.non_mated[-1], np.inf))
    return float(scores.non_mated[index])


def compute_threshold_metrics(
    validation: SortedScores, test: SortedScores, fmrs: Sequence[float]
) -> dict[str, dict[str, Any] | None]:
    """Return the error rates at each threshold, by criterion: "eer", and each of `fmrs` in the form "1e-3".

    A criterion maps to None if `validation` cannot fix its threshold, or if `test` lacks mated or non-mated pairs.
    """
    if not (validation.has_both_classes and test.has_both_classes):
        return dict.fromkeys(["eer", *map(format_rate, fmrs)])
    thresholds = {"eer": find_eer_threshold(validation)} | {
        format_rate(fmr): find_fmr_threshold(validation, fmr) for fmr in fmrs
    }
    return {
        criterion: None if threshold is None else _apply_threshold(threshold, validation, test)
        for criterion, threshold in thresholds.items()
    }


def _apply_threshold(threshold: float, validation: SortedScores, test: SortedScores) -> dict[str, Any]:
    validation_fmr, validation_fnmr = validation.compute_rates(threshold)
    return test.compute_metrics(threshold) | {"validation_fmr": validation_fmr, "validation_fnmr": validation_fnmr}
