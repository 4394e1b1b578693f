"""The rule that decides a claim: a test over people and the noise between seeds must both support the verdict."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from math import hypot
from statistics import mean
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import optimize, special, stats

from veinid.evaluation.metrics import count_hits_by_person
from veinid.evaluation.paired import compare_error_rates
from veinid.evaluation.scores import ScoreTable
from veinid.evaluation.statistics import EvaluationParams, compute_sign_flip_p_value
from veinid.report.paper_results import LEFKOVITS_RANK1
from veinid.report.result_rows import ResultRow

Metric = Literal["rank1", "eer"]
Verdict = Literal["held", "did not hold", "undecided"]

SIGNIFICANCE_LEVEL = 0.05
MIN_P_VALUE = 1e-9
SEEDED_POOLINGS = ("fisher", "vlad")  # their codebooks depend on pooling.seed


class RunGroup(NamedTuple):
    """Runs whose mean error rate is compared, such as one network on every variant."""

    label: str
    rows: list[ResultRow]

    def compute_error_rate(self, metric: Metric) -> float:
        return mean(1 - row["rank1"] if metric == "rank1" else row["eer"] for row in self.rows)


@dataclass(frozen=True)
class Comparison:
    """The hypothesis that the error rate of `subject` is below that of `baseline` by more than `margin`.

    Without a baseline, it is the hypothesis that the error rate is below `-margin`.
    """

    metric: Metric
    subject: RunGroup
    baseline: RunGroup | None
    margin: float = 0

    @property
    def groups(self) -> list[RunGroup]:
        return [self.subject, self.baseline] if self.baseline else [self.subject]

    @property
    def key(self) -> str:
        """Return the key of this comparison's paired test in a reference result."""
        run_names = (" + ".join(f"{row['method']}-{row['variant']}" for row in group.rows) for group in self.groups)
        return f"{self.metric}: {' against '.join(run_names)}" + (f" by {self.margin}" if self.margin else "")

    def compute_effect(self) -> float:
        """Return the measured difference less `margin`, which is positive if it agrees with the hypothesis."""
        baseline_rate = self.baseline.compute_error_rate(self.metric) if self.baseline else 0
        return round(baseline_rate - self.subject.compute_error_rate(self.metric) - self.margin, 9)


class Claim(NamedTuple):
    """A claim of a paper, which is true if all its comparisons are."""

    text: str
    comparisons: list[Comparison]


class Evidence(NamedTuple):
    """The statistics of one comparison. `seed_noise` is None if a run depends on a seed that was never varied."""

    comparison: Comparison
    p_value: float
    is_paired: bool
    seed_noise: float | None

    def decide_verdict(self, comparison_count: int) -> Verdict:
        """Return the verdict on this comparison, as one of the `comparison_count` of its claim.

        One comparison is enough to refute a claim, so a refutation gets Bonferroni's correction. Support needs none,
        since every comparison must give it.
        """
        effect = self.comparison.compute_effect()
        if self.seed_noise is None or abs(effect) <= self.seed_noise:
            return "undecided"
        if effect > 0:
            return "held" if self.p_value < SIGNIFICANCE_LEVEL else "undecided"
        return "did not hold" if self.p_value < SIGNIFICANCE_LEVEL / comparison_count else "undecided"


def collect_evidence(comparison: Comparison, reference: dict[str, Any], repeats: dict[str, Any] | None) -> Evidence:
    """Return the evidence from a reference result, and from the output of `veinid repeat --seeds` on its preset."""
    paired_p_value = reference.get("paired_tests", {}).get(comparison.key)
    seed_noise = estimate_seed_noise(comparison, repeats)
    if paired_p_value is not None:
        return Evidence(comparison, paired_p_value, True, seed_noise)
    person_count = reference["details"]["data"]["people"]
    return Evidence(comparison, compute_unpaired_p_value(comparison, person_count), False, seed_noise)


def decide_claim(evidence: list[Evidence]) -> tuple[Verdict, Evidence]:
    """Return the verdict on a claim, and among the comparisons with that verdict the least favorable to the claim."""
    verdicts = [item.decide_verdict(len(evidence)) for item in evidence]
    verdict = min(verdicts, key=["did not hold", "undecided", "held"].index)
    deciding = [item for item, item_verdict in zip(evidence, verdicts, strict=True) if item_verdict == verdict]
    return verdict, min(deciding, key=lambda item: item.comparison.compute_effect())


