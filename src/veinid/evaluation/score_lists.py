"""The scores of any list of pairs. Unlike a score table, it needs memory only for the pairs that were compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from veinid.core.errors import UserError
from veinid.evaluation.scores import ScoreKind, ScoreTable, as_references
from veinid.evaluation.verification import ErrorCurve, ScoreHistograms

MAX_PLAUSIBLE_EER = 0.75  # however few the pairs are


@dataclass(frozen=True)
class ScoreList:
    """The (pairs,) float64 `scores`, and for each the index of its row in `probes` and in `references`.

    The scores and the columns of both tables are as in ScoreTable. If a reference stands for all the images of its
    hand, a probe may have several scores against it.
    """

    scores: np.ndarray
    probe_indices: np.ndarray
    reference_indices: np.ndarray
    probes: pd.DataFrame
    references: pd.DataFrame

    @classmethod
    def from_array(cls, scores: ArrayLike, probes: Sequence[Any], references: Sequence[Any], distances: bool) -> Self:
        """Build the list of the unmasked scores of a matrix or a vector, from the arguments of `api.measure`."""
        try:
            array = np.ma.asarray(scores, float)
            probe_hands, reference_hands = (
                pd.Series(np.asarray(labels, object).tolist()).map(str) for labels in (probes, references)
            )
        except (TypeError, ValueError) as error:
            raise UserError(
                f"scores must be numbers, and probes and references lists of hand labels: {error}"
            ) from error
        label_counts = len(probe_hands), len(reference_hands)
        if label_counts not in (array.shape, array.shape * 2):
            raise UserError(
                f"scores has the shape {array.shape}. It must be probes × references, {label_counts}, or a list with "
                "as many scores as there are labels in each of probes and references"
            )
        indices = np.nonzero(~np.ma.getmaskarray(array))
        probe_indices, compared_probes = pd.factorize(indices[0])
        probe_hands = probe_hands.iloc[compared_probes].reset_index(drop=True)
        return cls(
            convert_to_similarities(array.compressed(), distances, "the argument scores"),
            probe_indices,
            indices[-1],
            pd.DataFrame({"sample": probe_hands, "person": probe_hands, "hand": probe_hands}),
            as_references(reference_hands.to_numpy()),
        )

    @cached_property
    def mated_mask(self) -> np.ndarray:
        """Return the (pairs,) boolean mask of the pairs whose probe and reference are the same hand."""
        _, probe_hand_indices, reference_hand_indices = self._hand_indices
        return probe_hand_indices[self.probe_indices] == reference_hand_indices[self.reference_indices]

    def compute_curve(self) -> ErrorCurve | None:
        """Return the FMR and FNMR over the acquired pairs, or None unless there are both mated and non-mated ones."""
        return ScoreHistograms.from_scores(self.scores, self.mated_mask).drop_failures_to_acquire().compute_curve()

    def find_failures_to_acquire(self) -> np.ndarray:
        """Return the (probes,) boolean mask of the probes that have no finite score."""
        is_failure = np.ones(len(self.probes), bool)
        is_failure[self.probe_indices[np.isfinite(self.scores)]] = False
        return is_failure

    def find_failures_to_enroll(self) -> np.ndarray:
        """Return the (hands,) boolean mask of the reference hands that have no finite score."""
        hands, _, reference_hand_indices = self._hand_indices
        is_failure = np.ones(len(hands), bool)
        is_failure[reference_hand_indices[self.reference_indices[np.isfinite(self.scores)]]] = False
        return is_failure

    def count_same_key_pairs(self) -> int:
        """Return the number of mated pairs whose probe and reference have the same key, and so may be one image."""
        probe_keys = self.probes["sample"].to_numpy()[self.probe_indices[self.mated_mask]]
        references = self.references.iloc[self.reference_indices[self.mated_mask]]
        return int(((references["sample"] == probe_keys) & (references["sample"] != references.hand)).sum())

    def reduce_by_hand(self) -> ScoreTable | None:
        """Return the table of each probe's maximum score for each hand, or None if the list does not support ranks.

        Ranks need every probe to have equally many scores for a given hand. Only for its own hand may a probe have
        fewer, as in a list without self-pairs. With none, it is a non-mated probe.
        """
        hands, probe_hand_indices, reference_hand_indices = self._hand_indices
        shape = len(self.probes), len(hands)
        if shape[1] < 2 or shape[0] * (shape[1] - 1) > len(self.scores):
            return None
        cell_indices = self.probe_indices.astype(np.int64) * shape[1] + reference_hand_indices[self.reference_indices]
        counts = np.bincount(cell_indices, minlength=shape[0] * shape[1]).reshape(shape)
        is_mated = probe_hand_indices[:, None] == np.arange(shape[1])
        if not ((counts == counts.max(0)) | is_mated).all():
            return None
        scores = np.full(shape, -np.inf)
        np.maximum.at(scores.ravel(), cell_indices, self.scores)
        probes = self.probes.assign(hand=self.probes.hand.where((is_mated & (counts > 0)).any(1)))  # NaN is no hand
        has_image_references = counts.max() > 1 or not self.references["sample"].equals(self.references.hand)
        kind: ScoreKind = "similarity" if has_image_references else "margin"
        return ScoreTable(scores, probes, as_references(hands.to_numpy()), kind)

    @cached_property
    def _hand_indices(self) -> tuple[pd.Index, np.ndarray, np.ndarray]:
        """Return the sorted hands of the references, and the index in them of each probe (or -1) and each reference."""
        reference_hand_indices, hands = pd.factorize(self.references.hand, sort=True)
        return hands, hands.get_indexer(self.probes.hand).astype(np.int32), reference_hand_indices.astype(np.int32)


def convert_to_similarities(scores: np.ndarray, distances: bool, source: str) -> np.ndarray:
    """Return `scores`, negated if they are `distances`, and with -inf for NaN. `source` names them in an error."""
    similarities = np.where(np.isnan(scores), -np.inf, -scores if distances else scores)
    if np.isposinf(similarities).any():
        infinity, polarity = ("-inf", "a distance") if distances else ("inf", "a similarity")
        raise UserError(f"{source} has the score {infinity}, which is not {polarity}. A failure to acquire is nan")
    return similarities


def require_polarity(curve: ErrorCurve | None, distances: bool, source: str, remedy: str) -> None:
    """Raise UserError, ending in `remedy`, if the EER of `curve` exceeds 50% by more than chance explains."""
    if curve is None:
        return
    # Two standard errors of a rate of 0.5, so that a method at chance level can still be evaluated.
    max_eer = min(0.5 + min(curve.mated_count, curve.non_mated_count) ** -0.5, MAX_PLAUSIBLE_EER)
    if (eer := curve.compute_eer()) > max_eer:
        direction, actual, assumed = (
            ("higher", "similarities", "distances") if distances else ("lower", "distances", "similarities")
        )
        raise UserError(
            f"{source} seems to hold {actual}: mated pairs score {direction} than non-mated ones, and as {assumed} "
            f"they give an EER of {eer:.1%}. To evaluate them, {remedy}"
        )
