"""The rows, columns and display names that the `report` section of params.yaml selects."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from veinid.config.report import ReportParams, TableParams
from veinid.core.errors import UserError
from veinid.report.table import Table


def customize_tables(tables: list[Table], params: ReportParams, diverged_names: Collection[str]) -> dict[str, Table]:
    """Return `tables` by name, with the selections and the display names of `params`.

    A selected row that is among `diverged_names` may be absent.
    """
    _require_known("report.tables", params.tables, [table.name for table in tables])
    return {
        table.name: apply_display_names(
            _select_cells(table, params.tables.get(table.name, TableParams()), diverged_names), params
        )
        for table in tables
    }


def list_row_names(labels: Sequence[str]) -> list[str]:
    """Return the names that select a row with these label cells: `resnet50`, `resnet50-orig` and so on."""
    cells = [label.replace("†", "") for label in labels]
    return ["-".join(cells[: count + 1]) for count in range(len(cells))]


def select_indices(
    key: str, names: Sequence[str], labels: Sequence[Sequence[str]], diverged_names: Collection[str]
) -> list[int]:
    """Return the indices of the rows of `labels` that `names` select, in the order of `names`."""
    names_by_row = [list_row_names(row) for row in labels]
    choices = [name for names_at_depth in zip(*names_by_row, strict=True) for name in names_at_depth]
    _require_known(key, [name for name in names if name not in diverged_names], choices)
    return list(dict.fromkeys(index for name in names for index, row in enumerate(names_by_row) if name in row))


def apply_display_names(table: Table, params: ReportParams) -> Table:
    """Rename the headers, the label cells, and the names that the notes put in backticks."""

    def rename_label(cell: str) -> str:  # such as "resnet50 + alexnet†"
        return "".join(map(params.get_display_name, re.split(r"( \+ |†)", cell)))

    def rename_in_note(note: str) -> str:
        return re.sub(r"`([^`]*)`", lambda match: params.get_display_name(match[1]), note)

    header = list(map(rename_label, table.header))
    if len(set(header)) < len(set(table.header)):
        raise UserError(
            f"report.names gives two columns of the table {table.name} the name {max(header, key=header.count)}"
        )
    return replace(
        table,
        header=header,
        rows=[[*map(rename_label, row[: table.labels]), *row[table.labels :]] for row in table.rows],
        note=rename_in_note(table.note),
        column_notes={rename_label(name): rename_in_note(note) for name, note in table.column_notes.items()},
    )


def _select_cells(table: Table, params: TableParams, diverged_names: Collection[str]) -> Table:
    if not table.rows:
        return table
    key = f"report.tables.{table.name}"
    if params.rows:
        labels = [row[: table.labels] for row in table.rows]
        rows = [table.rows[index] for index in select_indices(f"{key}.rows", params.rows, labels, diverged_names)]
        table = replace(table, rows=rows)
    if params.columns:
        _require_known(f"{key}.columns", params.columns, table.header)
        table = table.select_columns([table.header[0], *params.columns])
    return replace(table, title=params.caption or table.title)


def _require_known(key: str, names: Collection[str], choices: Sequence[str]) -> None:
    if unknown := [name for name in names if name not in choices]:
        raise UserError(
            f"params.yaml: {key} has {', '.join(unknown)}, which is none of {', '.join(dict.fromkeys(choices))}"
        )
