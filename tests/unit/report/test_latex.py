"""The LaTeX export, compiled with IEEEtran where it is installed."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from helpers import REPOSITORY_ROOT, make_score_table

from veinid.config.report import ReportParams
from veinid.core.files import read_json
from veinid.evaluation.statistics import EvaluationParams
from veinid.evaluation.summary import RunResult, compute_detailed_metrics
from veinid.report.breakdown_tables import build_breakdown_tables
from veinid.report.chart import Chart, create_chart
from veinid.report.comparison_tables import build_comparison_table
from veinid.report.dataset_description import describe_source
from veinid.report.error_rate_tables import build_open_set_table, build_verification_table
from veinid.report.files import write_charts
from veinid.report.latex import MATH_SYMBOLS, format_latex
from veinid.report.leaderboard import build_leaderboard
from veinid.report.network_tables import build_network_tables
from veinid.report.pooling_tables import build_pooling_tables
from veinid.report.table import Table
from veinid.report.threshold_tables import build_threshold_tables

HAS_IEEETRAN = shutil.which("kpsewhich") and subprocess.run(["kpsewhich", "IEEEtran.cls"], capture_output=True).stdout
requires_ieeetran = pytest.mark.skipif(not HAS_IEEETRAN, reason="LaTeX with IEEEtran is not installed")
SPECIAL_CHARACTERS = "&%$#_{}\\~^|[]*–†é" + "".join(MATH_SYMBOLS)


def list_layout_errors(directory, sources):
    """Compile `sources`, and return the log's lines about overfull boxes and floats that exceed the page."""
    preamble = r"\documentclass[conference]{IEEEtran}\usepackage{booktabs,graphicx}"
    body = "".join(f"Text.\n{source}\\clearpage\n" for source in sources)
    (directory / "paper.tex").write_text(f"{preamble}\\begin{{document}}\n{body}\\end{{document}}\n", "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "paper.tex"]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout[-2000:]
    return re.findall(r"Overfull.*|Float too large.*", result.stdout)


def format_reference_tables(preset):
    details = read_json(REPOSITORY_ROOT / f"metrics/reference/{preset}.json")["details"]
    rows = details["results"]
    tables = [build(rows) for build in (build_leaderboard, build_verification_table, build_open_set_table)]
    tables += build_network_tables(rows, True) + build_pooling_tables(rows, True)
    source = describe_source(details["data"], ReportParams())
    return {table.name: format_latex(table, source) for table in tables if table.rows}


def make_random_table(rng):
    def make_text(alphabet, max_length):
        return "".join(rng.choice(list(alphabet), rng.integers(1, max_length + 1)))

    alphabet = rng.choice(["abcdefghilmw   ", "MW@", "0123456789_-", "ab " + SPECIAL_CHARACTERS])
    label_count, value_count, max_length = rng.integers(1, 5), rng.choice([0, 1, 2, 4, 16]), rng.choice([6, 20, 90])
    header = [f"{index}{make_text(alphabet, max_length)}" for index in range(label_count + value_count)]
    rows = [
        [make_text(alphabet, max_length) for _ in range(label_count)]
        + [make_text("0123456789.–<", 12) for _ in range(value_count)]
        for _ in range(60 if rng.random() < 0.2 and value_count < 16 else 3)
    ]
    return Table("Title", header, rows, "A note. " * 40, label_count, "random")


@pytest.fixture(scope="module")
def current_rows(tmp_path_factory):
    """Return the rows of three runs with the metrics that the reference results may lack. Two tie in rank-1."""
    results, hands = [], "abcdefgh"
    for method, separation in (("weak", 1), ("tied", 4), ("leader", 20)):
        rng, run_directory = np.random.default_rng(0), tmp_path_factory.mktemp(method)
        # An offset for each probe changes the EER and no rank.
        scores = rng.uniform(size=(32, 8)) * 2 + rng.normal(0, 2, (32, 1)) + separation * np.tile(np.eye(8), (4, 1))
        table = make_score_table(scores, hands * 4, hands)
        table.save(run_directory / "val.npz")
        results.append(
            RunResult(method, run_directory, {"kind": "matcher", "preprocessing": {"variant": "raw"}}, table)
        )
    labels = pd.DataFrame({"sex": ["f", "m"] * 16}, table.probes["sample"])
    return compute_detailed_metrics(results, [], labels, EvaluationParams(resamples=100))


def test_build_leaderboard_separates_a_tie_in_rank1_by_the_eer(current_rows):
    table = build_leaderboard(current_rows)
    leader, tied, _ = table.select_columns(["Method", "Rank-1 %", "p", "p (EER)"]).rows
    assert leader == ["leader", "100.00", "1.000", "–"]
    assert tied[:3] == ["tied", "100.00", "1.000"] and float(tied[3]) < 0.05
    assert "against `leader` on `raw`" in table.full_note


@requires_ieeetran
def test_result_tables_and_charts_fit_ieeetran(tmp_path, current_rows):
    sources = [
        source for preset in ("wilches", "wilches-sessions") for source in format_reference_tables(preset).values()
    ]
    tables = [build_leaderboard(current_rows), build_comparison_table(current_rows)]
    tables += build_threshold_tables(current_rows) + build_breakdown_tables(current_rows)
    sources += [format_latex(table, "Data") for table in tables]
    write_charts([Chart("chart", "", create_chart("x", "y")[0])], tmp_path)
    assert list_layout_errors(tmp_path, [*sources, r"\par\noindent\includegraphics{chart.pdf}"]) == []


@requires_ieeetran
def test_random_tables_fit_ieeetran(tmp_path):
    rng = np.random.default_rng(0)
    assert list_layout_errors(tmp_path, [format_latex(make_random_table(rng), "Data") for _ in range(30)]) == []


@requires_ieeetran
def test_list_layout_errors_detects_wide_table_in_one_column(tmp_path):
    leaderboard = format_reference_tables("wilches")["leaderboard"]
    assert "Overfull" in list_layout_errors(tmp_path, [leaderboard.replace("table*", "table")])[0]


def test_format_latex_names_span_data_and_protocol():
    sources = format_reference_tables("wilches-sessions")
    assert all("wilches (113 people, 226 hands). Protocol: across sessions}" in source for source in sources.values())
    assert sources["leaderboard"].startswith("% This table spans both columns of IEEEtran.\n\\begin{table*}")
    assert sources["poolings"].startswith("% This table fits one column of IEEEtran.\n\\begin{table}")


def test_format_latex_keeps_every_cell_of_a_table_larger_than_the_page():
    rows = [[f"row{row}", *(f"{row}.{column}" for column in range(40))] for row in range(100)]
    source = format_latex(Table("Title", ["Name", *(f"c{column}" for column in range(40))], rows), "Data")
    lines = [line.removesuffix(r" \\").split(" & ") for line in source.splitlines() if line.startswith("row")]
    cells = [(line[0], cell) for line in lines for cell in line[1:]]
    assert sorted(cells) == sorted((row[0], cell) for row in rows for cell in row[1:])
    assert source.count("(continued)") == source.count(r"\caption") - 1 > 2


def test_format_latex_escapes_cells_caption_and_note():
    table = Table("50%\nmore", ["Name", "Rank-1 %"], [[r"a_b & \input{x}", "<1.5"], ["[1]", "σ"]], "#1")
    lines = format_latex(table, "R&D").splitlines()
    assert lines[2] == r"\caption{50\% more. R\&D}"
    assert lines[9:11] == [r"a\_b \& \textbackslash{}input\{x\} & $<$1.5 \\", r"{[}1] & $\sigma$ \\"]
    assert lines[-2].endswith(r" \#1}")
