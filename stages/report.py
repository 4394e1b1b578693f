"""Write the results as a page, as Markdown, and as a file for each table and chart. Fail if no network trained."""

from stages import run_main
from veinid.audit.contact_sheet import build_contact_sheet
from veinid.config.images import list_frame_files
from veinid.config.settings import read_settings
from veinid.core.errors import UserError
from veinid.core.files import read_array, read_json, write_text
from veinid.core.paths import (
    AUDIT_FILE,
    CROPS_FILE,
    DETAILS_FILE,
    DETECTIONS_DIRECTORY,
    MASKS_FILE,
    QUALITY_FILE,
    REPORT_FILE,
    SPLIT_FILE,
    VARIANTS_DIRECTORY,
)
from veinid.datasets.samples import read_samples
from veinid.detection.results import read_detections
from veinid.evaluation.summary import load_results
from veinid.experiments.repeats import read_current_repeats
from veinid.report.chapters import build_chapters
from veinid.report.dataset_description import describe_source
from veinid.report.files import write_charts, write_tables
from veinid.report.page import format_results_markdown, render_report
from veinid.report.provenance import collect_provenance
from veinid.report.report_data import ReportData


def main() -> None:
    settings, details, samples = read_settings(), read_json(DETAILS_FILE), read_samples(SPLIT_FILE)
    results, _ = load_results(settings.list_runs())
    images = samples.assign(
        path=list_frame_files(settings.data.source, samples), found=read_detections(DETECTIONS_DIRECTORY)
    )
    caches = {name: read_array(VARIANTS_DIRECTORY / f"{name}.npy") for name in settings.grid.list_cached_variants()}
    report = ReportData(
        details,
        results,
        samples,
        caches | {"orig": read_array(CROPS_FILE)},
        read_array(MASKS_FILE),
        settings.build_preprocessing("segment"),
        collect_provenance(settings.to_dict(), [result.run for result in results]),
        read_json(AUDIT_FILE),
        read_json(QUALITY_FILE),
        build_contact_sheet(images, settings.hand),
        read_current_repeats(settings, details["data"]["digest"]),
        settings.report,
    )
    chapters, source = build_chapters(report), describe_source(details["data"], settings.report)
    write_tables((table for chapter in chapters for table in chapter.tables), source, REPORT_FILE.with_name("tables"))
    charts = write_charts((chart for chapter in chapters for chart in chapter.charts), REPORT_FILE.with_name("charts"))
    write_text(REPORT_FILE, render_report(report, chapters, charts))
    write_text(REPORT_FILE.with_name("results.md"), format_results_markdown(report, chapters))
    print(f"Report: {REPORT_FILE.resolve()}\n`veinid results` prints its main tables.")
    if settings.grid.networks and not any(result.run["kind"] == "network" for result in results):
        raise UserError(f"no network trained, since all diverged. Lower train.lr, which is {settings.train.lr:g}")


if __name__ == "__main__":
    run_main(main)
