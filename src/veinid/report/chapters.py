"""The report's chapters in their order, and the tables, charts and images of each."""

from dataclasses import replace
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from veinid.audit import contact_sheet
from veinid.core.errors import format_truncated_list
from veinid.core.inline_images import encode_inline_image
from veinid.datasets.trials import build_trials
from veinid.evaluation.discard import INITIAL_FNMR
from veinid.evaluation.summary import get_ranking_key
from veinid.report import illustrations, score_plots
from veinid.report.breakdown_tables import build_breakdown_tables
from veinid.report.chart import Chart
from veinid.report.comparison_tables import build_comparison_table
from veinid.report.error_rate_tables import build_open_set_table, build_verification_table
from veinid.report.leaderboard import build_diverged_table, build_fusion_table, build_leaderboard, build_repeats_table
from veinid.report.network_chapters import build_network_chapters
from veinid.report.pooling_tables import build_pooling_tables
from veinid.report.report_data import Chapter, ImageGrid, ReportData
from veinid.report.result_rows import select_matcher_rows
from veinid.report.score_plots import ScoreSeries
from veinid.report.selection import customize_tables
from veinid.report.table import Table
from veinid.report.threshold_tables import build_threshold_tables

MAX_CURVES, MAX_HISTOGRAMS = 8, 4  # in one chart, unless report.curves selects them
MAX_FINDINGS = 200
DET_NOTE = (
    "The shaded margins are rates of 0. A ring is a method without errors: one threshold separates all its pairs."
)


def build_chapters(report: ReportData) -> list[Chapter]:
    """Return the chapters that have content, with the user's selections applied to their tables."""
    networks_chapter, layers_chapter = build_network_chapters(report)
    ranking_tables = [
        build_comparison_table(report.rows),
        build_repeats_table(report.repeats),
        build_fusion_table(report.rows),
        build_diverged_table(report.details),
    ]
    chapters = [
        Chapter("Leaderboard", [build_leaderboard(report.rows)]),
        _build_det_chapter(report),
        Chapter("Comparisons", ranking_tables),
        Chapter("Fixed thresholds", build_threshold_tables(report.rows), max_open_tables=1),
        _build_error_rates_chapter(report),
        Chapter("Breakdowns", build_breakdown_tables(report.rows), max_open_tables=0),
        networks_chapter,
        _build_poolings_chapter(report),
        *([_build_worst_errors_chapter(report)] if report.rows else []),
        _build_crops_chapter(report),
        _build_audit_chapter(report.audit),
        layers_chapter,
    ]
    all_tables = [table for chapter in chapters for table in chapter.tables]
    tables = customize_tables(all_tables, report.params, report.diverged_names)
    chapters = [
        replace(chapter, tables=[tables[table.name] for table in chapter.tables if tables[table.name].rows])
        for chapter in chapters
    ]
    return [chapter for chapter in chapters if chapter.tables or chapter.charts or chapter.image_grids]


def _select_series(report: ReportData, max_count: int, similarity_only: bool = False) -> list[ScoreSeries]:
    """Return the series to plot. `similarity_only` excludes the classifiers, which score no image pairs."""
    rows = [row for row in report.curve_rows if "pair_eer" in row or not similarity_only]
    return report.collect_series(rows if report.params.curves else rows[:max_count])


def _reduce_by_hand(series_list: list[ScoreSeries]) -> list[ScoreSeries]:
    return [series.reduce_by_hand() for series in series_list]


def _build_det_chapter(report: ReportData) -> Chapter:
    hand_series = _reduce_by_hand(_select_series(report, MAX_CURVES))
    pair_series = _select_series(report, MAX_CURVES, similarity_only=True)
    selection = "" if report.params.curves else ", for the top-ranked methods, each on its best input"
    charts = _collect_charts(
        (
            "det",
            f"DET over hands{selection}. {_describe_pairs(hand_series)} {DET_NOTE}",
            score_plots.plot_det(hand_series),
        ),
        (
            "det-pairs",
            f"DET over image pairs, for the methods that score them. {_describe_pairs(pair_series)}",
            score_plots.plot_det(pair_series),
        ),
        (
            "scores",
            "Score histograms: over hands for a classifier, and over image pairs for the other methods.",
            score_plots.plot_histograms(_select_series(report, MAX_HISTOGRAMS)),
        ),
    )
    return Chapter("DET and scores", charts=charts)


