"""Storage, export and import of score tables."""

import gzip

import numpy as np
import pandas as pd
import pytest
from helpers import make_score_table

from veinid.core.errors import UserError
from veinid.datasets.trials import Trial
from veinid.evaluation import score_rows
from veinid.evaluation.export import export_scores
from veinid.evaluation.score_files import read_scores, read_trial_scores
from veinid.evaluation.scores import ScoreTable

HEADER = "bio_ref_subject_id,probe_subject_id,probe_key,score\n"
FIVE_COLUMNS = ["bio_ref_subject_id", "bio_ref_key", "probe_subject_id", "probe_key", "score"]
FOUR_COLUMNS = [name for name in FIVE_COLUMNS if name != "bio_ref_key"]


@pytest.fixture
def table():
    """Return a table with two references for each hand, a non-mated probe and a failure to acquire."""
    return make_score_table([*np.random.default_rng(0).normal(size=(5, 4)), [-np.inf] * 4], "aabbxa", "abab")


@pytest.fixture
def score_file(table, tmp_path):
    export_scores(table, tmp_path / "scores.csv")
    return tmp_path / "scores.csv"


def test_score_table_rejects_nan_scores():
    with pytest.raises(UserError, match="not numbers"):
        make_score_table([[1, np.nan]], "a", "ab")


def test_export_scores_writes_every_pair_of_a_reloaded_table(tmp_path):
    table = make_score_table([[3, 1, 0], [-np.inf] * 3], ["007", "手"], ["007", "7", "手"])
    table.save(tmp_path / "scores.npz")
    export_scores(ScoreTable.load(tmp_path / "scores.npz"), tmp_path / "scores.csv")
    rows = pd.read_csv(tmp_path / "scores.csv", dtype=str, keep_default_na=False)
    assert list(rows)[:5] == ["bio_ref_subject_id", "probe_subject_id", "probe_key", "probe_template_id", "score"]
    assert list(rows.probe_key + rows.bio_ref_key) == ["p0r0", "p0r1", "p0r2", "p1r0", "p1r1", "p1r2"]
    assert list(rows.score[rows.bio_ref_subject_id == rows.probe_subject_id]) == ["3.0", "nan"]


@pytest.mark.parametrize(
    "hands", [["007", "7"], ["NA", "ana"], ["1", "ana"], ["1e3", "1000"], ["True", "true"], ["1", "2"]]
)
def test_export_scores_keeps_hands_distinct_under_dtype_inference(tmp_path, hands):
    export_scores(make_score_table(np.eye(2), hands, hands), tmp_path / "scores.csv")
    for chunk in pd.read_csv(tmp_path / "scores.csv", chunksize=2):
        assert list(chunk.bio_ref_subject_id == chunk.probe_subject_id) == list(chunk.score == 1)
    assert list(read_scores(tmp_path / "scores.csv").probes.hand) == hands


def format_columns(rows, columns, separator=" "):
    return rows[columns].to_csv(sep=separator, header=False, index=False, na_rep="nan")


def list_pairs(score_list):
    probes = score_list.probes.iloc[score_list.probe_indices]
    reference_hands = score_list.references.hand.iloc[score_list.reference_indices]
    return list(zip(probes["sample"], probes.hand, reference_hands, score_list.scores, strict=True))


FORMATTERS = {
    "csv": lambda rows: rows.to_csv(index=False),
    "spreadsheet": lambda rows: "\ufeffsep=;\r\n\r\n" + rows.to_csv(sep=";", decimal=",", index=False) + ";;;;;;\r\n",
    "spaced csv": lambda rows: rows.to_csv(index=False, quoting=1).replace(",", ", ").replace('"nan"', "nan"),
    "csv without reference keys": lambda rows: rows.iloc[:, :5].to_csv(index=False),
    "csv of bob with metadata": lambda rows: (
        rows.drop(columns="probe_key")
        .rename(columns={"bio_ref_key": "bio_ref_template_id"})
        .assign(probe_annotations="{'x': 1,\n\"y\":\n2}", probe_attack_type=None)
        .to_csv(index=False)
    ),
    "4 columns": lambda rows: format_columns(rows, FOUR_COLUMNS),
    "5 columns": lambda rows: format_columns(rows, FIVE_COLUMNS),
    "5 columns with tabs": lambda rows: format_columns(rows, FIVE_COLUMNS, "\t"),
    "4 columns, aligned": lambda rows: format_columns(rows, FOUR_COLUMNS).replace(" ", "   ").replace("\n", " \n "),
    "4 columns with comments": lambda rows: "#my tool\n" + format_columns(rows, FOUR_COLUMNS) + "\n# a b 1\n",
}


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("file_format", FORMATTERS)
def test_read_scores_gives_the_same_pairs_in_every_format(table, score_file, monkeypatch, file_format, compress):
    monkeypatch.setattr(score_rows, "MAX_HEADER_SEARCH_LINES", 4)
    monkeypatch.setattr(score_rows, "BLOCK_SIZE", 250)
    score_file.write_bytes(compress(FORMATTERS[file_format](pd.read_csv(score_file, dtype={"score": float})).encode()))
    pairs = list_pairs(read_scores(score_file))
    expected_labels = [(f"p{i}", hand, other) for i, hand in enumerate("aabbxa") for other in "abab"]
    assert [pair[:3] for pair in pairs] == expected_labels
    assert np.array_equal(np.float32([pair[3] for pair in pairs]), table.scores.ravel())


def test_read_scores_keeps_numeric_ids_and_keys_of_different_hands_distinct(score_file):
    score_file.write_text("007 1 007 1 0.9\n7 1 007 1 0.1\n007 1 7 1 0.2\n7 1 7 1 0.8\n")
    score_list = read_scores(score_file)
    assert list(score_list.mated_mask) == [True, False, False, True]
    assert list(score_list.probes.hand) == list(score_list.references.hand) == ["007", "7"]


