"""The rows of reports/details.json, with their thresholds, differences and breakdowns, and the tables of those."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from veinid.evaluation.breakdowns import parse_side, select_breakdown_labels
from veinid.evaluation.scores import ScoreTable
from veinid.evaluation.statistics import EvaluationParams
from veinid.evaluation.summary import RunResult, compute_detailed_metrics, get_ranking_key, summarize_results
from veinid.report.breakdown_tables import build_breakdown_tables
from veinid.report.comparison_tables import build_comparison_table
from veinid.report.threshold_tables import build_threshold_tables

PARAMS = EvaluationParams(fmr=[1e-2, 1e-5])
PERSON_COUNT = 20


def make_samples():
    """Return one test probe for each hand. Of the people, 10 are f, 9 are m, and the last one is not enrolled."""
    samples = pd.DataFrame(
        [(f"{index}", f"{index}{side}") for index in range(PERSON_COUNT) for side in "LR"], columns=["person", "hand"]
    )
    return samples.assign(sample="image " + samples.hand, session=2, role="test", acquired=True).assign(
        **{"attribute:sex": ["f"] * 20 + ["m"] * 18 + [""] * 2, "attribute:note": samples.hand}
    )


def make_table(scores):
    probes = make_samples()
    return ScoreTable.from_scores(scores, probes, probes[:-2], "similarity")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Return three results with the validation threshold 5. `imported` has no validation scores."""
    validation_scores = 10 * np.eye(40, 38)
    overlapping, failing = validation_scores.copy(), validation_scores.copy()
    overlapping[:20] -= 7  # each probe keeps its rank 1
    overlapping[20:] += 4
    failing[0:8:2, :] = 6 - failing[0:8:2, :]  # the left hands of 4 people
    failing[21, :] = failing[:, 37] = -np.inf
    results = []
    for method, scores in (("overlapping", overlapping), ("imported", validation_scores), ("failing", failing)):
        run_directory = tmp_path_factory.mktemp(method)
        if method != "imported":
            make_table(validation_scores).save(run_directory / "val.npz")
        run = {"kind": "matcher", "preprocessing": {"variant": "raw"}}
        results.append(RunResult(method, run_directory, run, make_table(scores)))
    return results


@pytest.fixture(scope="module")
def rows(results):
    labels, _ = select_breakdown_labels(make_samples()[::-1], PARAMS)
    rows = json.loads(json.dumps(compute_detailed_metrics(results, (), labels, PARAMS), allow_nan=False))
    return {row["method"]: row for row in rows}


@pytest.mark.parametrize(
    ("hand", "expected"),
    [("001L", "L"), ("lara/right", "R"), ("r_lee", "R"), ("lab/left hand 7", "L"), ("rolf-l", "L"), ("carl", "")],
)
def test_parse_side(hand, expected):
    assert parse_side(hand) == expected


def test_select_breakdown_labels_omits_constant_columns_and_reports_those_with_too_many_values():
    labels, omitted_value_counts = select_breakdown_labels(make_samples(), PARAMS)
    assert (list(labels), omitted_value_counts) == (["side", "sex"], {"note": 40})
    samples = make_samples().assign(session=[2, 3] * 20, **{"attribute:side": ["a"] * 30 + ["b"] * 10})
    labels, _ = select_breakdown_labels(samples, PARAMS)
    assert (set(labels.side), set(labels.session)) == ({"a", "b"}, {"2", "3"})


def test_compute_detailed_metrics_separates_equal_rank1_by_eer(rows):
    assert [row["method"] for row in sorted(rows.values(), key=get_ranking_key)] == [
        "imported",
        "overlapping",
        "failing",
    ]
    comparison = rows["overlapping"]["against_leader"]
    assert rows["overlapping"]["p_against_leader"] == 1 and "against_leader" not in rows["imported"]
    assert comparison["leader"]["method"] == "imported" and comparison["eer"]["p"] < 0.05
    assert comparison["eer"]["difference"] == rows["overlapping"]["eer"] > 0


