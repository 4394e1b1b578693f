"""Thresholds fixed on validation scores, checked against bob.measure and against an exhaustive search."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from veinid.evaluation.thresholds import SortedScores, compute_threshold_metrics, find_eer_threshold, find_fmr_threshold

# (threshold, FMR, FNMR) from bob.measure 6.1.1, by the arguments of simulate_scores: eer_threshold, and far_threshold
# at 1e-2 and 1e-3, each followed by farfrr. bob is licensed under the GPL, so its output is recorded here.
BOB_RESULTS = {
    (3, 6): [(1.5461529999999999, 0.059, 0.295), (2.285601, 0.0114, 0.625), (2.979976, 0.0014, 0.845)],
    (2, 1): [(0.95, 0.1588, 0.49), (2.4, 0.01, 0.915), (3.0, 0.0018, 0.975)],
    (12, 6): [(6.624335, 0.0, 0.0), (2.285601, 0.0114, 0.0), (2.979976, 0.0014, 0.0)],
    (-1, 0): [(-0.5, 0.69, 0.935), (3.0, 0.0062, 1.0), (4.0, 0.0, 1.0)],
}
SCORES_WITH_TIES = st.lists(st.integers(0, 8), min_size=1, max_size=20)


def make_sorted_scores(mated_scores, non_mated_scores, dtype=float):
    return SortedScores.from_arrays(np.array(mated_scores, dtype), np.array(non_mated_scores, dtype))


def simulate_scores(separation, decimals):
    """Return validation and test scores. Unlike that of a Generator, the stream of a RandomState never changes."""
    rng = np.random.RandomState(0)
    return [
        make_sorted_scores(rng.normal(mean, 1, 200).round(decimals), rng.normal(0, 1, 5000).round(decimals))
        for mean in (separation, separation - 1)
    ]


@pytest.mark.parametrize(("separation", "decimals"), BOB_RESULTS)
def test_compute_threshold_metrics_equals_bob_measure(separation, decimals):
    metrics = compute_threshold_metrics(*simulate_scores(separation, decimals), [1e-2, 1e-3, 1e-4])
    assert metrics.pop("1e-4") is None  # 5000 non-mated pairs do not resolve it
    assert [(row["threshold"], row["fmr"], row["fnmr"]) for row in metrics.values()] == BOB_RESULTS[
        separation, decimals
    ]
    assert [row["hter"] for row in metrics.values()] == [
        (fmr + fnmr) / 2 for _, fmr, fnmr in BOB_RESULTS[separation, decimals]
    ]


@given(SCORES_WITH_TIES, SCORES_WITH_TIES)
def test_find_eer_threshold_equals_exhaustive_search(mated_scores, non_mated_scores):
    def compute_imbalance(threshold):
        fmr = Fraction(sum(score >= threshold for score in non_mated_scores), len(non_mated_scores))
        return abs(fmr - Fraction(sum(score < threshold for score in mated_scores), len(mated_scores)))

    distinct_scores = np.unique(mated_scores + non_mated_scores)
    midpoints = ((distinct_scores[1:] + distinct_scores[:-1]) / 2).tolist()
    expected = min(reversed(midpoints), key=compute_imbalance, default=distinct_scores[0])
    assert find_eer_threshold(make_sorted_scores(mated_scores, non_mated_scores)) == expected


def test_find_fmr_threshold_rejects_a_tied_maximum_of_float32_scores():
    scores = make_sorted_scores([0.1, 0.2], [0.1] * 40, np.float32)
    assert scores.compute_rates(find_fmr_threshold(scores, 0.1)) == (0, 0.5)


def test_compute_threshold_metrics_ignores_test_scores_and_failures_to_acquire():
    validation = make_sorted_scores([6, 8, -np.inf], [0, 2, np.nan])
    metrics = compute_threshold_metrics(validation, make_sorted_scores([3, 3.5, 4, 9, -np.inf], [0, 1, 2, 5]), [])
    assert metrics["eer"] == {
        "threshold": 4,
        "fmr": 0.25,
        "fnmr": 0.5,
        "hter": 0.375,
        "false_matches": 1,
        "false_non_matches": 2,
        "validation_fmr": 0,
        "validation_fnmr": 0,
    }


def test_compute_threshold_metrics_returns_none_without_mated_or_non_mated_pairs():
    complete = make_sorted_scores([1], [0])
    assert compute_threshold_metrics(make_sorted_scores([], [0]), complete, [0.1]) == {"eer": None, "1e-1": None}
    assert compute_threshold_metrics(complete, make_sorted_scores([1], []), [0.1]) == {"eer": None, "1e-1": None}
