"""Identification metrics, confidence intervals, significance tests, ensembles and fusion."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from helpers import make_score_table, make_settings
from hypothesis import given
from hypothesis import strategies as st
from pyeer.cmc_stats import get_cmc_curve
from scipy.optimize import brentq
from scipy.stats import binomtest, norm
from sklearn.metrics import log_loss, top_k_accuracy_score

from veinid.core.runs import read_run, write_run
from veinid.evaluation.ensembles import average_scores, list_candidate_ensembles, rank_ensembles
from veinid.evaluation.fusion import run_fusion
from veinid.evaluation.identification import compute_cmc, compute_log_loss
from veinid.evaluation.metrics import compute_p_value, compute_summary_metrics, evaluate_scores
from veinid.evaluation.repeats import compare_repeats
from veinid.evaluation.scores import ScoreTable
from veinid.evaluation.statistics import EvaluationParams, compute_sign_flip_p_value

PARAMS = make_settings().evaluation
PROBES_PER_PERSON = 6


def simulate_scores(rng, person_count, outlier_fraction, separation):
    """Return a table of unit-variance normal scores, with a mean of `separation` for mated pairs and 0 for others.

    For about `outlier_fraction` of the people, the mated scores also have a mean of 0.
    """
    mated_means = np.repeat(np.where(rng.random(person_count) < outlier_fraction, 0, separation), PROBES_PER_PERSON)
    hands = np.repeat(np.arange(person_count), PROBES_PER_PERSON)
    scores = rng.normal(size=(len(hands), person_count)) + mated_means[:, None] * np.eye(person_count)[hands]
    return make_score_table(scores, hands.astype(str), np.arange(person_count).astype(str), "margin")


def make_table_with_errors(hand_count, error_count, probes_per_hand=1):
    """Return a table in which every probe of the first `error_count` hands is a rank-1 error."""
    hands = [f"h{index:03d}" for index in range(hand_count)]
    scores = np.diag(np.where(np.arange(hand_count) < error_count, -1, 1))
    return make_score_table(np.tile(scores, (probes_per_hand, 1)), hands * probes_per_hand, hands)


@pytest.mark.parametrize("seed", range(3))
def test_compute_cmc_and_log_loss_agree_with_pyeer_and_sklearn(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 8, 40)
    scores = rng.dirichlet(np.ones(8), 40) + 0.2 * np.eye(8)[labels]
    table = make_score_table(scores / 1.2, labels.astype(str), "01234567", "probability")
    candidate_lists = {
        probe: ([label], [(hand, scores[probe, hand]) for hand in np.argsort(-scores[probe])])
        for probe, label in enumerate(labels)
    }
    assert compute_cmc(table) == pytest.approx(get_cmc_curve(candidate_lists, 8))
    assert compute_cmc(table)[2] == top_k_accuracy_score(labels, scores, k=3, labels=range(8))
    assert compute_log_loss(table, 20) == pytest.approx(log_loss(labels, scores / 1.2, labels=range(8)))


def test_compute_cmc_counts_ties_and_fta_as_errors_and_skips_non_mated_probes():
    table = make_score_table([[3, 1, 0], [2, 2, 0], [-np.inf] * 3, [0, 0, 9]], "aacx", "abc")
    assert compute_cmc(table) == pytest.approx([1 / 3, 2 / 3, 2 / 3])
    metrics = evaluate_scores(table, PARAMS)
    assert [metrics[key] for key in ("probes", "errors", "strangers", "failures_to_acquire")] == [3, 2, 1, 1]


def test_evaluate_scores_uses_the_maximum_over_the_references_of_a_hand():
    metrics = evaluate_scores(make_score_table([[9, 1, 0, 2], [1, 9, 2, 0]], "ab", "abab"), PARAMS)
    assert (metrics["rank1"], metrics["eer"], metrics["pair_eer"]) == (1, 0, 0.5)
    assert metrics["fnmr"]["1e-2"] is None


def test_evaluate_scores_tpir_counts_accepted_rank1_hits():
    non_mated_rows = [[score, 0] for score in range(1, 31)]  # 10% score above 27
    table = make_score_table([[40, 0], [27.5, 0], [20, 0], [0, 40], *non_mated_rows], "aaaa" + "x" * 30, "ab")
    assert evaluate_scores(table, PARAMS)["open_set_rate"] == {"1e-1": 0.5, "1e-2": None}


def test_evaluate_scores_excludes_fta_from_fnmr_but_not_from_rank1():
    hands, scores = "abcdefghijklmnopqrst", np.eye(20)
    scores[:2] = -np.inf
    metrics = evaluate_scores(make_score_table(scores, hands, hands), PARAMS)
    assert [metrics[key] for key in ("eer", "pair_eer", "fta", "rank1")] == [0, 0, 0.1, 0.9]
    assert metrics["fnmr"]["1e-2"] == 0 and metrics["generalised_eer"] == pytest.approx(0.1)


def test_evaluate_scores_interval_resamples_people_not_images():
    def compute_interval(error_count, probes_per_hand=1):
        return evaluate_scores(make_table_with_errors(100, error_count, probes_per_hand), PARAMS)["rank1_interval"]

    assert compute_interval(20) == pytest.approx(binomtest(80, 100).proportion_ci(), abs=0.01)
    assert compute_interval(20, probes_per_hand=5) == pytest.approx(compute_interval(20))
    assert compute_interval(0) == pytest.approx(binomtest(100, 100).proportion_ci(), abs=0.005)


@pytest.mark.parametrize(("outlier_fraction", "separation"), [(0, 5.0), (0.03, 9.0), (0.1, 3.0)])
def test_evaluate_scores_intervals_cover_the_true_rates(outlier_fraction, separation):
    def compute_fnmr(fmr):
        return outlier_fraction * (1 - fmr) + (1 - outlier_fraction) * norm.cdf(norm.isf(fmr) - separation)

    rng, params = np.random.default_rng(0), EvaluationParams(resamples=100)
    true_eer = brentq(lambda fmr: compute_fnmr(fmr) - fmr, 1e-9, 0.5)
    inlier_rank1 = np.mean(norm.cdf(rng.normal(separation, 1, 100_000)) ** 19)
    true_rank1 = outlier_fraction / 20 + (1 - outlier_fraction) * inlier_rank1
    simulations = [evaluate_scores(simulate_scores(rng, 20, outlier_fraction, separation), params) for _ in range(60)]
    for name, true_value in (("eer", true_eer), ("rank1", true_rank1)):
        intervals = [metrics[f"{name}_interval"] for metrics in simulations]
        assert np.mean([lower <= true_value <= upper for lower, upper in intervals]) >= 0.93


def test_evaluate_scores_error_bounds_never_fall_with_an_added_error():
    table, previous_bounds = simulate_scores(np.random.default_rng(0), 30, 0, 20), None
    for probe in range(0, 60, 13):
        metrics = evaluate_scores(table, PARAMS)
        bounds = np.array([*metrics["eer_interval"], *(1 - np.array(metrics["rank1_interval"]))])
        assert previous_bounds is None or ((bounds >= previous_bounds).all() and (bounds > previous_bounds).any())
        table.scores[probe, probe // PROBES_PER_PERSON] = -5
        previous_bounds = bounds


@given(st.lists(st.integers(-3, 3), min_size=1, max_size=8))
def test_compute_sign_flip_p_value_equals_exhaustive_enumeration(differences):
    absolute_sums = np.abs(np.array(list(product([1, -1], repeat=len(differences)))) @ differences)
    expected = (absolute_sums >= abs(sum(differences))).mean()
    assert compute_sign_flip_p_value(np.array(differences)) == pytest.approx(expected)


def test_compute_p_value_equals_the_sign_test_with_one_probe_per_person():
    hands = "abcdefgh"
    all_hits, all_errors = make_score_table(np.eye(8), hands, hands), make_score_table(-np.eye(8), hands, hands)
    assert compute_p_value(all_hits, all_errors) == pytest.approx(binomtest(8, 8).pvalue)
    assert compute_p_value(all_hits, all_hits) == 1


def test_compare_repeats_requires_significance_over_both_repeats_and_people():
    error_counts_by_method = {
        "best": (0, 1, 0),
        "low variance": (10, 12, 11),
        "high variance": (0, 1, 30),
        "one person": (1, 2, 1),
    }
    tables = {
        (method, "x"): [make_table_with_errors(40, error_count) for error_count in error_counts]
        for method, error_counts in error_counts_by_method.items()
    }
    rows = {row["method"]: row for row in compare_repeats(tables)}
    rank1 = rows["low variance"]["rank1"]
    assert (rank1["mean"], rank1["sd"]) == pytest.approx((29 / 40, 1 / 40))
    assert [method for method, row in rows.items() if row["p_against_leader"] < 0.05] == ["low variance"]


def test_rank_ensembles_orders_by_rank1_then_log_loss():
    assert len(list_candidate_ensembles(list("abcdef"))) == 16
    assert list_candidate_ensembles([*"abc", "veinnet"])[6:] == [(*"abc",), (*"abc", "veinnet")]
    mated_probabilities = {"high": (0.9, 0.9), "medium": (0.7, 0.7), "low": (0.6, 0.6), "overconfident": (1.0, 0.05)}
    tables = {
        name: make_score_table([[p_x, 1 - p_x], [1 - p_y, p_y]], "xy", "xy", "probability")
        for name, (p_x, p_y) in mated_probabilities.items()
    }
    assert rank_ensembles(tables, 20)[0] == ("high", "medium")
    assert average_scores(tables, ("high", "medium")).scores[0] == pytest.approx([0.8, 0.2])


def test_run_fusion_outperforms_its_members_at_any_score_scale(tmp_path):
    member_directories = {name: tmp_path / name for name in ("small", "large", "noise")}
    for directory in member_directories.values():
        write_run(directory, "matcher")
    for seed, role in enumerate(("val", "test")):
        rng = np.random.default_rng(seed)
        for name, separation, scale in (("small", 2.5, 0.01), ("large", 2.5, 100), ("noise", 0, 1)):
            table = simulate_scores(rng, 30, 0, separation)
            replace(table, scores=table.scores * scale).save(member_directories[name] / f"{role}.npz")
    run_fusion(member_directories, 1.0, tmp_path / "fused")
    fused_rank1, *member_rank1 = (
        compute_summary_metrics(ScoreTable.load(directory / "test.npz"))["rank1"]
        for directory in (tmp_path / "fused", *member_directories.values())
    )
    assert fused_rank1 > max(member_rank1) + 0.15
    weights = read_run(tmp_path / "fused")["weights"]
    assert abs(weights["noise"]) < 0.2 * min(weights["small"], weights["large"])