def test_get_ranking_key_breaks_an_eer_tie_by_fnmr():
    rows = [
        {"rank1": 1, "eer": eer, "fnmr": {"1e-2": 0, "1e-4": fnmr, "1e-5": None}}
        for eer, fnmr in ((None, None), (0, 0.2), (0, 0.1))
    ]
    assert sorted(rows, key=get_ranking_key) == rows[::-1]


def test_compute_detailed_metrics_applies_the_validation_threshold(rows, results):
    row = rows["failing"]
    metrics = row["thresholds"]["eer"]
    assert (metrics["threshold"], metrics["fnmr"], metrics["false_matches"]) == (5, 4 / 36, 4 * 36)
    assert (row["fta"], row["fte"], row["failures_to_enroll"]) == (1 / 40, 1 / 38, 1)
    assert row["pair_thresholds"] == row["thresholds"] and "thresholds" not in rows["imported"]
    dataset = dict.fromkeys(("name", "digest", "protocol"))
    test, validation = (summarize_results(dataset, results, [], role) for role in ("test", "val"))
    assert test["failing"]["raw"]["hter"] == round(metrics["hter"], 6) and validation["failing"]["raw"]["hter"] == 0
    assert "hter" not in test["imported"]["raw"] and "imported" not in validation


def test_compute_detailed_metrics_breaks_down_errors_by_label(rows):
    row = rows["failing"]
    by_side, by_sex = row["breakdowns"].values()
    assert {value: (metrics["people"], metrics["probes"], metrics["errors"]) for value, metrics in by_sex.items()} == {
        "": (1, 0, 0),
        "f": (10, 20, 4),
        "m": (9, 18, 2),
    }
    for key in ("probes", "errors", "genuine", "impostor"):
        assert by_side["L"][key] + by_side["R"][key] == row[key]
    assert (by_side["L"]["at_threshold"]["fnmr"], by_side["R"]["at_threshold"]["fnmr"]) == (4 / 19, 0)
    assert by_side["L"]["at_threshold"]["fnmr_interval"] == pytest.approx(binomtest(4, 19).proportion_ci(), abs=0.02)
    assert by_side["L"]["rank1_interval"] == pytest.approx(binomtest(15, 19).proportion_ci(), abs=0.02)


def test_tables_show_the_rows(rows):
    rows = list(rows.values())
    eer_table, fmr_table = build_threshold_tables(rows)
    assert (eer_table.name, fmr_table.name) == ("threshold-eer", "threshold-1e-2")
    assert eer_table.rows[2] == ["failing", "raw", "hands", "5", "10.235", "11.11", "10.673", "2.50", "2.63"]
    comparison_table = build_comparison_table(rows)
    assert [cells[0] for cells in comparison_table.rows] == ["overlapping", "failing"]
    assert "`imported` on `raw`" in comparison_table.note and "FMR of 1e-2" in comparison_table.note
    _, sex_table = build_breakdown_tables(rows)
    assert [cells[2:6] for cells in sex_table.rows[-3:-1]] == [
        ["unknown", "1", "0/0", "n/a"],
        ["f", "10", "4/20", "80.00"],
    ]
    assert all(len(cells) == len(table.header) for table in (comparison_table, sex_table) for cells in table.rows)


def test_build_breakdown_tables_gives_any_column_a_distinct_file_name(rows):
    subsets = rows["failing"]["breakdowns"]["side"]
    row = rows["failing"] | {"breakdowns": dict.fromkeys(["age group", "../age/group", "性别", "年龄"], subsets)}
    assert [table.name for table in build_breakdown_tables([row])] == ["by-age-group", "by-age-group-2", "by-3", "by-4"]


def test_tables_are_empty_for_rows_of_an_earlier_version():
    rows = [{"method": "ridge", "variant": "raw", "rank1": 1, "eer": 0, "fnmr": {}}]
    assert build_threshold_tables(rows) == build_breakdown_tables(rows) == build_comparison_table(rows).rows == []
