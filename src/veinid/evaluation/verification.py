"""Verification error rates: the false match rate (FMR) and the false non-match rate (FNMR).

A comparison is a match if its score is at least the threshold.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

MIN_EXPECTED_ERRORS = 3  # the rule of three: fewer than 3 / rate trials cannot estimate that rate


@dataclass(frozen=True)
class ErrorCurve:
    """The FMR and FNMR as (thresholds,) float64 by ascending threshold, and the counts of pairs that they are over."""

    fmr: np.ndarray
    fnmr: np.ndarray
    mated_count: int
    non_mated_count: int

    def compute_eer(self) -> float:
        """Return the equal error rate, interpolated linearly between the two thresholds around FMR = FNMR."""
        return float(np.interp(0, self.fnmr - self.fmr, self.fnmr))

    def compute_fnmr_at(self, fmr: float) -> float | None:
        """Return the lowest FNMR at an FMR of at most `fmr`, or None if too few non-mated pairs resolve that FMR."""
        if round(self.non_mated_count * fmr, 9) < MIN_EXPECTED_ERRORS:
            return None
        return float(self.fnmr[np.argmax(self.fmr <= fmr)])


@dataclass(frozen=True)
class ScoreHistograms:
    """The histograms of the mated and the non-mated scores, each as (bins,) int.

    There is one bin for each distinct mated score, and one for each interval around those. That preserves every vertex
    of the ROC curve.
    """

    mated: np.ndarray
    non_mated: np.ndarray

    @classmethod
    def from_scores(cls, scores: np.ndarray, mated_mask: np.ndarray) -> Self:
        """Count `scores`, whose shape `mated_mask` has. A score of -inf is counted, and no threshold accepts it."""
        if mated_mask.dtype != bool:  # NumPy would treat 0 and 1 as indices
            raise TypeError(f"mated_mask must be boolean; got {mated_mask.dtype}")
        min_finite_score = scores.min(initial=np.inf, where=np.isfinite(scores))
        thresholds = np.unique(np.append(scores[mated_mask], min_finite_score))
        thresholds = thresholds[thresholds > -np.inf]
        return cls(_count_by_bin(scores[mated_mask], thresholds), _count_by_bin(scores[~mated_mask], thresholds))

    def drop_failures_to_acquire(self) -> Self:
        """Return the histograms without the scores of -inf, which are the only ones in bin 0."""
        return type(self)(np.append(0, self.mated[1:]), np.append(0, self.non_mated[1:]))

    def compute_curve(self) -> ErrorCurve | None:
        """Return the error curve, or None unless there are both mated and non-mated pairs."""
        mated_count, non_mated_count = int(self.mated.sum()), int(self.non_mated.sum())
        if not (mated_count and non_mated_count):
            return None
        fmr = (non_mated_count - self.non_mated.cumsum()) / non_mated_count
        return ErrorCurve(fmr, self.mated.cumsum() / mated_count, mated_count, non_mated_count)


def _count_by_bin(scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Return the histogram in which bin 2i is the interval below threshold i, and bin 2i + 1 is that threshold."""
    sorted_scores = np.sort(scores)
    bin_ends = np.column_stack([sorted_scores.searchsorted(thresholds, side) for side in ("left", "right")])
    return np.diff(bin_ends.ravel(), prepend=0, append=len(scores))
