"""A chart as wide as a column of IEEEtran, and the axes and the legend that all charts share."""

import textwrap
from dataclasses import dataclass

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

WIDTH_INCHES, HEIGHT_INCHES = 3.48, 2.6
LEGEND_ROW_INCHES = 0.16
LEGEND_LINE_LENGTH = 66  # characters in the chart's width

# Set for the process, since Matplotlib reads these both when a chart is built and when it is saved.
mpl.rcParams.update(
    {
        "font.family": ["STIXGeneral", "DejaVu Sans"],  # like the Times of a paper
        "font.size": 9,
        "axes.titlesize": 9,
        "legend.fontsize": 8,
        "text.parse_math": False,  # a $ in a display name is text
        "axes.grid": True,
        "axes.axisbelow": True,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "grid.color": "0.92",
        "lines.linewidth": 1.2,
        "lines.markersize": 4,
        "pdf.fonttype": 42,  # publishers reject Type 3 fonts
        "svg.hashsalt": "veinid",  # no random ids, so that a rerun gives the same bytes
    }
)


@dataclass(frozen=True)
class Chart:
    name: str  # the stem of its .svg and .pdf files
    caption: str
    figure: Figure


def create_figure(height_inches: float = HEIGHT_INCHES) -> Figure:
    return Figure(figsize=(WIDTH_INCHES, height_inches), layout="constrained")


def create_chart(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = create_figure()
    return figure, figure.add_subplot(xlabel=x_label, ylabel=y_label)


def get_line_style(index: int) -> dict[str, str]:
    """Return a color and a dash pattern that differ for up to 40 indices."""
    return {"color": f"C{index % 10}", "linestyle": ("-", "--", "-.", ":")[index // 10 % 4]}


def add_legend(figure: Figure) -> Figure:
    """Add the legend of the first axes below the chart, and increase the figure's height by the legend's."""
    handles, labels = figure.axes[0].get_legend_handles_labels()
    if labels:
        column_count = 2 if max(map(len, labels)) <= 0.45 * LEGEND_LINE_LENGTH else 1
        labels = [textwrap.fill(label, LEGEND_LINE_LENGTH - 10) for label in labels]
        figure.legend(handles, labels, loc="outside lower center", ncols=column_count, frameon=False, columnspacing=1)
        line_count = sum(label.count("\n") + 1 for label in labels)
        figure.set_figheight(figure.get_figheight() + LEGEND_ROW_INCHES * line_count / column_count)
    return figure
