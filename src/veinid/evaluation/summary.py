"""The detailed metrics of every run, and the summary of them that is compared between commits."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from math import inf
from pathlib import Path
from statistics import mean
from typing import Any

import pandas as pd

from veinid.core.runs import read_run
from veinid.evaluation.breakdowns import compute_breakdowns
from veinid.evaluation.metrics import compute_p_value, compute_summary_metrics, evaluate_scores, evaluate_thresholds
from veinid.evaluation.paired import compare_error_rates
from veinid.evaluation.scores import ScoreTable
from veinid.evaluation.statistics import EvaluationParams

# The keys of run.json that a row of reports/details.json copies, and the metrics that it repeats for held-out people.
RUN_KEYS = ("kind", "pretrained", "layer", "components", "members", "candidates", "weights")
HELD_OUT_KEYS = ("rank1", "rank1_interval", "errors", "probes", "eer", "pair_eer")


@dataclass(frozen=True)
class RunResult:
    """A run directory with the contents of its run.json and its test scores."""

    method: str
    run_directory: Path
    run: dict[str, Any]
    table: ScoreTable

    @property
    def variant(self) -> str:
        return self.run["preprocessing"]["variant"]

    @cached_property
    def validation_table(self) -> ScoreTable | None:
        """Return the validation scores, or None for imported scores without a validation file."""
        path = self.run_directory / "val.npz"
        return ScoreTable.load(path) if path.exists() else None


def load_results(runs: list[tuple[str, Path]]) -> tuple[list[RunResult], list[dict[str, str]]]:
    """Read each (method, run directory). Return the results that have scores, and a row for each diverged run."""
    results, diverged_rows = [], []
    for method, run_directory in runs:
        run = read_run(run_directory)
        if "diverged" in run:
            variant = run["preprocessing"]["variant"]
            diverged_rows.append({"method": method, "variant": variant, "kind": run["kind"], "cause": run["diverged"]})
        else:
            results.append(RunResult(method, run_directory, run, ScoreTable.load(run_directory / "test.npz")))
    return results, diverged_rows


def compute_detailed_metrics(
    results: list[RunResult], held_out_people: Collection[str], breakdown_labels: pd.DataFrame, params: EvaluationParams
) -> list[dict[str, Any]]:
    """Return one row of reports/details.json for each result.

    `held_out_people` are those outside the development half. A row also has their metrics alone, under `held_out`.
    `breakdown_labels` is from `select_breakdown_labels`.
    """
    if not results:
        return []
    rows = [_evaluate_result(result, held_out_people, breakdown_labels, params) for result in results]
    leader = results[rows.index(min(rows, key=get_ranking_key))]
    leader_table = leader.table.reduce_by_hand()
    for row, result in zip(rows, results, strict=True):
        hand_table = result.table.reduce_by_hand()
        row["p_against_leader"] = compute_p_value(hand_table, leader_table)
        if result is not leader:
            row["against_leader"] = {
                "leader": {"method": leader.method, "variant": leader.variant},
                **compare_error_rates(hand_table, leader_table, params),
            }
    return rows


def _evaluate_result(
    result: RunResult, held_out_people: Collection[str], breakdown_labels: pd.DataFrame, params: EvaluationParams
) -> dict[str, Any]:
    row: dict[str, Any] = {"method": result.method, "variant": result.variant}
    row |= {key: result.run[key] for key in RUN_KEYS if key in result.run} | evaluate_scores(result.table, params)
    is_held_out = result.table.probes.person.isin(held_out_people).to_numpy()
    if is_held_out.any() and not is_held_out.all():
        held_out_metrics = evaluate_scores(result.table.select_probes(is_held_out), params)
        row["held_out"] = {key: held_out_metrics[key] for key in HELD_OUT_KEYS if key in held_out_metrics}
    threshold = None
    if result.validation_table:
        row |= evaluate_thresholds(result.validation_table, result.table, params.fmr)
        threshold = (row["thresholds"]["eer"] or {}).get("threshold")
    row["breakdowns"] = compute_breakdowns(result.table.reduce_by_hand(), breakdown_labels, threshold, params)
    return row


def get_ranking_key(row: dict[str, Any]) -> tuple[float, ...]:
    """Return the sort key that orders rows by descending rank-1, then by EER, then by the FNMR at each FMR in turn.

    A rate that is unavailable sorts last.
    """
    return -row["rank1"], *(inf if rate is None else rate for rate in (row["eer"], *row["fnmr"].values()))


def summarize_results(
    dataset: dict[str, Any], results: list[RunResult], diverged_rows: list[dict[str, str]], role: str
) -> dict[str, Any]:
    """Return the summary metrics by method and variant, for the `role` "val" or "test".

    A run without scores for that role is omitted: imported scores may have no validation file.
    """
    summary: dict[str, Any] = {"data": {key: dataset[key] for key in ("name", "digest", "protocol")}}
    for result in results:
        if table := result.table if role == "test" else result.validation_table:
            metrics = compute_summary_metrics(table, result.validation_table)
            summary.setdefault(result.method, {})[result.variant] = metrics
    for row in diverged_rows:
        metrics_by_variant = summary.setdefault(row["method"], {})
        metrics_by_variant[row["variant"]] = {"rank1": None, "eer": None, "fta": None, "diverged": True}
    return summary


def average_metrics(rows: Collection[dict[str, Any]]) -> tuple[float, float]:
    """Return the mean rank-1 and the mean EER of summary rows. A diverged run counts as 0 and 1."""
    return mean(row["rank1"] or 0 for row in rows), mean(1 if "diverged" in row else row["eer"] or 0 for row in rows)


def average_validation_metrics(summary: dict[str, Any]) -> dict[str, float]:
    """Return the means over all runs, under keys that no other metrics file has: DVC then prints no path with them."""
    rank1, eer = average_metrics([row for method, rows in summary.items() if method != "data" for row in rows.values()])
    return {"mean_val_rank1": round(rank1, 6), "mean_val_eer": round(eer, 6)}
