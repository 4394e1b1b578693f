"""The chart of a sweep: the validation metrics against the varied key."""

import textwrap
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from veinid.experiments.sweep import RankedExperiment
from veinid.report.chart import add_legend, create_figure, get_line_style
from veinid.report.ranking_table import format_param

MIN_LOG_SCALE_RATIO = 10  # of the largest value to the smallest
MAX_VALUE_TICKS = 7


def select_x_key(experiments: list[RankedExperiment]) -> str | None:
    """Return the varied key with the most values, a numeric one if they tie, or None if no param varies."""

    def get_priority(key: str) -> tuple[int, bool]:
        values = [experiment.params[key] for experiment in experiments]
        return len(set(map(str, values))), _is_numeric(values)

    return max(experiments[0].params, key=get_priority, default=None)


def plot_sweep(experiments: list[RankedExperiment], get_display_name: Callable[[str], str]) -> Figure:
    """Plot rank-1 and EER against the varied key, with one series for each combination of the other varied keys.

    `experiments` has the best first. An experiment with a diverged run gets a cross, and is not part of a line.
    """
    x_key = select_x_key(experiments)
    values = [experiment.params[x_key] if x_key else experiment.name for experiment in experiments]
    figure = create_figure(3.2)
    rank1_axes, eer_axes = figure.subplots(2, sharex=True, subplot_kw={"ymargin": 0.12})
    rank1_axes.set_ylabel("Validation rank-1, %")
    eer_axes.set(xlabel=get_display_name(x_key or "Experiment"), ylabel="Validation EER, %")
    positions = _format_x_axis(eer_axes, values, get_display_name)

    indices_by_label = defaultdict(list)
    for index in sorted(range(len(experiments)), key=positions.__getitem__):
        other_params = [(key, value) for key, value in experiments[index].params.items() if key != x_key]
        label = ", ".join(f"{get_display_name(key)}: {get_display_name(format_param(v))}" for key, v in other_params)
        indices_by_label[label].append(index)
    diverged_indices = [index for index, experiment in enumerate(experiments) if experiment.diverged_count]

    def plot_points(indices: list[int], label: str, **style: Any) -> None:
        x = [positions[index] for index in indices]
        rank1_axes.plot(x, [100 * experiments[index].rank1 for index in indices], label=label, **style)
        eer_axes.plot(x, [100 * experiments[index].eer for index in indices], **style)

    for style_index, (label, indices) in enumerate(sorted(indices_by_label.items())):
        style = get_line_style(style_index) | ({} if _is_numeric(values) else {"linestyle": ""})
        plot_points([index for index in indices if index not in diverged_indices], label, marker="o", **style)
    if diverged_indices:
        plot_points(diverged_indices, "Diverged, counted as errors", marker="x", linestyle="", color="0.2")
    plot_points([0], "Best", marker="o", markersize=9, fillstyle="none", linestyle="", color="0.2")
    return add_legend(figure)


def _format_x_axis(axes: Axes, values: list[Any], get_display_name: Callable[[str], str]) -> list[float]:
    """Set the scale and the ticks for `values`, and return their coordinates."""
    if not _is_numeric(values):
        categories = sorted(set(map(format_param, values)))
        labels = [textwrap.fill(get_display_name(name), max(48 // len(categories), 4)) for name in categories]
        axes.set_xticks(range(len(categories)), labels)
        axes.set_xlim(-0.5, len(categories) - 0.5)
        return [categories.index(format_param(value)) for value in values]
    if min(values) > 0 and max(values) / min(values) > MIN_LOG_SCALE_RATIO - 1e-9:
        axes.set_xscale("log")
        axes.minorticks_off()
    if len(set(values)) <= MAX_VALUE_TICKS:
        axes.set_xticks(sorted(set(values)))
    axes.xaxis.set_major_formatter("{x:g}")
    return values


def _is_numeric(values: list[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)
