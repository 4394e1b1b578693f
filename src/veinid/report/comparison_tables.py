"""The tables of each run's paired differences from the leader in EER and in FNMR."""

from typing import Any

from veinid.evaluation.summary import get_ranking_key
from veinid.report.formatting import format_method_name, format_p_value
from veinid.report.result_rows import ResultRow
from veinid.report.table import Table, format_percent

NOTE = (
    "Each run's error rate over hands minus that of `{method}` on `{variant}`, in percentage points. p is from a "
    "paired permutation test over people, and is not corrected for multiple comparisons. The interval also allows "
    "for one unobserved person, so it can contain 0 although p is below 0.05."
)


def build_comparison_table(rows: list[ResultRow]) -> Table:
    """Return the differences in EER, and in FNMR at the lowest FMR that every row resolves."""
    rows = sorted((row for row in rows if row.get("against_leader")), key=get_ranking_key)
    comparisons = [row["against_leader"] for row in rows]
    columns = {"EER": [comparison["eer"] for comparison in comparisons]}
    resolved_fmrs = [
        fmr
        for fmr in (comparisons[0]["fnmr"] if rows else ())
        if all(comparison["fnmr"][fmr] for comparison in comparisons)
    ]
    note = NOTE.format_map(comparisons[0]["leader"]) if rows else ""
    if fmr := min(resolved_fmrs, key=float, default=None):
        columns["FNMR"] = [comparison["fnmr"][fmr] for comparison in comparisons]
        note += f" The FNMR is at an FMR of {fmr}."
    header = [
        "Method",
        "Input",
        *(f"{rate} {suffix}" for rate in columns for suffix in ("difference", "interval", "p")),
    ]
    table_rows = [
        [
            format_method_name(row),
            row["variant"],
            *(cell for comparison in row_comparisons for cell in _format_comparison(comparison)),
        ]
        for row, *row_comparisons in zip(rows, *columns.values(), strict=True)
    ]
    return Table("Differences from the leader", header, table_rows, note, labels=2, name="differences")


def _format_comparison(comparison: dict[str, Any] | None) -> list[str]:
    if comparison is None:
        return ["n/a"] * 3
    interval = " to ".join(format_percent(bound) for bound in comparison["interval"])  # a dash would read as a sign
    return [format_percent(comparison["difference"], 3), interval, format_p_value(comparison["p"])]
