"""The mated scores among each hand's images, and the near duplicates that they reveal."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from veinid.matching.ridge.compare import Probe, ReferenceSet
from veinid.matching.ridge.field import as_complex
from veinid.matching.ridge.params import RidgeParams
from veinid.matching.ridge.significance import MAX_CORRELATION, compute_significance
from veinid.matching.ridge.template import unpack_templates

# Two captures differ by sensor noise even if the hand does not move. A pair is a near duplicate if its distance,
# 1 - correlation, is under either limit.
DUPLICATE_DISTANCE = 0.012
DUPLICATE_RELATIVE_DISTANCE = 0.2  # relative to the dataset's median nearest-neighbor distance


@dataclass(frozen=True)
class Finding:
    """One entry of reports/audit.json. `images` has the names of the affected samples."""

    kind: str
    images: list[str]
    detail: str


@dataclass(frozen=True)
class MatedScores:
    """One hand's images, with the columns `sample`, `hand` and `template`, and their symmetric (n, n) scores."""

    images: pd.DataFrame
    scores: np.ndarray

    @classmethod
    def from_images(cls, images: pd.DataFrame, params: RidgeParams) -> Self:
        image_count = len(images)
        references, scores = ReferenceSet(list(images.template)), np.zeros((image_count, image_count))
        for index, template in enumerate(references.templates[:-1]):
            later_indices = np.arange(index + 1, image_count)
            scores[index, later_indices] = Probe(template, params).compute_scores(references, later_indices)
        # The score of an image against itself needs no alignment.
        for index, planes in enumerate(unpack_templates(list(images.template))):
            field, skin_weights = as_complex(planes), planes[..., 2]
            scores[index, index] = compute_significance(field, skin_weights, field[None], skin_weights[None])[0]
        return cls(images, np.maximum(scores, scores.T))

    def compute_distances(self) -> np.ndarray:
        """Return the (n, n) distances, 1 - correlation, with 1 on the diagonal.

        A pair's correlation is derived from its score relative to the geometric mean of the two self-scores.
        """
        self_scores = np.sqrt(np.outer(self.scores.diagonal(), self.scores.diagonal()))
        correlations = np.tanh(np.arctanh(MAX_CORRELATION) * self.scores / self_scores)
        return np.maximum(1 - correlations, np.eye(len(self_scores)))


def find_near_duplicates(scores_by_hand: list[MatedScores]) -> Iterator[Finding]:
    distances_by_hand = [
        (mated_scores.images["sample"], mated_scores.compute_distances())
        for mated_scores in scores_by_hand
        if len(mated_scores.images) > 1
    ]
    nearest_distances = [distance for _, distances in distances_by_hand for distance in distances.min(1)]
    median_distance = np.median(nearest_distances or 0)
    threshold = max(DUPLICATE_DISTANCE, DUPLICATE_RELATIVE_DISTANCE * median_distance)
    for samples, distances in distances_by_hand:
        for pair in np.argwhere(np.triu(distances < threshold)):
            yield Finding("near duplicate", list(samples.iloc[pair]), "as similar as two copies of one capture")
