"""The report as a self-contained HTML page, and its tables as a Markdown document."""

import json
from pathlib import Path

from veinid.core.html_pages import render_page
from veinid.core.inline_images import InlineImage
from veinid.report.dataset_description import describe_dataset
from veinid.report.report_data import Chapter, ReportData
from veinid.report.result_rows import list_distinct

PAGE_ONLY_TABLES = ("cost", "audit")  # timings differ between runs, and findings name people's images


def render_report(report: ReportData, chapters: list[Chapter], chart_images: dict[str, InlineImage]) -> str:
    """Return the HTML page. `chart_images` is the result of `write_charts`."""
    from_scratch_methods = list_distinct([row for row in report.rows if not row.get("pretrained", True)], "method")
    return render_page(
        Path(__file__).with_name("page.html"),
        dataset=report.details["data"],
        description=describe_dataset(report.details["data"]),
        split_warning=report.split_warning,
        diverged_runs=[f"{row['method']} on {row['variant']}" for row in report.details["diverged"]],
        finding_count=len(report.audit),
        from_scratch_methods=list(map(report.params.get_display_name, from_scratch_methods)),
        chapters=chapters,
        chart_images=chart_images,
        provenance=report.provenance,
        params=json.dumps(report.provenance["params"], indent=2, ensure_ascii=False),
    )


def format_results_markdown(report: ReportData, chapters: list[Chapter]) -> str:
    paragraphs = filter(None, ["# Results", describe_dataset(report.details["data"]), report.split_warning])
    tables = [table for chapter in chapters for table in chapter.tables if table.name not in PAGE_ONLY_TABLES]
    return "\n".join([*(f"{paragraph}\n" for paragraph in paragraphs), *(table.to_markdown() for table in tables)])
