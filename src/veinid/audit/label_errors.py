"""Labels that the ridge matcher contradicts.

Each hand's images are first clustered by their mated scores. Only the medoid of each cluster is then searched against
the other hands, so the cost grows with the number of hands and not with the number of image pairs.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from veinid.audit.mated_scores import Finding, MatedScores
from veinid.core.progress import map_parallel
from veinid.matching.ridge.calibration import DEFAULT_CALIBRATION
from veinid.matching.ridge.compare import Probe, ReferenceSet
from veinid.matching.ridge.params import RidgeParams
from veinid.matching.ridge.rates import DEFAULT_FMR

CLUSTER_THRESHOLD = DEFAULT_CALIBRATION.compute_threshold(1e-3)
EXPECTED_FALSE_MATCHES = 0.05  # in a whole audit
# For each cluster. A candidate that passes the audit's strict threshold ranks among the first.
MAX_ALIGNED_CANDIDATES = 24


def find_label_errors(scores_by_hand: list[MatedScores], params: RidgeParams) -> Iterator[Finding]:
    """Yield each cluster that matches another hand, and then each that matches neither another hand nor its label."""
    clusters, cluster_fractions = [], []
    for mated_scores in scores_by_hand:
        for cluster in _cluster_images(mated_scores):
            clusters.append(cluster)
            cluster_fractions.append(len(cluster) / len(mated_scores.images))
    labels = np.array([cluster.hand.iloc[0] for cluster in clusters])
    medoids = ReferenceSet([cluster.template.iloc[0] for cluster in clusters])

    def search_other_hands(medoid: np.ndarray, label: str) -> tuple[np.ndarray, np.ndarray]:
        return Probe(medoid, params).search(medoids, np.flatnonzero(labels != label), MAX_ALIGNED_CANDIDATES)

    fmr = min(DEFAULT_FMR, EXPECTED_FALSE_MATCHES / max(len(clusters), 1) ** 2)
    threshold = DEFAULT_CALIBRATION.compute_threshold(fmr)
    candidate_lists = map_parallel(search_other_hands, medoids.templates, labels, description="non-mated comparisons")
    score_by_matching_pair = {
        (min(probe_index, candidate_index), max(probe_index, candidate_index)): score
        for probe_index, (candidate_indices, scores) in enumerate(candidate_lists)
        for candidate_index, score in zip(candidate_indices, scores, strict=True)
        if score >= threshold
    }
    for pair, score in score_by_matching_pair.items():
        # The cluster with the smaller fraction of its hand's images is more likely to be mislabeled.
        mislabeled_index, matching_index = sorted(pair, key=lambda index: cluster_fractions[index])
        detail = f"labeled {labels[mislabeled_index]}, but matches {labels[matching_index]} (score {score:.0f})"
        yield Finding("label", sorted(clusters[mislabeled_index]["sample"]), detail)
    matched_indices = {index for pair in score_by_matching_pair for index in pair}
    for index in range(1, len(clusters)):
        is_secondary_cluster = labels[index] == labels[index - 1]  # each hand's largest cluster comes first
        if is_secondary_cluster and index not in matched_indices:
            detail = f"does not match the other images of {labels[index]}"
            yield Finding("label", sorted(clusters[index]["sample"]), detail)


def _cluster_images(mated_scores: MatedScores) -> list[pd.DataFrame]:
    """Split a hand's images into the connected components of their matches, the largest first.

    The first row of each cluster is its medoid: the image with the highest total score against the hand's others.
    """
    scores = mated_scores.scores
    _, cluster_ids = connected_components(scores >= CLUSTER_THRESHOLD, directed=False)
    order = np.argsort(scores.diagonal() - scores.sum(1), kind="stable")
    clusters = [cluster for _, cluster in mated_scores.images.iloc[order].groupby(cluster_ids[order])]
    return sorted(clusters, key=len, reverse=True)