def test_read_scores_merges_unicode_forms_of_a_label(score_file):
    score_file.write_text(f"{HEADER}é,e\u0301,p,1\nb,é ,p,0\n", "utf-8")
    assert list_pairs(read_scores(score_file)) == [("p", "é", "é", 1), ("p", "é", "b", 0)]


def test_read_scores_negates_distances_and_reads_inf_as_failure_to_acquire(score_file):
    score_file.write_text("a a p 0.25\nb a p inf\nc a p nan\n")
    assert list(read_scores(score_file, distances=True).scores) == [-0.25, -np.inf, -np.inf]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("", "has no scores"),
        (HEADER, "has no scores"),
        ("0.5\n0.25\n", "neither a CSV header .* nor 4 or 5 columns"),
        ("probe_subject_id,probe_key,bio_ref_subject_id\n", "lacks the columns score"),
        (HEADER.replace("\n", ",Score\n"), "more than one column named score"),
        (HEADER + "a,a,p,1\n\n" * 5 + "b,a,p,high\n", "line 12, has the score 'high'"),
        (f"{HEADER}a,a,p,0,5\n", "line 2, has more than 4 fields"),
        (f"{HEADER}a,,p,1\n", "line 2, has .* an empty label"),
        (f"{HEADER}a, ,p,1\n", "an empty label"),
        (f'{HEADER}a,a,"p,1\nb,a,p,0\n', "quotation marks"),
        (f"{HEADER}a,a,p,inf\n", "the score inf"),
        (f"probe_attack_type,{HEADER},a,a,p,1\nprint,a,a,q,1\n", "line 3, is a presentation attack"),
        ("# note\n" + "a a p 1\n" * 9 + "a a p\n", "line 11, has fewer than 4 fields"),
        ("a a p 1\na m a p 1\n", "line 2, has more than 4 fields"),
        ("a a p 1\n#1 a p 0.5\n", "line 2: .* may be a comment or a row"),
        ("a r a p 1\na r a p 1\n", "listed twice: p × r"),
        ("é a p 1".encode("cp1252"), "not text in UTF-8"),
        ("a a p 1".encode("utf-16-le"), "not text in UTF-8"),
        (gzip.compress(b"a a p 1\n", mtime=0)[:-6], "damaged gzip file"),
    ],
)
def test_read_scores_rejects_invalid_files(tmp_path, monkeypatch, content, expected_message):
    monkeypatch.setattr(score_rows, "MAX_HEADER_SEARCH_LINES", 2)
    monkeypatch.setattr(score_rows, "BLOCK_SIZE", 30)
    (tmp_path / "scores").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(UserError, match=expected_message):
        read_scores(tmp_path / "scores")


@pytest.fixture
def trial(table):
    return Trial(table.references, table.probes.assign(acquired=np.arange(6) < 5))


def test_read_trial_scores_selects_the_trial_from_a_larger_list(table, trial, score_file):
    rows = pd.read_csv(score_file).dropna()  # without the probe that was not acquired
    rows = pd.concat(
        [
            rows.assign(probe_key=rows.probe_key + "x", score=9),
            rows.assign(bio_ref_key=rows.bio_ref_key + "x", score=9),
            rows,
        ]
    )
    score_file.write_text(format_columns(rows.sample(frac=1, random_state=0), FIVE_COLUMNS))
    assert np.array_equal(np.float32(read_trial_scores(trial, score_file).scores), table.scores)


@pytest.mark.parametrize("columns", [FOUR_COLUMNS, FIVE_COLUMNS])
def test_read_trial_scores_accepts_one_model_for_each_hand(table, trial, score_file, columns):
    export_scores(table.reduce_by_hand(), score_file)
    score_file.write_text(format_columns(pd.read_csv(score_file).assign(bio_ref_key="model"), columns))
    imported = read_trial_scores(trial, score_file)
    assert imported.kind == "margin" and np.array_equal(np.float32(imported.scores), table.reduce_by_hand().scores)


@pytest.mark.parametrize("distances", [False, True])
def test_read_trial_scores_requires_the_stated_polarity(tmp_path, distances):
    table = make_score_table(1 - np.eye(2) if distances else np.eye(2), "ab", "ab")
    export_scores(table, tmp_path / "scores.csv")
    trial = Trial(table.references, table.probes.assign(acquired=True))
    assert list(read_trial_scores(trial, tmp_path / "scores.csv", distances).scores.argmax(1)) == [0, 1]
    with pytest.raises(UserError, match=f"set `distances: {str(distances).lower()}`"):
        read_trial_scores(trial, tmp_path / "scores.csv", not distances)


@pytest.mark.parametrize(
    ("corrupt_rows", "expected_message"),
    [
        (lambda rows: rows[1:], "Missing: p0 × r0$"),
        (lambda rows: rows[6:], "Missing: p0 × r0, .* and 2 more"),
        (lambda rows: pd.concat([rows, rows[:1]]), "listed twice: p0 × r0"),
        (lambda rows: pd.concat([rows, rows[:1].assign(probe_subject_id="z")]), "listed twice: p0 × r0"),
        (lambda rows: rows.drop(columns="bio_ref_key"), "name them in bio_ref_key"),
        (lambda rows: rows.drop(columns="bio_ref_key").replace("p5", "other"), "only the study's probes.* other"),
    ],
)
def test_read_trial_scores_rejects_a_file_that_does_not_match_the_trial(
    trial, score_file, corrupt_rows, expected_message
):
    corrupt_rows(pd.read_csv(score_file)).to_csv(score_file, index=False)
    with pytest.raises(UserError, match=expected_message):
        read_trial_scores(trial, score_file)
