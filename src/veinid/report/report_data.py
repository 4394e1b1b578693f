"""The inputs of the report, and the chapters that are built from them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from veinid.config.report import ReportParams
from veinid.core.inline_images import InlineImage
from veinid.datasets.trials import build_trials
from veinid.evaluation.summary import RunResult, get_ranking_key
from veinid.preprocessing.config import PreprocessingConfig
from veinid.report.chart import Chart
from veinid.report.dataset_description import describe_session_overlap, is_user_dataset
from veinid.report.result_rows import ResultRow
from veinid.report.score_plots import ScoreSeries
from veinid.report.selection import list_row_names, select_indices
from veinid.report.table import Table


@dataclass(frozen=True)
class ReportData:
    """The inputs of the report.

    `caches` maps `orig` and each variant of the grid to its (samples, height, width) uint8 images. `segment` is the
    preprocessing of that variant. `repeats` is None if metrics/repeats.json is out of date.
    """

    details: dict[str, Any]
    results: list[RunResult]
    samples: pd.DataFrame
    caches: dict[str, np.ndarray]
    masks: np.ndarray
    segment: PreprocessingConfig
    provenance: dict[str, Any]
    audit: list[dict[str, Any]]
    quality_by_sample: dict[str, float]
    contact_sheet: list[InlineImage]
    repeats: dict[str, Any] | None
    params: ReportParams

    @property
    def rows(self) -> list[ResultRow]:
        return self.details["results"]

    @property
    def cite_papers(self) -> bool:
        return not is_user_dataset(self.details["data"])

    @property
    def diverged_names(self) -> list[str]:
        return [name for row in self.details["diverged"] for name in list_row_names([row["method"], row["variant"]])]

    @cached_property
    def split_warning(self) -> str:
        return describe_session_overlap(self.samples, self.details["data"]["protocol"])

    @cached_property
    def example_index(self) -> int:
        """Return the index of the first training sample, which the illustrations show."""
        return build_trials(self.samples).train.index[0]

    @cached_property
    def curve_rows(self) -> list[ResultRow]:
        """Return the runs that report.curves selects, or else each method's best run, by rank."""
        rows = sorted(self.rows, key=get_ranking_key)
        if self.params.curves:
            labels = [(row["method"], row["variant"]) for row in rows]
            return [
                rows[index]
                for index in select_indices("report.curves", self.params.curves, labels, self.diverged_names)
            ]
        best_row_by_method: dict[tuple[str, str], ResultRow] = {}
        for row in rows:
            best_row_by_method.setdefault((row["method"], row["kind"]), row)
        return list(best_row_by_method.values())

    def append_citation(self, caption: str, citation: str) -> str:
        return f"{caption} {citation}" if self.cite_papers else caption

    def get_result(self, row: ResultRow) -> RunResult:
        return self.results[self.rows.index(row)]

    def format_run_name(self, row: ResultRow) -> str:
        return ", ".join(self.params.get_display_name(row[key]) for key in ("method", "variant"))

    def collect_series(self, rows: list[ResultRow]) -> list[ScoreSeries]:
        """Return the test scores of `rows`. A run has the same line style in every result."""
        style_order = self.curve_rows + [row for row in self.rows if row not in self.curve_rows]
        return [
            ScoreSeries(self.format_run_name(row), self.get_result(row).table, style_order.index(row)) for row in rows
        ]


@dataclass(frozen=True)
class ImageGrid:
    title: str
    note: str
    rows: list[list[InlineImage]]


@dataclass(frozen=True)
class Chapter:
    name: str
    tables: list[Table] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    image_grids: list[ImageGrid] = field(default_factory=list)
    max_open_tables: int | None = None  # the page collapses the later ones

    @property
    def anchor(self) -> str:
        return self.name.lower().replace(" ", "-")
