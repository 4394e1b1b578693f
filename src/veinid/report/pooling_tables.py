"""The tables of the poolings and the matchers, beside the results of Wang et al."""

from veinid.report.formatting import (
    ABSENT,
    format_method_name,
    format_veinnet_note,
    format_with_published,
)
from veinid.report.paper_results import WANG_EER, WANG_LAYER_RANK1, WANG_POOLING_RANK1
from veinid.report.result_rows import (
    ResultRow,
    filter_by_kind,
    find_cross_layer_row,
    list_distinct,
    select_matcher_rows,
)
from veinid.report.table import Table, format_percent

WANG_NOTE = "In parentheses: the paper's result, measured on its authors' dataset."


def build_pooling_tables(rows: list[ResultRow], cite_papers: bool) -> list[Table]:
    paper_tables = [build_layer_table(rows), build_pooling_table(rows)] if cite_papers else []
    return [*paper_tables, build_matcher_table(rows, cite_papers)]


def build_layer_table(rows: list[ResultRow]) -> Table:
    table_rows = []
    for variant in list_distinct(filter_by_kind(rows, "pooling"), "variant"):
        variant_rows = [row for row in rows if row["variant"] == variant]
        for layer, published_rank1 in WANG_LAYER_RANK1.items():
            layer_rows = [find_cross_layer_row(variant_rows, layer, masked) for masked in (False, True)]
            if any(layer_rows):
                rank1_cells = [
                    format_with_published(row["rank1"], published) if row else ABSENT
                    for row, published in zip(layer_rows, published_rank1, strict=True)
                ]
                name = format_method_name(next(filter(None, layer_rows)) | {"method": layer})
                table_rows.append([name, variant, *rank1_cells])
    title, header = "Wang et al., table 1: rank-1 %", ["Layer", "Input", "Without mask", "With mask"]
    return Table(title, header, table_rows, WANG_NOTE, labels=2, name="layers")


def build_pooling_table(rows: list[ResultRow]) -> Table:
    table_rows = [
        [format_method_name(row), row["variant"], format_with_published(row["rank1"], published_rank1)]
        for method, published_rank1 in WANG_POOLING_RANK1.items()
        for row in rows
        if row["method"] == method
    ]
    title, header = "Wang et al., table 2: rank-1 %", ["Pooling", "Input", "Rank-1"]
    return Table(title, header, table_rows, WANG_NOTE, labels=2, name="poolings")


def build_matcher_table(rows: list[ResultRow], cite_papers: bool = True) -> Table:
    table_rows = [
        [
            format_method_name(row),
            row["variant"],
            format_percent(row["rank1"]),
            format_with_published(row["eer"], WANG_EER.get(row["method"]) if cite_papers else None, 3),
            format_percent(row["pair_eer"], 3) if "pair_eer" in row else ABSENT,
        ]
        for row in select_matcher_rows(rows)
    ]
    header = ["Method", "Input", "Rank-1 %", "EER %", "Pair EER %"]
    note = "EER is over hands; pair EER, the stricter metric, is over image pairs. "
    if cite_papers:
        note += format_veinnet_note(rows) + WANG_NOTE
    title = "Wang et al., figure 6: against hand-crafted matchers" if cite_papers else "Pooling and matchers"
    return Table(title, header, table_rows, note, labels=2, name="matchers")