def run_paired_tests(
    claims: Iterable[Claim], hand_tables: Mapping[tuple[str, str], ScoreTable], params: EvaluationParams
) -> dict[str, float]:
    """Return two-sided p-values by comparison key, from each run's test scores by hand, keyed by (method, variant).

    These tests exchange the two sides within a person, so they do not apply to a comparison with a margin.
    """
    p_values = {}
    for comparison in (comparison for claim in claims for comparison in claim.comparisons if not comparison.margin):
        subject_tables, baseline_tables = (
            [hand_tables[row["method"], row["variant"]] for row in group.rows] for group in comparison.groups
        )
        if comparison.metric == "eer":
            (subject_table,), (baseline_table,) = subject_tables, baseline_tables
            p_values[comparison.key] = compare_error_rates(subject_table, baseline_table, params)["eer"]["p"]
        else:
            hit_differences = [
                count_hits_by_person(subject_table)[0] - count_hits_by_person(baseline_table)[0]
                for subject_table, baseline_table in zip(subject_tables, baseline_tables, strict=True)
            ]
            p_values[comparison.key] = compute_sign_flip_p_value(np.sum(hit_differences, axis=0))
    return p_values


def compute_unpaired_p_value(comparison: Comparison, person_count: int) -> float:
    """Return a conservative two-sided p-value that needs only the error rates.

    It is the lowest level at which their Clopper–Pearson intervals are `margin` apart, with each person as one trial.
    That allows for any correlation among a person's probes, and between the two methods.
    """
    direction = 1 if comparison.compute_effect() > 0 else -1

    def compute_interval_gap(level: float) -> float:
        subject_bound = _bound_error_rate(
            comparison.subject.compute_error_rate(comparison.metric), person_count, level, is_upper=direction > 0
        )
        baseline_bound = 0.0
        if comparison.baseline:
            baseline_bound = _bound_error_rate(
                comparison.baseline.compute_error_rate(comparison.metric), person_count, level, is_upper=direction < 0
            )
        return direction * (baseline_bound - subject_bound - comparison.margin)

    if compute_interval_gap(1) <= 0:
        return 1.0
    if compute_interval_gap(MIN_P_VALUE) > 0:
        return MIN_P_VALUE
    return optimize.brentq(compute_interval_gap, MIN_P_VALUE, 1)


def estimate_seed_noise(comparison: Comparison, repeats: dict[str, Any] | None) -> float | None:
    """Return the largest effect that the seeds can explain: Student's t quantile times its standard deviation."""
    group_deviations = []
    for group in comparison.groups:
        deviations = [
            _get_seed_deviation(row, comparison.metric, repeats["rows"] if repeats else []) for row in group.rows
        ]
        if None in deviations:
            return None
        group_deviations.append(sum(filter(None, deviations)) / len(deviations))  # as if the runs varied together
    if not repeats:
        return 0.0
    return float(stats.t.isf(SIGNIFICANCE_LEVEL / 2, repeats["count"] - 1)) * hypot(*group_deviations)


def _get_seed_deviation(row: ResultRow, metric: Metric, repeat_rows: list[ResultRow]) -> float | None:
    """Return a run's standard deviation over seeds. A network or an ensemble takes the largest among the networks."""
    if row["kind"] in ("network", "ensemble"):
        methods: Collection[str] = LEFKOVITS_RANK1
    elif row["method"] in SEEDED_POOLINGS:
        methods = [row["method"]]
    else:
        return 0.0
    return max((repeat[metric]["sd"] for repeat in repeat_rows if repeat["method"] in methods), default=None)


def _bound_error_rate(error_rate: float, person_count: int, level: float, is_upper: bool) -> float:
    """Return one end of the two-sided Clopper–Pearson interval, for an error count that may be fractional."""
    if is_upper:
        return 1 - _bound_error_rate(1 - error_rate, person_count, level, is_upper=False)
    error_count = error_rate * person_count
    return float(special.betaincinv(error_count, person_count - error_count + 1, level / 2)) if error_count else 0.0
