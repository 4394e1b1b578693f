import numpy as np
import pytest
from helpers import make_score_table
from scipy.stats import norm
from sklearn.metrics import det_curve

from veinid.config.report import ReportParams
from veinid.experiments.sweep import RankedExperiment, Ranking
from veinid.report.score_plots import ScoreSeries, plot_det, plot_histograms, plot_roc
from veinid.report.sweep_files import write_sweep
from veinid.report.sweep_plot import plot_sweep

HANDS = "abcdefghijklmnopqrst"


def make_series(separation, label="method"):
    scores = np.random.default_rng(0).normal(size=(60, 20)) + separation * np.tile(np.eye(20), (3, 1))
    return ScoreSeries(label, make_score_table(scores, HANDS * 3, HANDS))


def list_legend_labels(figure):
    return [text.get_text() for text in figure.legends[0].texts]


def test_plot_det_draws_an_error_free_method_as_one_marker_at_the_ticks_for_zero():
    figure = plot_det([make_series(100)])
    axes = figure.axes[0]
    assert axes.lines[0].get_xydata().tolist() == [[axes.get_xticks()[0], axes.get_yticks()[0]]]
    assert axes.get_xticklabels()[0].get_text() == axes.get_yticklabels()[0].get_text() == "0"
    assert axes.get_yticks()[0] < norm.ppf(1 / 60)
    assert list_legend_labels(figure) == ["method: no errors"]


def test_plot_det_names_the_failures_to_acquire_of_an_error_free_method():
    table = make_score_table([[1, 0], [0, 1], [-np.inf, -np.inf]], "aba", "ab")
    assert list_legend_labels(plot_det([ScoreSeries("x", table)])) == ["x: no errors, but 1 not acquired"]


def test_plot_det_draws_the_points_of_scikit_learn():
    series = make_series(2)
    axes = plot_det([series]).axes[0]
    points = axes.lines[0].get_xydata()
    rates = np.where(points == [axes.get_xticks()[0], axes.get_yticks()[0]], 0, norm.cdf(points))
    fmr, fnmr, _ = det_curve(series.table.mated_mask.ravel(), series.table.scores.ravel())
    assert set(map(tuple, rates.round(8))) <= set(map(tuple, np.column_stack([fmr, fnmr]).round(8)))
    assert set(rates[:, 1].round(8)) == set(fnmr.round(8))


def test_plot_roc_ends_at_the_rate_of_one_false_match():
    line = plot_roc([make_series(100)]).axes[0].lines[0]
    assert line.get_xdata().min() == pytest.approx(100 / (60 * 19)) and set(line.get_ydata()) == {100}


def test_plot_histograms_normalizes_each_class_and_omits_failures_to_acquire():
    table = make_score_table([[1, 0], [0, 0], [-np.inf, -np.inf]], "aba", "ab")
    non_mated, mated = (patch.get_data().values for patch in plot_histograms([ScoreSeries("x", table)]).axes[0].patches)
    assert (non_mated[0], mated[0], mated[-1], mated.sum()) == (100, 50, 50, 100)


def make_experiment(lr, optimizer, rank1):
    params = {"train.optimizer": optimizer, "train.lr": lr}
    return RankedExperiment(f"{optimizer}-{lr}", params, rank1, 1 - rank1, diverged_count=int(rank1 == 0))


SWEEP = [
    make_experiment(*values)
    for values in [
        (0.01, "sgd", 0.75),
        (0.1, "sgd", 0.5),
        (0.001, "sgd", 0.25),
        (0.01, "adamw", 0.125),
        (0.1, "adamw", 0),
    ]
]


def test_plot_sweep_draws_a_line_over_the_numeric_key_for_each_other_value():
    figure = plot_sweep(SWEEP, str)
    rank1_axes, eer_axes = figure.axes
    assert (eer_axes.get_xlabel(), eer_axes.get_xscale()) == ("train.lr", "log")
    assert {line.get_label(): line.get_xydata().tolist() for line in rank1_axes.lines} == {
        "train.optimizer: adamw": [[0.01, 12.5]],
        "train.optimizer: sgd": [[0.001, 25], [0.01, 75], [0.1, 50]],
        "Diverged, counted as errors": [[0.1, 0]],
        "Best": [[0.01, 75]],
    }
    assert list(eer_axes.lines[1].get_ydata()) == [75, 25, 50]


@pytest.mark.parametrize(
    ("params", "expected_ticks"),
    [([{"a": 0.3}, {"a": None}], ["0.3", "default"]), ([{"a": 0}, {"a": 50}], ["0", "50"]), ([{}, {}], ["e0", "e1"])],
)
def test_plot_sweep_labels_absent_keys_zero_and_equal_params(params, expected_ticks):
    experiments = [RankedExperiment(f"e{index}", values, 1, 0, 0) for index, values in enumerate(params)]
    assert [text.get_text() for text in plot_sweep(experiments, str).axes[1].get_xticklabels()] == expected_ticks


def test_write_sweep_writes_table_and_chart_with_display_names(tmp_path):
    ranking = Ranking(SWEEP, [("6conv2fc", "orig")], {}, {"name": "wilches", "protocol": "random"})
    write_sweep(ranking, ReportParams(names={"train.lr": r"Rate $\x$", "6conv2fc": "6conv-2FC"}), tmp_path)
    assert sorted(path.suffix for path in tmp_path.glob("sweep.*")) == [".csv", ".pdf", ".svg", ".tex"]
    assert (tmp_path / "sweep.csv").read_text().splitlines()[1] == "sgd-0.01,sgd,0.01,75.00,25.000,0"
    assert all(part in (tmp_path / "sweep.tex").read_text() for part in ("Protocol: random split", "6conv-2FC on orig"))
    assert r"Rate $\x$" in (tmp_path / "sweep.svg").read_text()
