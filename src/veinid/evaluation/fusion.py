"""Score-level fusion: a weighted sum of several methods' scores for each hand.

The weights come from a logistic regression that separates mated from non-mated validation scores.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from veinid.core.errors import UserError
from veinid.core.runs import read_run, write_diverged_run, write_run
from veinid.evaluation.scores import ScoreTable

MIN_STANDARD_DEVIATION = 1e-9


def run_fusion(member_directories: dict[str, Path], prior_variance: float, run_directory: Path) -> None:
    """Fit the weights, and write them and the fused scores to `run_directory`.

    `member_directories` maps each member's name to its run directory. A pair scores -inf unless all members scored it.
    """
    from sklearn.linear_model import LogisticRegression

    run_fields = {"members": list(member_directories), "preprocessing": {"variant": "fused"}}
    if diverged := [name for name, directory in member_directories.items() if "diverged" in read_run(directory)]:
        write_diverged_run(run_directory, "fusion", f"its member {diverged[0]} diverged", **run_fields)
        return
    tables_by_role = {
        role: [ScoreTable.load(directory / f"{role}.npz").reduce_by_hand() for directory in member_directories.values()]
        for role in ("val", "test")
    }
    features, is_mated = _stack_additive_scores(tables_by_role["val"]), tables_by_role["val"][0].mated_mask
    is_scored = np.isfinite(features).all(-1)
    mated_count, non_mated_count = (is_scored & is_mated).sum(), (is_scored & ~is_mated).sum()
    if not (mated_count and non_mated_count):
        raise UserError(
            f"fusions.{run_directory.name} needs mated and non-mated validation pairs that all members scored; "
            f"got {mated_count} and {non_mated_count}"
        )
    non_mated_std = features[is_scored & ~is_mated].std(0).clip(MIN_STANDARD_DEVIATION)
    regression = LogisticRegression(alpha=1 / prior_variance, class_weight="balanced", max_iter=1000)
    weights = regression.fit(features[is_scored] / non_mated_std, is_mated[is_scored]).coef_[0]
    for role, tables in tables_by_role.items():
        features = _stack_additive_scores(tables)
        is_scored = np.isfinite(features).all(-1)
        fused_scores = np.where(is_scored, np.nan_to_num(features, neginf=0) @ (weights / non_mated_std), -np.inf)
        replace(tables[0], scores=fused_scores.astype(np.float32), kind="margin").save(run_directory / f"{role}.npz")
    weight_by_member = dict(zip(member_directories, weights.round(4).tolist(), strict=True))
    write_run(run_directory, "fusion", weights=weight_by_member, **run_fields)


def _stack_additive_scores(tables: list[ScoreTable]) -> np.ndarray:
    """Return the additive scores as (probes, hands, methods) float64."""
    return np.stack([table.to_additive_scores() for table in tables], -1)
