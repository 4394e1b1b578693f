"""The charts of the networks: their learning curves and their rank-1."""

import textwrap
from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from veinid.report.chart import add_legend, create_chart
from veinid.report.result_rows import ResultRow, list_distinct


def plot_loss(curves: dict[str, pd.DataFrame]) -> Figure:
    """Plot the training loss (solid) and the validation loss (dashed) of each curve.csv, by legend label."""
    figure, axes = create_chart("Epoch", "Cross-entropy")
    for name, curve in curves.items():
        marker = "o" if len(curve) == 1 else ""
        (line,) = axes.plot(curve.epoch, curve.train_loss, marker=marker, label=name)
        axes.plot(curve.epoch, curve.val_loss, "--", marker=marker, fillstyle="none", color=line.get_color(), lw=0.8)
    axes.plot([], [], color="0.3", label="Training")
    axes.plot([], [], "--", color="0.3", lw=0.8, label="Validation")
    axes.set_ylim(0, 1.5 * max(curve.train_loss.max() for curve in curves.values()))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return add_legend(figure)


def plot_accuracy(
    rows: list[ResultRow], published_rank1: dict[str, dict[str, float]], get_display_name: Callable[[str], str]
) -> Figure:
    """Plot rank-1 by network and variant as dots, and `published_rank1`, which is in percent, as crosses."""
    figure, axes = create_chart("Rank-1, %", "")
    networks, variants = list_distinct(rows, "method"), list_distinct(rows, "variant")
    for index, variant in enumerate(variants):
        y_positions = np.arange(len(networks)) + 0.6 * ((index + 0.5) / len(variants) - 0.5)
        rank1_by_network = {row["method"]: 100 * row["rank1"] for row in rows if row["variant"] == variant}
        measured_values = [rank1_by_network.get(network, np.nan) for network in networks]
        (markers,) = axes.plot(measured_values, y_positions, "o", label=get_display_name(variant))
        published_values = [published_rank1.get(network, {}).get(variant, np.nan) for network in networks]
        axes.plot(published_values, y_positions, "x", color=markers.get_color())
    if any(variant in published_rank1.get(network, {}) for network in networks for variant in variants):
        axes.plot([], [], "x", color="0.3", label="Lefkovits et al., on NCUT")
    axes.set_yticks(range(len(networks)), [textwrap.fill(get_display_name(network), 20) for network in networks])
    axes.invert_yaxis()
    return add_legend(figure)
