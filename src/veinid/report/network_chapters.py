"""The report's two chapters on the networks: their results, and their filters and heatmaps."""

import pandas as pd

from veinid.networks.run import TrainedNetwork
from veinid.report import illustrations, network_analysis
from veinid.report.chart import Chart
from veinid.report.formatting import format_method_name
from veinid.report.network_plots import plot_accuracy, plot_loss
from veinid.report.network_tables import build_network_tables
from veinid.report.paper_results import LEFKOVITS_RANK1
from veinid.report.report_data import Chapter, ImageGrid, ReportData
from veinid.report.result_rows import ResultRow, filter_by_kind, list_distinct
from veinid.report.table import Table


def build_network_chapters(report: ReportData) -> tuple[Chapter, Chapter]:
    """Return the chapter of results and that of filters and heatmaps. Both are empty if no network has scores."""
    tables, charts, step_grids = [], [], []
    layer_grids: list[ImageGrid] = []
    if network_rows := filter_by_kind(report.rows, "network"):
        variants = list_distinct(network_rows, "variant")
        cost_table, layer_grids = _analyze_networks(report, "inhclahe" if "inhclahe" in variants else variants[0])
        tables = [*build_network_tables(report.rows, report.cite_papers), cost_table]
        charts = _plot_network_charts(report, network_rows)
        if report.cite_papers:
            image, mask = report.caches["orig"][report.example_index], report.masks[report.example_index]
            step_images = illustrations.draw_preprocessing_steps(image, mask, report.segment)
            step_grids = [ImageGrid("Preprocessing", "The paper's figure 8.", [step_images])]
    return Chapter("Networks", tables, charts, step_grids), Chapter("Filters and Grad-CAM", image_grids=layer_grids)


def _plot_network_charts(report: ReportData, network_rows: list[ResultRow]) -> list[Chart]:
    """Return the rank-1 chart, followed by one loss chart for each variant."""
    get_display_name = report.params.get_display_name
    accuracy_figure = plot_accuracy(network_rows, LEFKOVITS_RANK1 if report.cite_papers else {}, get_display_name)
    charts = [Chart("accuracy", report.append_citation("Rank-1.", "The paper's figure 9."), accuracy_figure)]
    for variant in list_distinct(network_rows, "variant"):
        results = [report.get_result(row) for row in network_rows if row["variant"] == variant]
        curves = {
            get_display_name(result.method): pd.read_csv(result.run_directory / "curve.csv") for result in results
        }
        caption = (
            f"Loss on {get_display_name(variant)}. Neither curve includes a margin or label smoothing. "
            "The training loss is that of augmented images under dropout."
        )
        if report.details["data"]["protocol"] == "unseen":
            caption += " The validation loss is over other hands, and fewer of them."
        caption = report.append_citation(caption, "The paper's figures 4 and 5.")
        charts.append(Chart(f"loss-{variant}", caption, plot_loss(curves)))
    return charts


def _analyze_networks(report: ReportData, variant: str) -> tuple[Table, list[ImageGrid]]:
    """Load each network of `variant`. Return the table of sizes and times, and the grids of filters and heatmaps."""
    image = report.caches[variant][report.example_index]
    cost_rows, filter_images, heatmap_rows = [], [], []
    for row in filter_by_kind(report.rows, "network"):
        if row["variant"] != variant:
            continue
        name, result = format_method_name(row), report.get_result(row)
        network = TrainedNetwork.load(result.run_directory, result.run)
        parameter_count = sum(parameter.numel() for parameter in network.model.parameters())
        seconds = network_analysis.measure_inference_seconds(network, image)
        cost_rows.append([name, str(network.config.size), f"{parameter_count / 1e6:.1f}", f"{1000 * seconds:.1f}"])
        if (filters := network_analysis.extract_first_filters(network.model)) is not None:
            filter_images.append(illustrations.draw_filter_grid(name, filters))
        heatmaps = network_analysis.compute_heatmaps(network, image)
        heatmap_rows.append(
            [illustrations.overlay_heatmap(f"{name}, {layer}", image, heatmap) for layer, heatmap in heatmaps.items()]
        )
    cost_header = ["Network", "Input size", "Parameters, M", "Time, ms"]
    cost_note = f"One preprocessed image at a time, in float32. Hardware: {report.provenance['hardware']}."
    filter_note = report.append_citation(f"On {variant}.", "The paper's figure 6.")
    heatmap_note = report.append_citation(
        f"A training image of {variant}. Bright regions raise the top score.", "The paper's figure 7."
    )
    cost_table = Table("Size and inference time", cost_header, cost_rows, cost_note, name="cost")
    filter_grid = ImageGrid("First-layer filters", filter_note, [filter_images])
    return cost_table, [filter_grid, ImageGrid("Grad-CAM", heatmap_note, heatmap_rows)]
