"""`veinid evaluate` on complete tables, other lists of pairs, distances and validation scores."""

import json
import tracemalloc
from itertools import combinations, permutations

import numpy as np
import pytest
from helpers import make_score_table, make_settings
from sklearn.metrics import roc_curve
from typer.testing import CliRunner

from veinid.cli.app import app
from veinid.core.errors import UserError
from veinid.evaluation.export import export_scores
from veinid.evaluation.metrics import evaluate_scores

HANDS = np.arange(25) // 3  # the last hand has one image
MATED_MASK = HANDS[:, None] == HANDS
SCORES = np.random.default_rng(0).normal(2.0 * MATED_MASK)
ALL_PAIRS = list(permutations(range(len(HANDS)), 2))


def run_evaluate(*arguments):
    return CliRunner().invoke(app, ["evaluate", *map(str, arguments)], catch_exceptions=False).stdout


def get_metrics(*arguments):
    return json.loads(run_evaluate(*arguments, "--json"))


def write_pairs(path, pairs=ALL_PAIRS, scores=SCORES, reference_keys=True):
    """Write (probe, reference) image numbers as a 5-column file, or as a 4-column one without `reference_keys`."""
    lines = [f"{HANDS[j]} {f'i{j} ' * reference_keys}{HANDS[i]} i{i} {scores[i, j]}\n" for i, j in pairs]
    path.write_text("".join(lines))
    return path


def compute_sklearn_eer(pairs):
    cells = tuple(np.transpose(pairs))
    fmr, true_match_rate, _ = roc_curve(MATED_MASK[cells], SCORES[cells], drop_intermediate=False)
    return np.interp(0, fmr + true_match_rate - 1, fmr)


def test_evaluate_command_prints_the_metrics_of_the_exported_table(tmp_path):
    scores = np.random.default_rng(0).integers(99, size=(5, 4))
    table = make_score_table([*scores, [-np.inf] * 4], "aabbxa", "abab")
    export_scores(table, tmp_path / "scores.csv")
    expected = evaluate_scores(table, make_settings().evaluation) | {"distances": False, "same_key_pairs": 0}
    assert get_metrics(tmp_path / "scores.csv") == expected


@pytest.mark.parametrize("reference_keys", [True, False])
def test_evaluate_command_ranks_all_against_all_without_self_pairs(tmp_path, reference_keys):
    metrics = get_metrics(write_pairs(tmp_path / "scores", reference_keys=reference_keys))
    nearest_images = np.where(np.eye(len(HANDS)), -np.inf, SCORES).argmax(1)
    assert metrics["rank1"] == (HANDS[nearest_images] == HANDS)[:-1].mean() < 1
    assert (metrics["probes"], metrics["strangers"], metrics["pair_genuine"]) == (24, 1, 48)
    assert metrics["pair_eer"] == pytest.approx(compute_sklearn_eer(ALL_PAIRS))


@pytest.mark.parametrize(
    "pairs",
    [
        list(combinations(range(len(HANDS)), 2)),
        [(i, j) for i, j in ALL_PAIRS if MATED_MASK[i, j] or j % 3 == 0],
        ALL_PAIRS[:-1],
    ],
    ids=["each pair in one order", "more mated than non-mated references", "one pair is missing"],
)
def test_evaluate_command_gives_only_pair_metrics_for_chosen_pairs(tmp_path, pairs):
    metrics = get_metrics(write_pairs(tmp_path / "scores", pairs))
    assert metrics["pair_eer"] == pytest.approx(compute_sklearn_eer(pairs))
    assert not {"rank1", "eer", "open_set_rate"} & metrics.keys()
    assert "There are no ranks" in " ".join(run_evaluate(tmp_path / "scores").split())


