"""The tables of results by side, by capture session, and by each further column of a manifest."""

import re
from typing import Any

from veinid.evaluation.summary import get_ranking_key
from veinid.report.formatting import format_interval, format_method_name
from veinid.report.result_rows import ResultRow
from veinid.report.table import Table, format_percent

HEADER = (
    "Method",
    "Input",
    "Subset",
    "People",
    "Errors",
    "Rank-1 %",
    "Interval",
    "FTA %",
    "EER %",
    "EER interval",
    "FMR %",
    "FNMR %",
    "FNMR interval",
)
NOTE = (
    "The test probes of each subset against all enrolled hands. Errors are at rank 1. FMR and FNMR are at one "
    "threshold for all subsets, that of the validation EER. Confidence intervals treat people as the independent unit, "
    "and that of the EER is extrapolated from the lowest mated scores."
)


def build_breakdown_tables(rows: list[ResultRow]) -> list[Table]:
    """Return one table for each column by which the results are broken down."""
    rows = sorted((row for row in rows if "breakdowns" in row), key=get_ranking_key)
    tables: dict[str, Table] = {}
    for column in rows[0]["breakdowns"] if rows else ():
        name = "-".join(["by", *re.findall("[a-z0-9]+", column[:40])])  # a column's name need not be a valid file name
        while name == "by" or name in tables:
            name += f"-{len(tables) + 1}"
        table_rows = [
            [format_method_name(row), row["variant"], value or "unknown", *_format_subset_metrics(metrics)]
            for row in rows
            for value, metrics in row["breakdowns"][column].items()
        ]
        tables[name] = Table(f"Results by {column}", list(HEADER), table_rows, NOTE, labels=3, name=name)
    return list(tables.values())


def _format_subset_metrics(metrics: dict[str, Any]) -> list[str]:
    at_threshold = metrics["at_threshold"] or {}
    return [
        str(metrics["people"]),
        f"{metrics['errors']}/{metrics['probes']}",
        format_percent(metrics["rank1"]),
        format_interval(metrics["rank1_interval"], 1),
        format_percent(metrics["fta"]),
        format_percent(metrics["eer"], 3),
        format_interval(metrics["eer_extrapolated_interval"], 2),
        format_percent(at_threshold.get("fmr"), 3),
        format_percent(at_threshold.get("fnmr")),
        format_interval(at_threshold.get("fnmr_interval"), 1),
    ]
