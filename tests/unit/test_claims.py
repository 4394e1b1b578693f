"""Tests of the verdicts on the papers' claims."""

import numpy as np
import pytest
from helpers import REPOSITORY_ROOT, make_score_table
from scipy import stats

from benchmarks.claims import list_lefkovits_claims, list_wang_claims
from benchmarks.common import load_preset_settings
from benchmarks.verdicts import (
    Claim,
    Comparison,
    RunGroup,
    collect_evidence,
    compute_unpaired_p_value,
    decide_claim,
    estimate_seed_noise,
    run_paired_tests,
)
from veinid.core.files import read_json
from veinid.evaluation.statistics import EvaluationParams
from veinid.report.paper_results import LEFKOVITS_RANK1, WANG_EER, WANG_LAYER_RANK1, WANG_POOLING_RANK1


def read_reference_rows(preset):
    return read_json(REPOSITORY_ROOT / f"metrics/reference/{preset}.json")["details"]["results"]


def make_group(rank1, method="max", kind="pooling"):
    return RunGroup(method, [{"method": method, "variant": "roi", "kind": kind, "rank1": rank1}])


def make_repeats(deviation, *methods):
    rows = [{"method": method, "rank1": {"sd": deviation}, "eer": {"sd": deviation}} for method in methods]
    return {"count": 3, "rows": rows}


def decide_verdict(comparisons, p_values=(), repeats=None, person_count=113):
    paired_tests = {comparison.key: p_value for comparison, p_value in zip(comparisons, p_values, strict=False)}
    reference = {"paired_tests": paired_tests, "details": {"data": {"people": person_count}}}
    return decide_claim([collect_evidence(comparison, reference, repeats) for comparison in comparisons])[0]


def decide_without_noise(claims):
    repeats = make_repeats(0, "6conv2fc", "fisher", "vlad")
    return {claim.text: decide_verdict(claim.comparisons, repeats=repeats, person_count=10**8) for claim in claims}


@pytest.mark.parametrize(
    ("rank1", "p_value", "deviation", "expected"),
    [
        (0.95, 0.01, 0.001, "held"),
        (0.85, 0.01, 0.001, "did not hold"),
        (0.95, 0.25, 0.001, "undecided"),
        (0.85, 0.25, 0.001, "undecided"),
        (0.95, 0.01, 0.02, "undecided"),
        (0.85, 0.01, 0.02, "undecided"),
        (0.95, 0.01, None, "undecided"),
    ],
)
def test_decide_claim_needs_both_the_paired_test_and_the_seed_noise(rank1, p_value, deviation, expected):
    comparison = Comparison("rank1", make_group(rank1), make_group(0.9, "vlad"))
    assert decide_verdict([comparison], [p_value], deviation and make_repeats(deviation, "vlad")) == expected


@pytest.mark.parametrize(
    ("last_rank1", "p_values", "expected"),
    [
        (0.8, (0.04, 0.04), "held"),
        (0.8, (0.001, 0.06), "undecided"),
        (0.95, (0.001, 0.04), "undecided"),
        (0.95, (0.5, 0.02), "did not hold"),
    ],
)
def test_decide_claim_holds_on_all_comparisons_and_fails_on_one_after_correction(last_rank1, p_values, expected):
    baselines = make_group(0.8, "scda"), make_group(last_rank1, "average")
    assert decide_verdict([Comparison("rank1", make_group(0.9), group) for group in baselines], p_values) == expected


def test_estimate_seed_noise_uses_the_t_quantile_and_the_noisiest_network():
    repeats = {"count": 3, "rows": make_repeats(0.01, "vgg16")["rows"] + make_repeats(0.002, "alexnet")["rows"]}
    networks = Comparison("rank1", make_group(1, "alexnet", "network"), make_group(1, "resnet50", "network"))
    assert estimate_seed_noise(networks, repeats) == pytest.approx(4.303 * 0.01 * 2**0.5, rel=1e-3)
    assert estimate_seed_noise(Comparison("rank1", make_group(1), make_group(1, "ldp", "matcher")), repeats) == 0