def test_evaluate_command_counts_failures_in_chosen_pairs(tmp_path):
    (tmp_path / "scores").write_text("a a p 2\nb a p 1\nc b q nan\nb b r 3\nc d s 0\nd a p nan\n")
    metrics = get_metrics(tmp_path / "scores")
    assert (metrics["fta"], metrics["fte"], metrics["pair_genuine"], metrics["pair_impostor"]) == (0.25, 0.25, 2, 2)


def test_evaluate_command_reports_pairs_with_the_same_key(tmp_path):
    assert get_metrics(write_pairs(tmp_path / "scores", [*ALL_PAIRS, (0, 0), (1, 1)]))["same_key_pairs"] == 2


def test_evaluate_command_allocates_no_matrix_for_a_sparse_list(tmp_path):
    (tmp_path / "scores").write_text("".join(f"{i % 90 + i % 2} r{i} {i % 90} p{i} {-(i % 2)}\n" for i in range(6000)))
    get_metrics(tmp_path / "scores")  # the imports
    tracemalloc.start()
    metrics = get_metrics(tmp_path / "scores")
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert metrics["pair_eer"] == 0 and peak_bytes < 6000**2


def test_evaluate_command_requires_the_stated_polarity(tmp_path):
    similarities, distances = write_pairs(tmp_path / "a"), write_pairs(tmp_path / "b", scores=-SCORES)
    assert get_metrics(distances, "--distances") == get_metrics(similarities) | {"distances": True}
    for arguments in ([distances], [similarities, "--validation", distances]):
        with pytest.raises(UserError, match=r"b seems to hold distances.* pass --distances"):
            run_evaluate(*arguments)
    with pytest.raises(UserError, match=r"a seems to hold similarities.* omit --distances"):
        run_evaluate(similarities, "--distances")


def test_evaluate_command_rejects_weak_distances_and_accepts_chance_level(tmp_path):
    noise = np.random.default_rng(1).normal(size=SCORES.shape)
    with pytest.raises(UserError, match=r"EER of [67]\d"):
        run_evaluate(write_pairs(tmp_path / "weak", scores=noise - MATED_MASK))
    chance = write_pairs(tmp_path / "chance", scores=noise)
    assert get_metrics(chance)["pair_eer"] + get_metrics(chance, "--distances")["pair_eer"] == pytest.approx(1)


@pytest.mark.parametrize(("sign", "options"), [(1, []), (-1, ["--distances"])])
def test_evaluate_command_fixes_thresholds_on_validation_scores(tmp_path, sign, options):
    validation = write_pairs(tmp_path / "validation", scores=sign * (3.0 * MATED_MASK))
    arguments = write_pairs(tmp_path / "test", scores=sign * SCORES), "--validation", validation, *options
    row = get_metrics(*arguments)["pair_thresholds"]["eer"]
    fmr, fnmr = (SCORES[~MATED_MASK] >= 1.5).mean(), (SCORES[MATED_MASK & ~np.eye(len(HANDS), dtype=bool)] < 1.5).mean()
    assert (row["threshold"], row["fmr"], row["fnmr"]) == pytest.approx((sign * 1.5, fmr, fnmr))
    expected_cells = ["pairs", "EER", str(sign * 1.5), *(f"{100 * rate:.3f}" for rate in (fmr, fnmr, (fmr + fnmr) / 2))]
    assert expected_cells in [line.split() for line in run_evaluate(*arguments).splitlines()]


def test_evaluate_command_rejects_the_test_scores_as_validation_scores(tmp_path):
    with pytest.raises(UserError, match="has the same scores"):
        run_evaluate(write_pairs(tmp_path / "test"), "--validation", write_pairs(tmp_path / "copy", ALL_PAIRS[::-1]))


@pytest.mark.parametrize(("content", "missing_class"), [("a b p 1\n", "mated"), ("a a p 1\n", "non-mated")])
def test_evaluate_command_requires_both_classes(tmp_path, content, missing_class):
    (tmp_path / "scores").write_text(content)
    with pytest.raises(UserError, match=f"has no {missing_class} pair"):
        run_evaluate(tmp_path / "scores")
