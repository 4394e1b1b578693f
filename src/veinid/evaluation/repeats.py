"""Statistics over runs of each method with different seeds or folds: mean, standard deviation and a paired test."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from veinid.evaluation.metrics import compute_summary_metrics, count_hits_by_person
from veinid.evaluation.scores import ScoreTable
from veinid.evaluation.statistics import EQUALITY_TOLERANCE, compute_sign_flip_p_value


def compare_repeats(tables_by_run: dict[tuple[str, str], list[ScoreTable]]) -> list[dict[str, Any]]:
    """Return one row for each (method, variant) key, the best first.

    Each key has one table for each repeat, and each table has one reference for each hand.
    """
    rows, hit_counts = [], {}
    for (method, variant), tables in tables_by_run.items():
        metrics_by_repeat = [compute_summary_metrics(table) for table in tables]
        row: dict[str, Any] = {"method": method, "variant": variant}
        for name in ("rank1", "eer"):
            values = [metrics[name] or 0 for metrics in metrics_by_repeat]
            row[name] = {"mean": float(np.mean(values)), "sd": float(np.std(values, ddof=1)), "values": values}
        rows.append(row)
        hits_by_repeat = [pd.Series(count_hits_by_person(table)[0], table.probes.person.unique()) for table in tables]
        hit_counts[method, variant] = pd.concat(hits_by_repeat).groupby(level=0).sum()
    rows.sort(key=lambda row: (-row["rank1"]["mean"], row["eer"]["mean"]))
    best_row = rows[0]
    for row in rows:
        hit_differences = (
            hit_counts[best_row["method"], best_row["variant"]] - hit_counts[row["method"], row["variant"]]
        )
        rank1_differences = np.subtract(best_row["rank1"]["values"], row["rank1"]["values"])
        # A difference is significant only if it is so both over people and over repeats.
        row["p_against_leader"] = max(
            compute_sign_flip_p_value(hit_differences.to_numpy(int)), _compute_t_test_p_value(rank1_differences)
        )
    return rows


def _compute_t_test_p_value(differences: np.ndarray) -> float:
    """Return the two-sided p-value of a mean of zero. Constant differences give 1 if they are zero, and else 0."""
    if np.ptp(differences) < EQUALITY_TOLERANCE:
        return float(abs(differences[0]) < EQUALITY_TOLERANCE)
    return float(stats.ttest_1samp(differences, 0).pvalue)
