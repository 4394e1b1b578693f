"""The tables of the networks and their ensembles, beside the results of Lefkovits et al."""

from dataclasses import replace

from veinid.evaluation.ensembles import NON_PAPER_NETWORK
from veinid.report.formatting import (
    ABSENT,
    DIVERGED,
    format_method_name,
    format_with_published,
)
from veinid.report.paper_results import LEFKOVITS_RANK1
from veinid.report.result_rows import (
    ResultRow,
    filter_by_kind,
    list_distinct,
    select_paper_network_rows,
)
from veinid.report.table import Table, format_percent


def build_network_tables(rows: list[ResultRow], cite_papers: bool) -> list[Table]:
    if not cite_papers:
        return [build_network_table(rows, False), build_ensemble_table(rows, False)]
    paper_rows = select_paper_network_rows(rows)
    return [build_network_table(paper_rows), build_ensemble_table(paper_rows), build_veinnet_table(rows)]


def build_network_table(rows: list[ResultRow], cite_papers: bool = True) -> Table:
    """Return rank-1 by network and variant. A combination of the two that has no row is shown as diverged."""
    rows = filter_by_kind(rows, "network", "ensemble")
    variants = list_distinct(rows, "variant")
    rank1_by_run = {(row["method"], row["variant"]): row["rank1"] for row in rows}
    published_rank1 = LEFKOVITS_RANK1 if cite_papers else {}

    def format_rank1(method: str, variant: str) -> str:
        if (method, variant) not in rank1_by_run:
            return DIVERGED
        return format_with_published(rank1_by_run[method, variant], published_rank1.get(method, {}).get(variant))

    display_names = {row["method"]: format_method_name(row) for row in rows}
    table_rows = [
        [name, *(format_rank1(method, variant) for variant in variants)] for method, name in display_names.items()
    ]
    note = "In parentheses: the paper's result, measured on NCUT. " if cite_papers else ""
    if ensembles := [_describe_members(row) for row in filter_by_kind(rows, "ensemble")]:
        note += f"Ensembles selected on validation data: {'; '.join(ensembles)}. "
    title = "Lefkovits et al., table 3: rank-1 %" if cite_papers else "Networks: rank-1 %"
    return Table(title, ["Network", *variants], table_rows, note, name="networks")


def build_veinnet_table(rows: list[ResultRow]) -> Table:
    """Return the rank-1 of the fine-tuned veinnet, and of the ensembles that were selected with it as a candidate."""
    network_rows = [row for row in filter_by_kind(rows, "network") if row["method"] == NON_PAPER_NETWORK]
    table = build_network_table(network_rows and network_rows + filter_by_kind(rows, "ensemble"), cite_papers=False)
    return replace(table, title="veinnet, fine-tuned: rank-1 %", name="veinnet")


def build_ensemble_table(rows: list[ResultRow], cite_papers: bool = True) -> Table:
    ensemble_rows = filter_by_kind(rows, "ensemble")
    display_names = {row["method"]: format_method_name(row) for row in filter_by_kind(rows, "network")}

    def format_candidate(candidate: str) -> str:
        return " + ".join(display_names[member] for member in candidate.split("+"))

    def format_rank1(candidate: str, row: ResultRow) -> str:
        if candidate not in row["candidates"]:  # a member diverged on this variant
            return ABSENT
        return format_percent(row["candidates"][candidate]["test"]) + " ✓" * (candidate == _format_members(row))

    candidates = dict.fromkeys(candidate for row in ensemble_rows for candidate in row["candidates"])
    table_rows = [
        [format_candidate(candidate), *(format_rank1(candidate, row) for row in ensemble_rows)]
        for candidate in candidates
    ]
    header = ["Networks", *list_distinct(ensemble_rows, "variant")]
    note = "✓ Selected on validation data. "
    if cite_papers:
        note += "The paper reports 99 to 100% for any pair, on NCUT. "
    title = "Lefkovits et al., ensembles: rank-1 %" if cite_papers else "Ensembles: rank-1 %"
    return Table(title, header, table_rows, note, name="ensembles")


def _describe_members(ensemble_row: ResultRow) -> str:
    return f"`{ensemble_row['variant']}`: " + " + ".join(f"`{member}`" for member in ensemble_row["members"])


def _format_members(ensemble_row: ResultRow) -> str:
    return "+".join(ensemble_row["members"])
