"""The tables of test error rates at thresholds that were fixed on validation scores."""

from typing import Any

from veinid.evaluation.summary import get_ranking_key
from veinid.report.error_rate_tables import REFERENCE_TYPE_BY_PREFIX
from veinid.report.formatting import format_method_name
from veinid.report.result_rows import ResultRow
from veinid.report.table import Table, format_percent

HEADER = ("Method", "Input", "References", "Threshold", "FMR %", "FNMR %", "HTER %", "FTA %", "FTE %")
COLUMN_NOTES = {
    "HTER %": "HTER, the half total error rate, is the mean of the FMR and the FNMR.",
    "FTA %": "FTA is the failure-to-acquire rate of the probes.",
    "FTE %": "FTE is the failure-to-enroll rate of the hands.",
}
NOTE = (
    "Each threshold was fixed on the validation scores {criterion}, and the rates are those of the acquired test "
    "pairs. Validation images from the session of the references cannot show what changes between sessions."
)


def build_threshold_tables(rows: list[ResultRow]) -> list[Table]:
    """Return the table of the EER's threshold, and then one for each FMR that the validation scores resolve."""
    rows = sorted((row for row in rows if "thresholds" in row), key=get_ranking_key)
    tables = [_build_threshold_table(rows, criterion) for criterion in (rows[0]["thresholds"] if rows else ())]
    return [table for table in tables if table.rows]


def _build_threshold_table(rows: list[ResultRow], criterion: str) -> Table:
    table_rows = [
        [
            format_method_name(row),
            row["variant"],
            reference_type,
            *_format_threshold_metrics(metrics),
            format_percent(row["fta"]),
            format_percent(row["fte"]),
        ]
        for row in rows
        for prefix, reference_type in REFERENCE_TYPE_BY_PREFIX.items()
        if (metrics := row.get(f"{prefix}thresholds", {}).get(criterion))
    ]
    label = "EER" if criterion == "eer" else f"FMR {criterion}"
    note = NOTE.format(
        criterion="where FMR and FNMR are closest" if criterion == "eer" else f"for an FMR of {criterion}"
    )
    title, name = f"Test errors at the threshold of the validation {label}", f"threshold-{criterion}"
    return Table(title, list(HEADER), table_rows, note, labels=3, name=name, column_notes=COLUMN_NOTES)


def _format_threshold_metrics(metrics: dict[str, Any]) -> list[str]:
    return [
        f"{metrics['threshold']:.6g}",
        format_percent(metrics["fmr"], 3),
        format_percent(metrics["fnmr"]),
        format_percent(metrics["hter"], 3),
    ]
