"""Export of a sweep as a table and a chart."""

from pathlib import Path

from veinid.config.report import ReportParams
from veinid.experiments.sweep import Ranking
from veinid.report.chart import Chart
from veinid.report.dataset_description import describe_source
from veinid.report.files import write_charts, write_tables
from veinid.report.ranking_table import build_ranking_table
from veinid.report.selection import apply_display_names
from veinid.report.sweep_plot import plot_sweep


def write_sweep(ranking: Ranking, params: ReportParams, output_directory: Path) -> None:
    """Write sweep.csv, sweep.tex, sweep.svg and sweep.pdf."""
    table = apply_display_names(build_ranking_table(ranking), params)
    write_tables([table], describe_source(ranking.data, params), output_directory)
    write_charts(
        [Chart(table.name, table.title, plot_sweep(ranking.experiments, params.get_display_name))], output_directory
    )
