"""Export of each table and chart as files that a paper can include."""

import io
from collections.abc import Iterable
from pathlib import Path

from veinid.core.files import write_bytes, write_text
from veinid.core.inline_images import InlineImage, to_data_uri
from veinid.report.chart import Chart
from veinid.report.latex import format_latex
from veinid.report.table import Table

REPRODUCIBLE_METADATA: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def write_tables(tables: Iterable[Table], source: str, output_directory: Path) -> None:
    """Write each table that has rows as CSV and as LaTeX. `source` names the dataset and the protocol."""
    for table in tables:
        if table.rows:
            write_text(output_directory / f"{table.name}.csv", table.to_csv())
            write_text(output_directory / f"{table.name}.tex", format_latex(table, source))


def write_charts(charts: Iterable[Chart], output_directory: Path) -> dict[str, InlineImage]:
    """Write each chart as SVG and as PDF. Return the SVG images by chart name, for the HTML report."""
    inline_images = {}
    for chart in charts:
        if layout_engine := chart.figure.get_layout_engine():
            layout_engine.execute(chart.figure)
            chart.figure.set_layout_engine(None)  # with any engine, even "none", each savefig draws twice
        buffers = {suffix: io.BytesIO() for suffix in REPRODUCIBLE_METADATA}
        for suffix, buffer in buffers.items():
            chart.figure.savefig(buffer, format=suffix, metadata=REPRODUCIBLE_METADATA[suffix])
            write_bytes(output_directory / f"{chart.name}.{suffix}", buffer.getvalue())
        inline_images[chart.name] = InlineImage(chart.caption, to_data_uri("svg+xml", buffers["svg"]))
    return inline_images
