"""The gate's rules on synthetic metrics. `python -m benchmarks.gate` injects real defects."""

import pytest
from helpers import make_score_table

from veinid.evaluation.metrics import compute_d_prime
from veinid.evaluation.regression import GateParams, iter_regressions

NETWORKS, VARIANTS = list("abcdef"), list("wxyz")


def make_metrics(first_network=1.0, all_networks=1.0, matcher=1.0, matcher_rank1=1.0, contrast=1.0):
    runs = {
        f"{method} on {variant}": {
            "method": method,
            "kind": "network",
            "d_prime": 4 * all_networks * (first_network if method == "a" else 1),
            "rank1": 0.9,
        }
        for method in NETWORKS
        for variant in VARIANTS
    }
    runs["lbp on x"] = {"method": "lbp", "kind": "matcher", "d_prime": 3 * matcher, "rank1": matcher_rank1}
    return {"runs": runs, "contrast": {"x": 70 * contrast}}


@pytest.mark.parametrize(
    ("changes", "expected_if_unchanged", "expected_if_changed"),
    [
        ({"first_network": 0.7, "matcher": 0.98, "contrast": 1.02}, None, None),
        ({"all_networks": 1.5}, None, None),
        ({"first_network": 0.6}, "the mean d_prime of a changed by -40.0%", "the mean d_prime of a"),
        ({"all_networks": 0.9}, "the mean d_prime of all networks", "the mean d_prime of all networks"),
        ({"matcher": 0.95}, "d_prime of lbp on x", "d_prime of lbp on x"),
        ({"matcher_rank1": 0.95}, "rank1 of lbp on x", "rank1 of lbp on x"),
        ({"matcher": 1.05}, "d_prime of lbp on x changed by +5.0%", None),
        ({"contrast": 0.95}, "the contrast of x", None),
    ],
)
def test_iter_regressions_applies_each_tolerance(changes, expected_if_unchanged, expected_if_changed):
    for settings_changed, expected in ((False, expected_if_unchanged), (True, expected_if_changed)):
        messages = list(iter_regressions(make_metrics(), make_metrics(**changes), GateParams(), settings_changed))
        assert [message[: len(expected or "")] for message in messages] == ([expected] if expected else [])


def test_iter_regressions_reports_a_missing_run_unless_the_settings_changed():
    metrics = make_metrics()
    del metrics["runs"]["lbp on x"]
    assert list(iter_regressions(make_metrics(), metrics, GateParams(), False)) == ["lbp on x has no scores any more"]
    assert list(iter_regressions(make_metrics(), metrics, GateParams(), True)) == []


def test_compute_d_prime_is_the_distance_of_the_means_in_pooled_deviations():
    # The mated scores have a mean of 9 and a variance of 1, and the non-mated ones 3 and 9.
    assert compute_d_prime(make_score_table([[8, 0], [6, 10]], "ab", "ab")) == pytest.approx(6 / 5**0.5, abs=1e-4)
