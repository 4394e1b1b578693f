"""The resampled error rates, their intervals, and the paired comparison of two methods."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import make_score_table
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import binomtest
from sklearn.metrics import roc_curve

from benchmarks import interval_coverage
from veinid.evaluation import intervals, resampling
from veinid.evaluation.metrics import compute_verification_metrics, evaluate_scores, get_score_arrays
from veinid.evaluation.paired import compare_error_rates
from veinid.evaluation.resampling import AcquiredPairs, ErrorCounts
from veinid.evaluation.statistics import EvaluationParams

PARAMS = EvaluationParams(fmr=[1e-2, 1e-5])
SCORES_AND_PEOPLE = st.lists(st.tuples(st.integers(0, 6), st.integers(0, 2)), min_size=1, max_size=12)


def compute_sklearn_rates(scores, mated_mask, pair_weights, target_fmr):
    """Return the EER and the FNMR at `target_fmr`."""
    fmr, true_match_rate, _ = roc_curve(mated_mask, scores, sample_weight=pair_weights, drop_intermediate=False)
    return [np.interp(0, fmr + true_match_rate - 1, fmr), 1 - true_match_rate[fmr <= target_fmr].max()]


def make_table(mated_scores, seed=0):
    """Return a table with one probe for each person, and with non-mated scores that are uniform between 0 and 1."""
    hands = [f"h{index:03d}" for index in range(len(mated_scores))]
    scores = np.random.default_rng(seed).random((len(hands), len(hands)))
    np.fill_diagonal(scores, mated_scores)
    return make_score_table(scores, hands, hands, "margin")


@settings(max_examples=50)
@given(SCORES_AND_PEOPLE, SCORES_AND_PEOPLE)
def test_compute_rates_equals_the_weighted_sklearn_roc(mated_pairs, non_mated_pairs):
    scores, person_indices = np.array(mated_pairs + non_mated_pairs).T
    mated_mask = np.arange(len(scores)) < len(mated_pairs)
    pairs = AcquiredPairs.from_scores(scores.astype(np.float32), mated_mask, person_indices, np.array(0))
    weights = np.random.default_rng(0).random((1, pairs.group_count))
    rates = ErrorCounts.from_pairs(pairs, np.unique(scores[mated_mask])).compute_rates(weights, [0.3137])
    assert rates[:, 0] == pytest.approx(compute_sklearn_rates(scores, mated_mask, weights[0, person_indices], 0.3137))


def test_compute_verification_metrics_intervals_barely_depend_on_the_grid_or_the_grouping(monkeypatch):
    table, _ = interval_coverage.simulate_study(np.random.default_rng(0), interval_coverage.Population(200, 3))

    def compute_bounds():
        metrics = compute_verification_metrics(*get_score_arrays(table), PARAMS)
        return np.array([metrics["eer_extrapolated_interval"], metrics["fnmr_extrapolated_interval"]["1e-2"]])

    bounds = compute_bounds()
    monkeypatch.setattr(intervals, "GRID_RANK_COUNT", 4 * intervals.GRID_RANK_COUNT)
    assert (np.abs(compute_bounds() - bounds) < 0.1 * np.diff(bounds)).all()
    monkeypatch.setattr(resampling, "MAX_GROUP_COUNT", 100)
    assert (np.abs(compute_bounds() - bounds) < 0.25 * np.diff(bounds)).all()


def test_evaluate_scores_extrapolated_interval_narrows_with_the_margin():
    deviations = np.random.default_rng(0).uniform(0, 1, 100)
    rows = [evaluate_scores(make_table(1 + margin + deviations), PARAMS) for margin in (0, 0.1, 1)]
    assert [row["eer"] for row in rows] == [0, 0, 0]
    for row in rows:
        assert row["eer_interval"] == pytest.approx(binomtest(0, 100).proportion_ci(), abs=0.005)
    narrow, medium, wide = (row["eer_extrapolated_interval"][1] for row in rows)
    assert rows[0]["eer_interval"][1] > narrow > 2 * medium > 4 * wide > 0


def test_evaluate_scores_extrapolates_nothing_from_tied_scores():
    metrics = evaluate_scores(make_table([5] * 50), PARAMS)
    assert metrics["eer_extrapolated_interval"] == pytest.approx(metrics["eer_interval"])
    assert metrics["fnmr_extrapolated_interval"]["1e-5"] is None


def test_evaluate_scores_extrapolates_probabilities_as_log_odds():
    table = make_table(np.random.default_rng(0).normal(4, 1, 50))
    probability_table = replace(table, scores=expit(table.scores), kind="probability")
    expected = evaluate_scores(table, PARAMS)["eer_extrapolated_interval"]
    assert evaluate_scores(probability_table, PARAMS)["eer_extrapolated_interval"] == pytest.approx(expected, rel=1e-3)


def test_intervals_cover_and_paired_test_keeps_its_level(monkeypatch):
    """With 40 studies, a true rate of 95% gives fewer than 35 successes with a probability of 1.4%."""
    monkeypatch.setattr(interval_coverage, "PARAMS", EvaluationParams(fmr=[interval_coverage.FMR], resamples=100))
    monkeypatch.setattr(interval_coverage, "POPULATION_PERSON_COUNT", 20_000)
    population = interval_coverage.Population(30, 3, non_mated_person_variance=0.25, is_skewed=True)
    rng, (true_eer, true_fnmr) = np.random.default_rng(0), interval_coverage.compute_true_rates(population)
    tables = [interval_coverage.simulate_study(rng, population)[0] for _ in range(40)]
    rows = [compute_verification_metrics(*get_score_arrays(table), interval_coverage.PARAMS) for table in tables]
    success_rates = [
        interval_coverage.compute_coverage([row["eer_extrapolated_interval"] for row in rows], true_eer),
        interval_coverage.compute_coverage([row["fnmr_extrapolated_interval"]["1e-2"] for row in rows], true_fnmr),
        *(1 - significant_rate for _, significant_rate in interval_coverage.simulate_comparisons(population, 0, 40)),
        *(covered_rate for covered_rate, _ in interval_coverage.simulate_comparisons(population, 1, 40)),
    ]
    assert min(success_rates) >= 35 / 40


@pytest.mark.parametrize("failure_count", [1, 3, 5, 12])
def test_compare_error_rates_equals_the_sign_test_for_people_who_always_fail(failure_count):
    mated_scores = np.linspace(2, 3, 60)
    first = make_table(np.where(np.arange(60) < failure_count, -1, mated_scores))
    comparisons = compare_error_rates(first, make_table(mated_scores, seed=1), PARAMS)
    for comparison in (comparisons["eer"], comparisons["fnmr"]["1e-2"]):
        assert comparison["difference"] == pytest.approx(failure_count / 60)
        assert comparison["p"] == pytest.approx(binomtest(0, failure_count).pvalue, rel=0.25, abs=0.002)
        assert (comparison["interval"][0] > 0) == (failure_count == 12)
    assert comparisons["fnmr"]["1e-5"] is None


def test_compute_rates_approximates_weights_on_both_people_of_a_pair():
    population = interval_coverage.Population(60, 2, non_mated_person_variance=0.4)
    table, _ = interval_coverage.simulate_study(np.random.default_rng(0), population)
    scores, mated_mask, person_indices, _ = arrays = get_score_arrays(table)
    weights = np.random.default_rng(0).uniform(0.5, 1.5, (15, 60))
    counts = ErrorCounts.from_pairs(AcquiredPairs.from_scores(*arrays), np.unique(scores[mated_mask]))

    def compute_eers(reference_weights):
        pair_weights = weights[:, person_indices[:, 0], None] * np.where(mated_mask, 1, reference_weights[:, None])
        return np.array(
            [
                compute_sklearn_rates(scores.ravel(), mated_mask.ravel(), resample.ravel(), 1)[0]
                for resample in pair_weights
            ]
        )

    expected, probe_only = compute_eers(weights), compute_eers(np.ones_like(weights))
    assert np.abs(counts.compute_rates(weights, [])[0] - expected).mean() < 0.2 * np.abs(probe_only - expected).mean()


def test_compare_error_rates_ignores_score_scale_and_probe_order_and_is_antisymmetric():
    first, second = interval_coverage.simulate_study(
        np.random.default_rng(0), interval_coverage.Population(40, 3), shift=1
    )
    expected = compare_error_rates(first, second, PARAMS)["eer"]
    reordered = replace(second, scores=8 * second.scores[::-1], probes=second.probes[::-1])
    comparison = compare_error_rates(reordered, first, PARAMS)["eer"]
    assert (-comparison["difference"], comparison["p"]) == pytest.approx((expected["difference"], expected["p"]))
    assert [-bound for bound in reversed(comparison["interval"])] == pytest.approx(expected["interval"])


def test_compare_error_rates_does_not_count_repeated_probes_as_evidence():
    tables = interval_coverage.simulate_study(np.random.default_rng(0), interval_coverage.Population(20, 2), shift=0.3)
    repeated_tables = [
        replace(table, scores=table.scores.repeat(5, 0), probes=table.probes.loc[table.probes.index.repeat(5)])
        for table in tables
    ]
    p_value = compare_error_rates(*tables, PARAMS)["eer"]["p"]
    assert p_value > 0.1 and compare_error_rates(*repeated_tables, PARAMS)["eer"]["p"] == pytest.approx(
        p_value, abs=0.02
    )


def test_compare_error_rates_handles_failures_to_acquire_and_rejects_different_people():
    table = make_table([2, 3, 4])
    single_acquired_probe = replace(table, scores=np.where([[True], [False], [False]], table.scores, -np.inf))
    comparison = compare_error_rates(single_acquired_probe, table, PARAMS)["eer"]
    assert (comparison["difference"], comparison["p"]) == (0, 1) and np.isfinite(comparison["interval"]).all()
    assert compare_error_rates(replace(table, scores=table.scores - np.inf), table, PARAMS)["eer"] is None
    with pytest.raises(ValueError, match="same people"):
        compare_error_rates(table, make_table([2, 3]), PARAMS)
