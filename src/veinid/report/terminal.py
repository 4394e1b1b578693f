"""Terminal output of tables."""

from collections.abc import Iterable

from rich.console import Console

from veinid.report.table import Table


def print_tables(tables: Iterable[Table]) -> None:
    console = Console(highlight=False)
    for table in tables:
        table.print_to_console(console)
