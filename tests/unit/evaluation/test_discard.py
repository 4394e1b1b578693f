import numpy as np
import pytest
from helpers import make_score_table

from veinid.evaluation.discard import compute_discard_curve, compute_table_discard_curve
from veinid.report.score_plots import ScoreSeries, plot_discard

IS_ERROR = np.arange(100) < 10


def test_compute_discard_curve_reaches_zero_for_oracle():
    curve = compute_discard_curve(np.arange(100), IS_ERROR)
    assert curve[[0, 5, 10, 30]] == pytest.approx([0.1, 5 / 95, 0, 0])


def test_compute_discard_curve_is_flat_for_constant_quality():
    assert compute_discard_curve(np.ones(100), IS_ERROR) == pytest.approx(0.1)


def test_compute_table_discard_curve_discards_probe_without_quality_first():
    table = make_score_table([[score, 0] for score in range(1, 21)], "a" * 20, "ab")
    qualities = {f"p{index}": 50 for index in range(1, 20)}
    assert compute_table_discard_curve(table, qualities)[[0, 5]] == pytest.approx([0.05, 0])
    assert plot_discard([ScoreSeries("method", table)], qualities).axes[0].lines[0].get_ydata()[0] == pytest.approx(5)
    assert plot_discard([ScoreSeries("method", make_score_table([[1]], "a", "b"))], qualities) is None
