"""The EER and FNMR, checked against scikit-learn and pyeer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyeer.eer_stats import calculate_roc, get_eer_values
from sklearn.metrics import roc_curve

from veinid.evaluation.verification import ScoreHistograms

SCORES_WITH_TIES = st.lists(st.integers(0, 6), min_size=1, max_size=30)


def compute_curve(mated_scores, non_mated_scores):
    scores = np.array([*mated_scores, *non_mated_scores], float)
    return ScoreHistograms.from_scores(scores, np.arange(len(scores)) < len(mated_scores)).compute_curve()


def compute_sklearn_rates(mated_scores, non_mated_scores):
    """Return the FMR and the FNMR by descending threshold."""
    labels = [1] * len(mated_scores) + [0] * len(non_mated_scores)
    fmr, true_match_rate, _ = roc_curve(labels, [*mated_scores, *non_mated_scores], drop_intermediate=False)
    return fmr, 1 - true_match_rate


@given(SCORES_WITH_TIES, SCORES_WITH_TIES)
def test_compute_eer_equals_the_crossing_of_the_sklearn_roc(mated_scores, non_mated_scores):
    fmr, fnmr = compute_sklearn_rates(mated_scores, non_mated_scores)
    assert compute_curve(mated_scores, non_mated_scores).compute_eer() == pytest.approx(np.interp(0, fmr - fnmr, fmr))


@given(SCORES_WITH_TIES, SCORES_WITH_TIES)
def test_compute_eer_lies_within_the_pyeer_bounds(mated_scores, non_mated_scores):
    _, fmr, fnmr = calculate_roc(mated_scores, non_mated_scores)
    # pyeer stops at the highest score, so the threshold that rejects every pair is appended.
    _, *bounds, _ = get_eer_values(np.append(fmr, 0), np.append(fnmr, 1))
    assert min(bounds) - 1e-9 <= compute_curve(mated_scores, non_mated_scores).compute_eer() <= max(bounds) + 1e-9


def test_error_curve_agrees_with_pyeer_and_sklearn_on_many_pairs():
    rng = np.random.default_rng(0)
    mated_scores, non_mated_scores = rng.normal(3, 1, 2000).round(2), rng.normal(0, 1, 40_000).round(2)
    curve = compute_curve(mated_scores, non_mated_scores)
    expected_eer = get_eer_values(*calculate_roc(mated_scores, non_mated_scores)[1:])[3]
    assert curve.compute_eer() == pytest.approx(expected_eer, abs=1e-3)
    fmr, fnmr = compute_sklearn_rates(mated_scores, non_mated_scores)
    for target_fmr in (1e-2, 1e-3, 1e-4):
        assert curve.compute_fnmr_at(target_fmr) == pytest.approx(fnmr[fmr <= target_fmr].min())
    assert curve.compute_fnmr_at(1e-5) is None


@pytest.mark.parametrize(
    ("mated_scores", "non_mated_scores", "expected_eer"),
    [([2, 3], [0, 1], 0), ([1], [0], 0), ([0], [1], 1), ([1, 1], [1, 1, 1], 0.5), ([2, -np.inf], [0, -np.inf], 0.5)],
    ids=["separated", "one pair each", "reversed", "all tied", "failure to acquire"],
)
def test_compute_eer_on_known_cases(mated_scores, non_mated_scores, expected_eer):
    assert compute_curve(mated_scores, non_mated_scores).compute_eer() == expected_eer


def test_compute_curve_returns_none_without_mated_or_non_mated_pairs():
    assert compute_curve([1, 2], []) is None and compute_curve([], [1]) is None


def test_score_histograms_rejects_integer_mask():
    with pytest.raises(TypeError, match="boolean"):
        ScoreHistograms.from_scores(np.array([0.1, 0.9]), np.array([1, 0]))
