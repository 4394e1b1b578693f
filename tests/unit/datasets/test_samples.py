import csv

import numpy as np
from helpers import make_samples_table, make_score_table

from veinid.datasets.samples import read_samples, write_samples
from veinid.evaluation.export import export_scores


def test_read_samples_keeps_labels_as_strings(tmp_path):
    table = make_samples_table(1, (1,)).assign(hand=["007", "NA"], acquired=[True, False])
    write_samples(tmp_path / "s.csv", table)
    assert read_samples(tmp_path / "s.csv").to_dict("list") == table.to_dict("list")


def test_write_samples_and_export_scores_escape_formulas(tmp_path):
    names = ["=1+1", "'a", "-x", "@b"]
    table = make_score_table(np.eye(4), names, names)
    export_scores(table, tmp_path / "scores.csv")
    write_samples(tmp_path / "samples.csv", table.probes)
    for file in tmp_path.iterdir():
        rows = csv.reader(file.read_text().splitlines())
        assert not [value for row in rows for value in row if value[0] in "=-@"]
    assert list(read_samples(tmp_path / "samples.csv").hand) == names
