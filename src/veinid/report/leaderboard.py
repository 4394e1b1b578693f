"""The tables that rank all runs, and those that qualify the ranking."""

from typing import Any

from veinid.evaluation.summary import get_ranking_key
from veinid.report.formatting import (
    ABSENT,
    DIVERGED,
    format_interval,
    format_method_name,
    format_p_value,
    format_veinnet_note,
)
from veinid.report.result_rows import ResultRow, filter_by_kind
from veinid.report.table import Table, format_percent

LEADERBOARD_HEADER = (
    "Method",
    "Input",
    "Rank-1 %",
    "Interval",
    "Errors",
    "Rank-5 %",
    "EER %",
    "EER interval",
    "FTA %",
    "FTE %",
    "p",
    "p (EER)",
    "Held out %",
)


def build_leaderboard(rows: list[ResultRow]) -> Table:
    """Return all runs by rank. A column is omitted if no row has its metric, as in results of an earlier version."""
    rows = sorted(rows, key=get_ranking_key)
    cells_by_row = [_format_leaderboard_cells(row) for row in rows]
    header = [name for name in LEADERBOARD_HEADER if any(name in cells for cells in cells_by_row)]
    table_rows = [[cells.get(name, ABSENT) for name in header] for cells in cells_by_row]
    note = (
        "Test probes, with one score for each enrolled hand. Runs that tie in rank-1 are ranked by EER, and then by "
        f"FNMR. {format_veinnet_note(rows)}"
    )
    return Table("Leaderboard", header, table_rows, note, 2, "leaderboard", _describe_columns(rows) if rows else {})


def _format_leaderboard_cells(row: ResultRow) -> dict[str, str]:
    cells = {
        "Method": format_method_name(row),
        "Input": row["variant"],
        "Rank-1 %": format_percent(row["rank1"]),
        "Interval": format_interval(row["rank1_interval"], 1),
        "Errors": f"{row['errors']}/{row['probes']}",
        "Rank-5 %": format_percent(row["rank5"]),
        "EER %": format_percent(row["eer"], 3),
        "EER interval": format_interval(row.get("eer_extrapolated_interval", row["eer_interval"]), 2),
        "FTA %": format_percent(row["failures_to_acquire"] / (row["probes"] + row["strangers"])),
        "p": format_p_value(row["p_against_leader"]),
    }
    if "fte" in row:
        cells["FTE %"] = format_percent(row["fte"])
    if eer_comparison := row.get("against_leader", {}).get("eer"):
        cells["p (EER)"] = format_p_value(eer_comparison["p"])
    if "held_out" in row:
        cells["Held out %"] = format_percent(row["held_out"]["rank1"])
    return cells


def _describe_columns(ranked_rows: list[ResultRow]) -> dict[str, str]:
    """Return the notes of the leaderboard's columns. They name the leader, since a selection of rows may omit it."""
    leader = ranked_rows[0]
    interval_note = eer_interval_note = "Confidence intervals treat people as the independent unit."
    if leader.get("eer_extrapolated_interval"):
        min_upper_bound = min(row["eer_interval"][1] for row in ranked_rows if row["eer_interval"])
        eer_interval_note = (
            "The EER's interval assumes that the scores of further people continue the tail of those observed; "
            f"without that assumption, no upper bound is below {format_percent(min_upper_bound)}%."
        )
    return {
        "Interval": interval_note,
        "EER interval": eer_interval_note,
        "FTA %": "FTA is the failure-to-acquire rate: those probes count as errors in rank-k, and are excluded from "
        "the EER.",
        "FTE %": "FTE is the failure-to-enroll rate of the hands.",
        "p": f"p is from a paired test of rank-1 against {_format_run_name(leader)}. "
        "It is not corrected for multiple comparisons; above 0.05, the difference is not significant.",
        "p (EER)": f"p (EER) is from an uncorrected paired test of the EER against {_format_run_name(leader)}.",
        "Held out %": "Held out: rank-1 of the people outside the development half.",
    }


def _format_run_name(row: ResultRow) -> str:
    return f"`{row['method']}` on `{row['variant']}`"


def build_diverged_table(details: dict[str, Any]) -> Table:
    table_rows = [[row["method"], row["variant"], row["cause"]] for row in details["diverged"]]
    note = "These runs have no scores, and are excluded from the other tables and from the ensembles."
    return Table("Diverged", ["Method", "Input", "Cause"], table_rows, note, labels=3, name="diverged")


def build_repeats_table(repeats: dict[str, Any] | None) -> Table:
    """Return the table of the contents of metrics/repeats.json. It has no rows if `repeats` is None."""
    repeats = repeats or {}
    table_rows = [
        [
            row["method"],
            row["variant"],
            _format_mean_and_sd(row["rank1"], 2),
            _format_mean_and_sd(row["eer"], 3),
            format_p_value(row["p_against_leader"]),
        ]
        for row in repeats.get("rows", [])
    ]
    table_rows += [
        [row["method"], row["variant"], f"{row['count']} {DIVERGED}", ABSENT, ABSENT]
        for row in repeats.get("diverged", [])
    ]
    leader = _format_run_name(repeats["rows"][0]) if repeats.get("rows") else "the best run"
    note = (
        f"Test probes: mean ± standard deviation. p compares rank-1 with {leader}. It is the larger p-value of two "
        "paired tests, one over people and one over runs, and is not corrected for multiple comparisons."
    )
    title = f"Over {repeats['count']} {repeats['kind']}s" if repeats else ""
    return Table(title, ["Method", "Input", "Rank-1 %", "EER %", "p"], table_rows, note, labels=2, name="repeats")


def build_fusion_table(rows: list[ResultRow]) -> Table:
    table_rows = [
        [row["method"], member, f"{weight:.2f}"]
        for row in filter_by_kind(rows, "fusion")
        for member, weight in row["weights"].items()
    ]
    note = "Fitted on validation scores. Each weight applies to a score divided by its non-mated standard deviation."
    return Table("Fusions", ["Fusion", "Member", "Weight"], table_rows, note, labels=2, name="fusions")


def _format_mean_and_sd(statistics: dict[str, Any], digits: int) -> str:
    return f"{format_percent(statistics['mean'], digits)} ± {format_percent(statistics['sd'], digits)}"
