"""The charts of test scores. Each function returns None if no series has the scores that it needs."""

import textwrap
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtri

from veinid.evaluation.discard import DISCARD_FRACTIONS, compute_table_discard_curve
from veinid.evaluation.identification import compute_cmc
from veinid.evaluation.metrics import compute_error_curve, compute_open_set_curve, find_failures_to_acquire
from veinid.evaluation.scores import ScoreTable
from veinid.evaluation.verification import ErrorCurve
from veinid.report.chart import add_legend, create_chart, create_figure, get_line_style

DET_TICKS = np.array([1e-7, 1e-5, 1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95])
DET_ZERO_OFFSET = 0.45  # from the lowest measurable rate to the tick for 0, in standard deviations
MAX_RANK = 20
HISTOGRAM_BIN_COUNT = 40
FMR_LABEL, FNMR_LABEL = "False match rate (FMR), %", "False non-match rate (FNMR), %"


@dataclass(frozen=True)
class ScoreSeries:
    """A run's scores with its legend label. `style_index` gives the run the same color in every chart."""

    label: str
    table: ScoreTable
    style_index: int = 0

    @property
    def style(self) -> dict[str, Any]:
        return get_line_style(self.style_index)

    @cached_property
    def error_curve(self) -> ErrorCurve | None:
        return compute_error_curve(self.table)

    def reduce_by_hand(self) -> Self:
        return replace(self, table=self.table.reduce_by_hand())


def plot_det(series_list: list[ScoreSeries]) -> Figure | None:
    """Plot FNMR against FMR on normal-deviate axes.

    Those axes have no 0, so each gets a tick for it in a shaded margin, beyond the rate of a single error. A curve ends
    where it reaches a margin, and a series without errors is a marker at (0, 0).
    """
    curves = [(series, series.error_curve) for series in series_list if series.error_curve]
    if not curves:
        return None
    figure, axes = create_chart(FMR_LABEL, FNMR_LABEL)
    max_rate = max(0.5, *(min(1.5 * curve.compute_eer(), DET_TICKS[-1]) for _, curve in curves))
    x_zero = _format_det_axis(axes, "x", max(curve.non_mated_count for _, curve in curves), max_rate)
    y_zero = _format_det_axis(axes, "y", max(curve.mated_count for _, curve in curves), max_rate)
    marker_size = 4.0
    for series, curve in curves:
        label = _format_curve_label(series, curve)
        if _is_error_free(curve):
            color = series.style["color"]
            axes.plot(
                x_zero, y_zero, "o", label=label, color=color, markersize=marker_size, fillstyle="none", clip_on=False
            )
            marker_size += 2.2  # concentric, so that none hides another
        else:
            fmr, fnmr = _trim_curve(curve)
            x, y = (ndtri(rates.clip(max=1 - 1e-9)).clip(zero) for rates, zero in ((fmr, x_zero), (fnmr, y_zero)))
            axes.plot(x, y, label=label, **series.style)
    add_legend(figure)
    for legend_line in figure.legends[0].get_lines():
        legend_line.set_markersize(4)
    return figure


def plot_roc(series_list: list[ScoreSeries]) -> Figure | None:
    """Plot 1 - FNMR against FMR."""
    return _plot_roc_curves([(series, series.error_curve) for series in series_list], FMR_LABEL, "1 – FNMR, %")


def plot_open_set(series_list: list[ScoreSeries]) -> Figure | None:
    """Plot TPIR against FPIR, from scores over hands."""
    curves = [(series, compute_open_set_curve(series.table)) for series in series_list]
    return _plot_roc_curves(curves, "False-positive identification rate (FPIR), %", "TPIR (1 – FNIR), %")


def plot_cmc(series_list: list[ScoreSeries]) -> Figure | None:
    """Plot the identification rate against the rank, from scores over hands."""
    figure, axes = create_chart("Rank", "Identification rate, %")
    for series in series_list:
        cmc = compute_cmc(series.table)[:MAX_RANK]
        label = f"{series.label}: no errors" if cmc[0] == 1 else series.label
        axes.plot(np.arange(1, len(cmc) + 1), 100 * cmc, label=label, **series.style)
    lowest_rate = min(axes.dataLim.y0, 99)
    axes.set_ylim(lowest_rate - 0.04 * (100 - lowest_rate), 100 + 0.04 * (100 - lowest_rate))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return add_legend(figure) if axes.lines else None


