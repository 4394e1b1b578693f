"""The result tables that the terminal shows."""

from typing import Any

from veinid.report.dataset_description import is_user_dataset
from veinid.report.leaderboard import build_diverged_table, build_leaderboard
from veinid.report.network_tables import build_network_table, build_veinnet_table
from veinid.report.pooling_tables import build_matcher_table
from veinid.report.result_rows import filter_by_kind, select_paper_network_rows
from veinid.report.table import Table

TERMINAL_OMITTED_COLUMNS = ("Errors", "Rank-5 %", "EER interval", "FTE %")  # so that the leaderboard fits a terminal


def build_summary_tables(details: dict[str, Any]) -> list[Table]:
    """Return the tables for the terminal: the comparisons with the papers if they apply, and else the leaderboard."""
    rows = details["results"]
    tables = [
        build_network_table(select_paper_network_rows(rows)),
        build_veinnet_table(rows),
        build_matcher_table(rows),
    ]
    tables = [table for table in tables if table.rows]
    if is_user_dataset(details["data"]) or filter_by_kind(rows, "fusion", "imported") or not tables:
        tables = [build_leaderboard(rows).drop_columns(*TERMINAL_OMITTED_COLUMNS)]
    return [*tables, build_diverged_table(details)]
