"""The metrics of subsets of the probes: by side, by capture session, and by each further column of a manifest.

The probes of a subset are compared with all references, so every subset faces the same gallery.
"""

from typing import Any

import numpy as np
import pandas as pd

from veinid.datasets.directory.listing import make_natural_sort_key
from veinid.datasets.directory.people import SIDE_PREFIX_PATTERN, SIDE_SUFFIX_PATTERN
from veinid.datasets.samples import get_attributes
from veinid.evaluation.metrics import (
    compute_rank1_metrics,
    compute_verification_metrics,
    find_failures_to_acquire,
    get_score_arrays,
)
from veinid.evaluation.scores import ScoreTable
from veinid.evaluation.statistics import EvaluationParams, bootstrap_error_interval
from veinid.evaluation.thresholds import SortedScores

VERIFICATION_KEYS = ("eer", "eer_interval", "eer_extrapolated_interval", "genuine", "impostor")


def parse_side(hand: str) -> str:
    """Return "L" or "R" for a hand label such as `001L` or `right_ana`, and "" if the label names no side."""
    if suffix_match := SIDE_SUFFIX_PATTERN.fullmatch(hand):
        return hand[suffix_match.end("person") :].lstrip("/ _.-")[0].upper()
    if prefix_match := SIDE_PREFIX_PATTERN.fullmatch(hand):
        return hand[prefix_match.end("parent")].upper()
    return ""


def select_breakdown_labels(samples: pd.DataFrame, params: EvaluationParams) -> tuple[pd.DataFrame, dict[str, int]]:
    """Return the test probes' labels as strings, indexed by sample, in the columns that have several values.

    Also return the value count of each column that is omitted for having more than `params.max_breakdown_values`.
    """
    probes = samples[samples.role == "test"].set_index("sample")
    columns = {"side": probes.hand.map(parse_side), "session": probes.session.astype(str)}
    labels = pd.DataFrame(columns | dict(get_attributes(probes).items()))
    value_counts = labels.nunique()
    has_too_many_values = value_counts > params.max_breakdown_values
    return labels.loc[:, (value_counts > 1) & ~has_too_many_values], value_counts[has_too_many_values].to_dict()


def compute_breakdowns(
    hand_table: ScoreTable, labels: pd.DataFrame, threshold: float | None, params: EvaluationParams
) -> dict[str, dict[str, dict[str, Any]]]:
    """Return the metrics over hands by column of `labels` and by value.

    `threshold` is the method's own, fixed on all validation scores. Each subset has its error rates at that threshold.
    """
    return {
        str(column): {
            value: _evaluate_subset(hand_table.select_probes(values.to_numpy() == value), threshold, params)
            for value in sorted(set(values), key=make_natural_sort_key)
        }
        for column, values in labels.loc[hand_table.probes["sample"]].items()
    }


def _evaluate_subset(hand_table: ScoreTable, threshold: float | None, params: EvaluationParams) -> dict[str, Any]:
    verification_metrics = compute_verification_metrics(*get_score_arrays(hand_table), params)
    has_error_rates = verification_metrics["eer"] is not None
    return {
        "people": hand_table.probes.person.nunique(),
        **compute_rank1_metrics(hand_table, params),
        "fta": float(find_failures_to_acquire(hand_table).mean()),
        **{key: verification_metrics[key] for key in VERIFICATION_KEYS},
        "at_threshold": _evaluate_threshold(hand_table, threshold, params)
        if threshold is not None and has_error_rates
        else None,
    }


def _evaluate_threshold(hand_table: ScoreTable, threshold: float, params: EvaluationParams) -> dict[str, Any]:
    """Return the error rates and counts at `threshold`, and the FNMR's confidence interval."""
    is_mated_pair = hand_table.mated_mask & np.isfinite(hand_table.scores)
    mated_person_indices = pd.factorize(hand_table.probes.person)[0][is_mated_pair.nonzero()[0]]
    is_rejected = hand_table.scores[is_mated_pair].astype(float) < threshold
    error_counts, trial_counts = np.bincount(mated_person_indices, is_rejected), np.bincount(mated_person_indices)
    metrics = SortedScores.from_scores(hand_table.scores, hand_table.mated_mask).compute_metrics(threshold)
    return metrics | {"fnmr_interval": bootstrap_error_interval(error_counts, trial_counts, params)}
