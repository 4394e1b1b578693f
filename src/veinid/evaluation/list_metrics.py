"""The metrics that a list of pairs supports, under the keys of reports/details.json."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from veinid.core.errors import UserError
from veinid.evaluation.metrics import compute_hand_metrics, compute_verification_metrics
from veinid.evaluation.score_files import read_labeled_scores
from veinid.evaluation.score_lists import ScoreList
from veinid.evaluation.scores import ScoreTable
from veinid.evaluation.statistics import EvaluationParams
from veinid.evaluation.thresholds import SortedScores, compute_threshold_metrics

PAIR_PREFIX = "pair_"


def evaluate_score_file(
    path: Path, validation_path: Path | None, distances: bool, params: EvaluationParams
) -> dict[str, Any]:
    """Return the metrics over the file's rows as `pair_*`, and those over hands too if the file supports ranks."""
    remedy = "omit --distances" if distances else "pass --distances"
    validation = _sort_scores(*_read_with_hand_table(validation_path, distances, remedy)) if validation_path else {}
    score_list, hand_table = _read_with_hand_table(path, distances, remedy)
    metrics = _evaluate_score_list(score_list, hand_table, params)
    if validation:
        test = _sort_scores(score_list, hand_table)
        if _have_equal_scores(validation[PAIR_PREFIX], test[PAIR_PREFIX]):
            raise UserError(f"--validation {validation_path} has the same scores as {path}: give separate pairs")
        for prefix in (prefix for prefix in test if prefix in validation):
            metrics[f"{prefix}thresholds"] = _apply_thresholds(validation[prefix], test[prefix], params.fmr, distances)
    return metrics | {"distances": distances}


def _read_with_hand_table(path: Path, distances: bool, remedy: str) -> tuple[ScoreList, ScoreTable | None]:
    score_list = read_labeled_scores(path, distances, remedy)
    return score_list, score_list.reduce_by_hand()


def _evaluate_score_list(
    score_list: ScoreList, hand_table: ScoreTable | None, params: EvaluationParams
) -> dict[str, Any]:
    metrics = compute_hand_metrics(hand_table, params) if hand_table else _count_failures(score_list)
    person_indices = pd.factorize(score_list.probes.person, sort=True)[0].astype(np.int32)[score_list.probe_indices]
    pair_metrics = compute_verification_metrics(
        score_list.scores, score_list.mated_mask, person_indices, score_list.reference_indices, params
    )
    metrics |= {PAIR_PREFIX + name: value for name, value in pair_metrics.items()}
    return metrics | {"same_key_pairs": score_list.count_same_key_pairs()}


def _count_failures(score_list: ScoreList) -> dict[str, Any]:
    is_failure_to_acquire = score_list.find_failures_to_acquire()
    is_failure_to_enroll = score_list.find_failures_to_enroll()
    return {
        "failures_to_acquire": int(is_failure_to_acquire.sum()),
        "fta": float(is_failure_to_acquire.mean()),
        "failures_to_enroll": int(is_failure_to_enroll.sum()),
        "fte": float(is_failure_to_enroll.mean()),
    }


def _sort_scores(score_list: ScoreList, hand_table: ScoreTable | None) -> dict[str, SortedScores]:
    """Return the scores over hands, if there are any, and those over pairs, by the prefix of their metrics' keys."""
    scores_by_prefix = {"": hand_table, PAIR_PREFIX: score_list}
    return {
        prefix: SortedScores.from_scores(scores.scores, scores.mated_mask)
        for prefix, scores in scores_by_prefix.items()
        if scores
    }


def _have_equal_scores(first: SortedScores, second: SortedScores) -> bool:
    return np.array_equal(first.mated, second.mated) and np.array_equal(first.non_mated, second.non_mated)


def _apply_thresholds(
    validation: SortedScores, test: SortedScores, fmrs: Sequence[float], distances: bool
) -> dict[str, dict[str, Any] | None]:
    """Return `compute_threshold_metrics`, with each threshold in the file's own polarity."""
    return {
        criterion: row and row | {"threshold": -row["threshold"] if distances else row["threshold"]}
        for criterion, row in compute_threshold_metrics(validation, test, fmrs).items()
    }
