import pandas as pd
import pytest

from veinid.config.report import ReportParams
from veinid.core.errors import UserError
from veinid.report.dataset_description import describe_session_overlap, describe_source
from veinid.report.selection import customize_tables
from veinid.report.table import Table

TABLE = Table(
    "Leaderboard",
    ["Method", "Input", "Rank-1 %", "p"],
    [["ridge", "raw", "99", "1"], ["alexnet†", "orig", "98", "2"], ["alexnet†", "coded", "97", "3"]],
    "The max is `ridge`.",
    labels=2,
    name="leaderboard",
    column_notes={"p": "p is a p-value."},
)


def customize(diverged_names=(), **params):
    return customize_tables([TABLE], ReportParams.model_validate(params), diverged_names)["leaderboard"]


def test_customize_tables_selects_rows_and_columns_in_the_given_order():
    selection = {
        "rows": ["alexnet-coded", "ridge", "alexnet"],
        "columns": ["p", "Input", "Rank-1 %"],
        "caption": "Ours",
    }
    table = customize(tables={"leaderboard": selection})
    assert (table.title, table.header, table.labels) == ("Ours", ["Method", "Input", "p", "Rank-1 %"], 2)
    assert [row[1:3] for row in table.rows] == [["coded", "3"], ["raw", "1"], ["orig", "2"]]


def test_customize_tables_drops_the_notes_of_dropped_columns_and_rows():
    assert customize().full_note == "The max is ridge. p is a p-value. † No pretrained weights."
    table = customize(tables={"leaderboard": {"rows": ["ridge"], "columns": ["Rank-1 %"]}})
    assert (table.rows, table.labels, table.full_note) == ([["ridge", "99"]], 1, "The max is ridge.")


def test_customize_tables_renames_labels_and_headers_but_no_values_or_prose():
    table = customize(names={"alexnet": "AlexNet", "ridge": "Ours", "orig": "Crop", "p": "P", "98": "x", "max": "x"})
    assert (table.header[-1], table.rows[1]) == ("P", ["AlexNet†", "Crop", "98", "2"])
    assert table.full_note.startswith("The max is Ours.")


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"tables": {"board": {}}}, "report.tables has board, which is none of leaderboard"),
        ({"tables": {"leaderboard": {"rows": ["vgg16"]}}}, "leaderboard.rows has vgg16, which is none of ridge, alex"),
        ({"tables": {"leaderboard": {"columns": ["EER"]}}}, "leaderboard.columns has EER, which is none of Method, "),
        ({"names": {"p": "Input"}}, "two columns of the table leaderboard the name Input"),
    ],
)
def test_customize_tables_rejects_invalid_params(params, message):
    with pytest.raises(UserError, match=message):
        customize(**params)


def test_customize_tables_accepts_a_selected_run_that_diverged():
    assert len(customize(["vgg16"], tables={"leaderboard": {"rows": ["vgg16", "ridge"]}}).rows) == 1


def test_describe_source_uses_the_display_name_of_the_dataset():
    source = describe_source({"name": "folder", "protocol": "unseen"}, ReportParams(names={"folder": "NCUT Part A"}))
    assert source == "NCUT Part A. Protocol: unseen subjects"


@pytest.mark.parametrize(
    ("protocol", "sessions", "expected_parts"),
    [
        ("random", [1, 1, 1, 2], ["This random split overestimates accuracy: 2 of the 4 ", "Set split.protocol"]),
        ("random", [1, 1, 1, 1], ["4 of the 4 ", "No hand has a second session"]),
        ("given", [1, 2, 2, 3], ["This split overestimates accuracy: 2 of the 4 ", "Only probes from a later"]),
        ("sessions", [1, 1, 2, 2], []),
    ],
)
def test_describe_session_overlap_counts_probes_from_an_enrolled_session(protocol, sessions, expected_parts):
    roles = ["train", "val", "test", "test"]
    samples = pd.DataFrame({"hand": list("aaaabbbb"), "session": sessions * 2, "role": roles * 2, "acquired": True})
    warning = describe_session_overlap(samples, protocol)
    assert bool(warning) == bool(expected_parts) and all(part in warning for part in expected_parts)
