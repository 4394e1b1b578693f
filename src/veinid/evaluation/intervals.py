"""Confidence intervals of the EER and of the FNMR at each FMR.

They come from a Bayesian bootstrap over people with one unobserved person, who stands for the part of the population
that is harder to recognize than anyone in the sample.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isqrt
from typing import Self

import numpy as np

from veinid.evaluation.resampling import AcquiredPairs, ErrorCounts, select_grid_scores
from veinid.evaluation.statistics import EvaluationParams

GRID_RANK_COUNT = 48  # for each class; with 4 times as many, a bound moves by less than a tenth of its interval


@dataclass(frozen=True)
class BootstrapRates:
    """The resampled rates as (1 + fmrs, resamples): the EER, and then the FNMR at each FMR.

    The unobserved person makes no error in `best_case`, and is always wrong in `worst_case`. In `extrapolated`, that
    person's scores continue the lower tail of the observed ones, so a method with a wider margin has lower rates.
    Methods with the same people are resampled with the same weights.
    """

    best_case: np.ndarray
    extrapolated: np.ndarray
    worst_case: np.ndarray

    @classmethod
    def from_pairs(cls, pairs: AcquiredPairs, fmrs: Sequence[float], params: EvaluationParams) -> Self:
        low_mated_scores = select_grid_scores(pairs.mated.scores, GRID_RANK_COUNT)
        high_non_mated_scores = -select_grid_scores(-pairs.non_mated.scores, GRID_RANK_COUNT)
        counts = ErrorCounts.from_pairs(pairs, np.union1d(low_mated_scores, high_non_mated_scores))
        weights = np.random.default_rng(params.seed).standard_exponential((params.resamples, 1 + pairs.group_count))
        unobserved_weights, observed_weights = weights[:, 0], weights[:, 1:]
        unobserved_fractions = unobserved_weights / (unobserved_weights + observed_weights @ (counts.mated_counts > 0))
        best_case = (1 - unobserved_fractions) * counts.compute_rates(observed_weights, fmrs)
        extrapolated = _prepend_unobserved_person(counts, pairs).compute_rates(weights, fmrs)
        return cls(best_case, extrapolated, best_case + unobserved_fractions)


def _prepend_unobserved_person(counts: ErrorCounts, pairs: AcquiredPairs) -> ErrorCounts:
    """Add a person with the mean number of mated pairs, and with one non-mated pair that outscores all others."""
    min_scores = np.full(pairs.group_count, np.inf)
    np.minimum.at(min_scores, pairs.mated.probe_groups, pairs.mated.scores)
    has_mated_pairs = counts.mated_counts > 0
    fnmr = _extrapolate_fnmr(counts.thresholds, np.sort(min_scores[has_mated_pairs]))
    false_matches, false_non_matches = counts.thresholds < np.inf, counts.mated_counts[has_mated_pairs].mean() * fnmr
    return ErrorCounts(counts.thresholds, false_matches[None], false_non_matches[None]).stack(counts)


def _extrapolate_fnmr(thresholds: np.ndarray, min_scores: np.ndarray) -> np.ndarray:
    """Return the unobserved person's FNMR at each threshold. `min_scores` is each person's lowest score, ascending.

    The lowest k = √people of `min_scores` are modeled as lying below the next one by exponentially distributed
    distances, whose sum is S. The unobserved person's scores lie a further such distance below the lowest. That
    distance exceeds x with the predictive probability (1 + x / S)^-k.
    """
    tail_count = min(isqrt(len(min_scores)), len(min_scores) - 1)
    total_distance = (min_scores[tail_count] - min_scores[:tail_count]).sum()
    if total_distance == 0:  # one person, or tied scores, give no estimate of the tail
        return (thresholds > -np.inf).astype(float)
    return (1 + (min_scores[0] - thresholds).clip(min=0) / total_distance) ** -tail_count