@pytest.mark.parametrize("error_count", [0, 3, 40])
def test_compute_unpaired_p_value_against_a_constant_is_the_exact_binomial_test(error_count):
    comparison = Comparison("rank1", make_group(1 - error_count / 200), None, margin=-0.05)
    tail = min(stats.binom.cdf(error_count, 200, 0.05), stats.binom.sf(error_count - 1, 200, 0.05))
    assert compute_unpaired_p_value(comparison, 200) == pytest.approx(2 * tail, rel=1e-3, abs=2e-9)


def test_compute_unpaired_p_value_keeps_its_level_in_the_worst_case():
    # Each person fails on all probes of exactly one of two equally good methods, which maximizes the variance.
    def compute_p_value(failure_count):
        rate = failure_count / 113
        return compute_unpaired_p_value(Comparison("rank1", make_group(1 - rate), make_group(rate)), 113)

    failure_counts = np.arange(114)
    is_rejected = np.array([compute_p_value(count) < 0.05 for count in failure_counts])
    assert 0.01 < stats.binom.pmf(failure_counts[is_rejected], 113, 0.5).sum() <= 0.05


@pytest.mark.parametrize(("failed_hands", "expected"), [(range(6), 2 / 2**6), ([0], 1)])
def test_run_paired_tests_counts_people_and_not_probes(failed_hands, expected):
    hands = [f"{person:03d}L" for person in range(12)]
    probe_labels = np.arange(12).repeat(6)
    scores = np.random.default_rng(0).random((72, 12)) + 2 * np.eye(12)[probe_labels]
    failing_scores = np.where(np.isin(probe_labels, failed_hands)[:, None] & (scores > 2), -1, scores)
    tables = {
        (method, "roi"): make_score_table(method_scores, np.take(hands, probe_labels).tolist(), hands)
        for method, method_scores in (("max", scores), ("scda", failing_scores))
    }
    comparisons = [Comparison(metric, make_group(1), make_group(0, "scda")) for metric in ("rank1", "eer")]
    with_margin = Comparison("rank1", make_group(1), make_group(0, "scda"), margin=0.02)
    p_values = run_paired_tests([Claim("", [*comparisons, with_margin])], tables, EvaluationParams())
    assert list(p_values) == [comparison.key for comparison in comparisons] and with_margin.key not in p_values
    assert [p_value < 0.05 for p_value in p_values.values()] == [expected < 0.05] * 2
    assert p_values[comparisons[0].key] == pytest.approx(expected)


def test_list_lefkovits_claims_hold_on_the_published_results():
    rows = [
        row | {"rank1": LEFKOVITS_RANK1[row["method"]][row["variant"]] / 100} if row["kind"] == "network" else row
        for row in read_reference_rows("wilches")
    ]
    verdicts = decide_without_noise(list_lefkovits_claims(rows))
    # The paper's table shows a gain of half a point, not the 2 to 3 of its text.
    assert verdicts.pop("It gains at least 2 points over `orig`") == "did not hold"
    assert list(verdicts.values()) == ["held"] * 6


def test_list_wang_claims_hold_on_the_published_results_and_not_on_ties():
    published_rank1 = WANG_POOLING_RANK1 | {
        f"{masking}_{layer}": rank1
        for layer, rank1_values in WANG_LAYER_RANK1.items()
        for masking, rank1 in zip(("unmasked", "masked"), rank1_values, strict=True)
    }
    rows = read_reference_rows("wilches-sessions")
    published_rows = [
        row | {"rank1": published_rank1.get(row["method"], 0) / 100, "eer": WANG_EER.get(row["method"], 1) / 100}
        for row in rows
    ]
    assert list(decide_without_noise(list_wang_claims(published_rows)).values()) == ["held"] * 6
    tied_rows = [row | {"rank1": 0.9, "eer": 0.1} for row in rows]
    assert set(decide_without_noise(list_wang_claims(tied_rows)).values()) == {"undecided"}


@pytest.mark.parametrize("preset", ["paper", "paper-short"])
def test_paper_presets_use_pytorch_initialization_and_no_stretch(preset):
    settings = load_preset_settings(preset)
    assert (settings.train.init, settings.bias.stretch, settings.hand.finder) == ("pytorch", False, "threshold")
