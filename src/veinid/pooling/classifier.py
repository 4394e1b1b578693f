"""The classifier on the principal components: an SVM for the training hands, or cosine similarity for unseen hands."""

from dataclasses import dataclass
from math import sqrt
from typing import Any

import numpy as np
import pandas as pd

from veinid.core.vectors import normalize_l2
from veinid.datasets.trials import Trial
from veinid.evaluation.identification import compute_cmc
from veinid.evaluation.scores import ScoreKind, ScoreTable, as_references
from veinid.pooling.feature_maps import FittedState
from veinid.pooling.params import SvmParams
from veinid.pooling.pca import project_pca, truncate_pca
from veinid.pooling.svm import compute_decision_values, fit_svm


@dataclass(frozen=True)
class TrialFeatures:
    """A trial with its PCA, and the (samples, basis) inner products of every sample with the basis of that PCA."""

    trial: Trial
    gram: np.ndarray
    pca: FittedState
    is_closed_set: bool

    def fit_classifier(self, component_count: int, params: SvmParams) -> FittedState:
        """Return the state for `compute_scores`, fitted to the first `component_count` components of the references."""
        pca = truncate_pca(self.pca, component_count)
        features = project_pca(self.gram[self.trial.enrolled.index], pca)
        if self.is_closed_set:
            return pca | fit_svm(features, np.array(self.trial.enrolled.hand, str), params)
        return pca | {"enrolled": normalize_l2(features)}

    def score_probes(self, state: FittedState) -> ScoreTable:
        scores = compute_scores(self.gram[self.trial.probes.index], state)
        kind: ScoreKind = "margin" if self.is_closed_set else "similarity"
        return ScoreTable.from_scores(scores, self.trial.probes, self.list_references(), kind)

    def list_references(self) -> pd.DataFrame:
        """Return one row for each column of `compute_scores`: a hand for the SVM, and else an enrolled image."""
        enrolled = self.trial.enrolled
        return as_references(np.unique(np.array(enrolled.hand, str))) if self.is_closed_set else enrolled


def compute_scores(gram: np.ndarray, state: FittedState) -> np.ndarray:
    """Return (n, references) scores, from the (n, basis) inner products of the probes with the basis images."""
    features = project_pca(gram, state)
    if "enrolled" in state:
        return normalize_l2(features) @ state["enrolled"].T
    return compute_decision_values(features, state)


def evaluate_component_counts(validation: TrialFeatures, params: SvmParams) -> list[dict[str, Any]]:
    """Return the validation rank-1 for each of `params.candidates`, capped at the size of the PCA."""
    max_count = validation.pca["projection"].shape[1]
    rows = []
    for component_count in sorted({min(count, max_count) for count in params.candidates}):
        table = validation.score_probes(validation.fit_classifier(component_count, params))
        rows.append({"components": component_count, "rank1": float(compute_cmc(table.reduce_by_hand())[0])})
    return rows


def select_component_count(rows: list[dict[str, Any]], probe_count: int) -> int:
    """Return the largest count whose rank-1 on `probe_count` validation probes is within a standard error of the best.

    Probes from the training session saturate with few components, and a later session needs more. Validation rank-1
    does fall once the added components are mostly noise.
    """
    best_rank1 = max(row["rank1"] for row in rows)
    standard_error = sqrt(best_rank1 * (1 - best_rank1) / probe_count)
    return max(row["components"] for row in rows if row["rank1"] >= best_rank1 - standard_error)