def _describe_pairs(series_list: list[ScoreSeries]) -> str:
    """Return the counts of acquired pairs, as ranges if they differ between the series."""
    curves = [series.error_curve for series in series_list if series.error_curve]
    mated, non_mated = (
        "–".join(f"{count:,}" for count in sorted({min(counts, default=0), max(counts, default=0)}))
        for counts in ([curve.mated_count for curve in curves], [curve.non_mated_count for curve in curves])
    )
    return f"{mated} mated and {non_mated} non-mated pairs."


def _build_error_rates_chapter(report: ReportData) -> Chapter:
    hand_series = _reduce_by_hand(_select_series(report, MAX_CURVES))
    open_set_series = _reduce_by_hand(_select_series(report, MAX_CURVES, similarity_only=True))
    discard_caption = f"Error versus discard, with each method's threshold at an FNMR of {INITIAL_FNMR:.0%}."
    charts = _collect_charts(
        ("cmc", "CMC.", score_plots.plot_cmc(hand_series)),
        ("roc", "ROC over hands, down to the rate of one false match.", score_plots.plot_roc(hand_series)),
        ("open-set", "Open-set identification: TPIR against FPIR.", score_plots.plot_open_set(open_set_series)),
        ("discard", discard_caption, score_plots.plot_discard(hand_series, report.quality_by_sample)),
    )
    return Chapter("Error rates", [build_verification_table(report.rows), build_open_set_table(report.rows)], charts)


def _build_poolings_chapter(report: ReportData) -> Chapter:
    roc_figure = score_plots.plot_roc(_reduce_by_hand(report.collect_series(select_matcher_rows(report.rows))))
    caption = report.append_citation("ROC over hands.", "The paper's figure 6.")
    tables = build_pooling_tables(report.rows, report.cite_papers)
    return Chapter("Pooling and matchers", tables, _collect_charts(("roc-matchers", caption, roc_figure)))


def _build_worst_errors_chapter(report: ReportData) -> Chapter:
    rows_with_errors = [row for row in report.rows if row["errors"]]
    row = min(rows_with_errors or report.rows, key=get_ranking_key)
    index_by_sample = pd.Series(report.samples.index, report.samples["sample"])
    enrolled = build_trials(report.samples).test.enrolled
    table = report.get_result(row).table
    images = illustrations.draw_worst_probes(table, enrolled, index_by_sample, report.caches["orig"])
    note = (
        "The best method with a rank-1 error, if any has one: the probes with the smallest margin of the mated score "
        f"over the top non-mated score. Failures to acquire: {row['failures_to_acquire']}."
    )
    return Chapter("Worst errors", image_grids=[ImageGrid(f"{row['method']} on {row['variant']}", note, [images])])


def _build_crops_chapter(report: ReportData) -> Chapter:
    variant_images = [
        encode_inline_image(variant, images[report.example_index]) for variant, images in sorted(report.caches.items())
    ]
    image_grids = [
        ImageGrid("Variants", "One training image in each preprocessing variant.", [variant_images]),
        ImageGrid("Contact sheet", contact_sheet.CONTACT_SHEET_NOTE, [report.contact_sheet]),
    ]
    return Chapter("Crops", image_grids=image_grids)


def _build_audit_chapter(findings: list[dict[str, Any]]) -> Chapter:
    table_rows = [
        [finding["kind"], format_truncated_list(finding["images"], 4), finding["detail"]]
        for finding in findings[:MAX_FINDINGS]
    ]
    note = "Findings do not affect the results: every image is used as labeled. reports/audit.json lists all of them."
    header = ["Finding", "Images", "Detail"]
    return Chapter("Audit", [Table("Audit", header, table_rows or [["none", "", ""]], note, labels=3, name="audit")])


def _collect_charts(*candidates: tuple[str, str, Figure | None]) -> list[Chart]:
    """Return a Chart for each (name, caption, figure) whose figure is not None."""
    return [Chart(name, caption, figure) for name, caption, figure in candidates if figure]