def plot_discard(series_list: list[ScoreSeries], quality_by_sample: dict[str, float]) -> Figure | None:
    """Plot FNMR against the fraction of probes discarded by quality."""
    figure, axes = create_chart("Probes discarded, lowest quality first, %", FNMR_LABEL)
    for series in series_list:
        if (fnmr := compute_table_discard_curve(series.table, quality_by_sample)) is not None:
            axes.plot(100 * DISCARD_FRACTIONS, 100 * fnmr, label=series.label, **series.style)
    axes.set_ylim(bottom=0)
    return add_legend(figure) if axes.lines else None


def plot_histograms(series_list: list[ScoreSeries]) -> Figure | None:
    """Plot the mated and the non-mated scores of each series in a panel. The logarithmic axis shows their tails."""
    if not (series_list := [series for series in series_list if series.error_curve]):
        return None
    column_count = min(len(series_list), 2)
    row_count = -(-len(series_list) // column_count)
    figure = create_figure(0.3 + 1.35 * row_count)
    figure.supylabel("Comparisons, %", fontsize="medium")
    for index, series in enumerate(series_list):
        axes = figure.add_subplot(row_count, column_count, index + 1, yscale="log")
        scores, is_mated = series.table.to_additive_scores(), series.table.mated_mask
        is_acquired = np.isfinite(scores)
        edges = np.histogram_bin_edges(scores[is_acquired], HISTOGRAM_BIN_COUNT)
        for label, mask in (("Non-mated", is_acquired & ~is_mated), ("Mated", is_acquired & is_mated)):
            percentages = 100 * np.histogram(scores[mask], edges)[0] / mask.sum()
            axes.stairs(percentages, edges, fill=True, alpha=0.6, label=label)
        axes.set_title(textwrap.fill(series.label, 24))
        axes.set_xlabel("Log probability" if series.table.kind == "probability" else "Score")
        axes.set_ylim(50 / (is_acquired & ~is_mated).sum(), 100)
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    return add_legend(figure)


def _format_det_axis(axes: Axes, name: str, pair_count: int, max_rate: float) -> float:
    """Set the ticks, the limits and the shaded margin of the axis `name`. Return the coordinate of a rate of 0."""
    axis, shade = (axes.xaxis, axes.axvspan) if name == "x" else (axes.yaxis, axes.axhspan)
    min_rate = min(1 / pair_count, 0.2)
    zero = ndtri(min_rate) - DET_ZERO_OFFSET
    ticks = DET_TICKS[(min_rate <= DET_TICKS) & (max_rate >= DET_TICKS)]
    axis.set_ticks([zero, *ndtri(ticks)], ["0", *(f"{100 * tick:g}" for tick in ticks)])
    lower_limit = zero - DET_ZERO_OFFSET / 2
    shade(lower_limit, zero + 0.7 * DET_ZERO_OFFSET, color="0.93", linewidth=0, zorder=0)
    axes.set(**{f"{name}lim": (lower_limit, ndtri(max_rate))})
    return zero


def _is_error_free(curve: ErrorCurve) -> bool:
    return bool(((curve.fmr == 0) & (curve.fnmr == 0)).any())


def _format_curve_label(series: ScoreSeries, curve: ErrorCurve) -> str:
    if not _is_error_free(curve):
        return series.label
    failure_count = find_failures_to_acquire(series.table).sum()  # which the curve excludes
    return f"{series.label}: no errors" + (f", but {failure_count} not acquired" if failure_count else "")


def _trim_curve(curve: ErrorCurve) -> tuple[np.ndarray, np.ndarray]:
    """Return the FMR and the FNMR from the last threshold with an FNMR of 0 to the first with an FMR of 0."""
    thresholds = slice(max(np.count_nonzero(curve.fnmr == 0) - 1, 0), np.count_nonzero(curve.fmr) + 1)
    return curve.fmr[thresholds], curve.fnmr[thresholds]


def _plot_roc_curves(curves: list[tuple[ScoreSeries, ErrorCurve | None]], x_label: str, y_label: str) -> Figure | None:
    """Plot each curve down to the FMR of a single false match, which is the lowest that it measures."""
    figure, axes = create_chart(x_label, y_label)
    for series, curve in curves:
        if curve:
            end = np.count_nonzero(curve.fmr) + 1
            fmr, fnmr = np.append(1, curve.fmr[:end]), np.append(curve.fnmr[0], curve.fnmr[:end])
            fmr = fmr.clip(1 / curve.non_mated_count)
            axes.semilogx(100 * fmr, 100 * (1 - fnmr), label=_format_curve_label(series, curve), **series.style)
    lowest_rate = min(axes.dataLim.y0, 95)
    axes.set_ylim(lowest_rate - 0.04 * (100 - lowest_rate), 100 + 0.04 * (100 - lowest_rate))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    return add_legend(figure) if axes.lines else None
