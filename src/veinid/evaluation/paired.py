"""The paired comparison of two methods in EER and in FNMR at each FMR, with the person as the independent unit.

The p-value is that of a permutation test, which exchanges the two methods' scores within people. The interval contains
both that test's interval and the one from the bootstrap of intervals.py, which allows for an unobserved person.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from veinid.evaluation.intervals import BootstrapRates
from veinid.evaluation.metrics import compute_error_curve, get_score_arrays
from veinid.evaluation.resampling import AcquiredPairs, ErrorCounts, GroupedScores, select_grid_scores
from veinid.evaluation.scores import ScoreTable
from veinid.evaluation.statistics import EQUALITY_TOLERANCE, EvaluationParams, compute_interval, format_rate

GRID_RANK_COUNT = 200  # the rates are exact until a few dozen distinct mated scores are rejected


def compare_error_rates(first: ScoreTable, second: ScoreTable, params: EvaluationParams) -> dict[str, Any]:
    """Return `first` minus `second` as {"eer": comparison, "fnmr": {"1e-2": comparison, ...}}.

    A comparison has the keys `difference`, `interval` and `p`, or is None if either method lacks that rate. The
    references are taken as they are: pass `table.reduce_by_hand()` for the rates over hands.
    """
    if set(first.probes.person) != set(second.probes.person):
        raise ValueError("first and second must have probes of the same people")
    comparisons: dict[str, Any] = {"eer": None, "fnmr": dict.fromkeys(map(format_rate, params.fmr))}
    first_curve, second_curve = compute_error_curve(first), compute_error_curve(second)
    if not (first_curve and second_curve):
        return comparisons
    fmrs, differences = [], [first_curve.compute_eer() - second_curve.compute_eer()]
    for fmr in params.fmr:
        first_fnmr, second_fnmr = first_curve.compute_fnmr_at(fmr), second_curve.compute_fnmr_at(fmr)
        if first_fnmr is not None and second_fnmr is not None:
            fmrs.append(fmr)
            differences.append(first_fnmr - second_fnmr)
    first_pairs, second_pairs = (AcquiredPairs.from_scores(*get_score_arrays(table)) for table in (first, second))
    first_rates, second_rates = (
        BootstrapRates.from_pairs(pairs, fmrs, params) for pairs in (first_pairs, second_pairs)
    )
    eer_comparison, *fnmr_comparisons = (
        _summarize_difference(*values, params)
        for values in zip(
            differences,
            first_rates.best_case - second_rates.extrapolated,
            first_rates.extrapolated - second_rates.best_case,
            _permute_differences(first_pairs, second_pairs, fmrs, params),
            strict=True,
        )
    )
    comparisons["fnmr"] |= zip(map(format_rate, fmrs), fnmr_comparisons, strict=True)
    return comparisons | {"eer": eer_comparison}


def _summarize_difference(
    difference: float,
    lower_resamples: np.ndarray,
    upper_resamples: np.ndarray,
    permuted: np.ndarray,
    params: EvaluationParams,
) -> dict[str, Any]:
    """Return one comparison, given the difference's bootstrap resamples for each bound and its permuted values."""
    permuted_magnitudes = np.nan_to_num(np.abs(permuted), nan=1)
    # The first permutation is the identity. It has the same interpolation error as the others, unlike `difference`.
    p_value = np.mean(permuted_magnitudes >= permuted_magnitudes[0] - EQUALITY_TOLERANCE)
    half_width = float(np.quantile(permuted_magnitudes, params.confidence))
    lower_bound, upper_bound = compute_interval(lower_resamples, upper_resamples, params)
    return {
        "difference": difference,
        "interval": [
            max(min(lower_bound, difference - half_width), -1.0),
            min(max(upper_bound, difference + half_width), 1.0),
        ],
        "p": float(p_value),
    }


def _permute_differences(
    first: AcquiredPairs, second: AcquiredPairs, fmrs: Sequence[float], params: EvaluationParams
) -> np.ndarray:
    """Return the differences as (1 + fmrs, resamples), with people's scores exchanged between methods at random."""
    first, second = _normalize_scores(first), _normalize_scores(second)
    grid_scores = select_grid_scores(np.append(first.mated.scores, second.mated.scores), GRID_RANK_COUNT)
    counts = ErrorCounts.from_pairs(first, grid_scores).stack(ErrorCounts.from_pairs(second, grid_scores))
    is_exchanged = np.random.default_rng(params.seed).random((params.resamples, first.group_count)) < 0.5
    is_exchanged[0] = False
    weights = np.hstack([~is_exchanged, is_exchanged]).astype(float)
    return counts.compute_rates(weights, fmrs) - counts.compute_rates(1 - weights, fmrs)


def _normalize_scores(pairs: AcquiredPairs) -> AcquiredPairs:
    """Replace each score by its mid-rank among the non-mated scores, from 0 to 1. Two methods then share a scale."""
    order = np.argsort(pairs.non_mated.scores)  # searchsorted is several times faster on sorted queries
    non_mated = GroupedScores(*(array[order] for array in vars(pairs.non_mated).values()))

    def rank_scores(grouped: GroupedScores) -> GroupedScores:
        lower_ranks = non_mated.scores.searchsorted(grouped.scores, "left")
        upper_ranks = non_mated.scores.searchsorted(grouped.scores, "right")
        return replace(grouped, scores=(lower_ranks + upper_ranks) / (2 * len(order)))

    return AcquiredPairs(rank_scores(pairs.mated), rank_scores(non_mated), pairs.group_count)
