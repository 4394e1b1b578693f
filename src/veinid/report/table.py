"""A table of strings, and its rendering for the terminal, Markdown and CSV."""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

FROM_SCRATCH_NOTE = "† No pretrained weights."


@dataclass(frozen=True)
class Table:
    """A table whose first `labels` columns are left-aligned text, and whose other columns are right-aligned numbers.

    A note puts the name of a method or an input in backticks, so that its display name can replace it.
    """

    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""
    labels: int = 1
    name: str = ""  # the stem of its .csv and .tex files
    column_notes: dict[str, str] = field(default_factory=dict)  # by header

    @property
    def full_note(self) -> str:
        """Return the note, followed by the notes of the columns that the table has, and of the dagger if it has one."""
        notes = [self.note, *(self.column_notes.get(name, "") for name in self.header)]
        if any("†" in row[0] for row in self.rows):
            notes.append(FROM_SCRATCH_NOTE)
        return " ".join(dict.fromkeys(filter(None, map(str.strip, notes))))

    def select_columns(self, column_names: Iterable[str]) -> Self:
        """Return the table of the given columns in their given order, but with the label columns first."""
        indices = sorted(map(self.header.index, dict.fromkeys(column_names)), key=lambda index: index >= self.labels)
        header, *rows = ([row[index] for index in indices] for row in [self.header, *self.rows])
        return replace(self, header=header, rows=rows, labels=sum(index < self.labels for index in indices))

    def drop_columns(self, *column_names: str) -> Self:
        return self.select_columns(name for name in self.header if name not in column_names)

    def to_csv(self) -> str:
        """Return the table as CSV, with an apostrophe before each cell that a spreadsheet would parse as a formula."""
        buffer = io.StringIO()
        writer = csv.writer(buffer, lineterminator="\n")
        for row in [self.header, *self.rows]:
            writer.writerow([re.sub(r"^([=+@\t\r']|-(?![\d.]+$))", r"'\1", cell) for cell in row])
        return buffer.getvalue()

    def to_markdown(self, level: int = 2) -> str:
        """Return the title as a heading of the given `level`, followed by the table and the note."""
        delimiter_row = ["---"] * self.labels + ["---:"] * (len(self.header) - self.labels)
        header, *rows = ([re.sub(r"([|<*\\\[])", r"\\\1", cell) for cell in row] for row in [self.header, *self.rows])
        lines = [f"| {' | '.join(row)} |" for row in [header, delimiter_row, *rows]]
        return "\n\n".join(filter(None, [f"{'#' * level} {self.title}", "\n".join(lines), self.full_note])) + "\n"

    def print_to_console(self, console: Console) -> None:
        table = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for index, name in enumerate(self.header):
            table.add_column(Text(name), justify="left" if index < self.labels else "right", overflow="fold")
        for row in self.rows:
            table.add_row(*map(Text, row))
        console.print(Text(f"\n{self.title}", "bold"), table, Text(self.full_note.replace("`", ""), "dim"))


def format_percent(rate: float | None, digits: int = 2) -> str:
    """Return a fraction in percent, without the percent sign, or "n/a" for None."""
    return "n/a" if rate is None else f"{100 * rate:.{digits}f}"
