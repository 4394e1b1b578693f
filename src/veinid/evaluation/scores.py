"""The score table, which is the output of every method."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, Literal, Self

import numpy as np
import pandas as pd

from veinid.core.errors import UserError
from veinid.core.files import write_atomically

MIN_PROBABILITY = 1e-30

# A classifier's references are hands, scored by probability or SVM margin. With "similarity" they are enrolled images.
ScoreKind = Literal["probability", "margin", "similarity"]


@dataclass(frozen=True)
class ScoreTable:
    """The comparison scores of every probe against every reference.

    `scores` is (probes, references) float32. A higher score means more similar, and -inf is a failure to acquire.
    `probes` has the columns sample, person and hand; `references` has sample and hand.
    """

    scores: np.ndarray
    probes: pd.DataFrame
    references: pd.DataFrame
    kind: ScoreKind

    @classmethod
    def from_scores(
        cls,
        scores: np.ndarray,
        probes: pd.DataFrame,
        references: pd.DataFrame,
        kind: ScoreKind,
        dtype: type = np.float32,
    ) -> Self:
        """Build a table from a score matrix, and rows of the samples table as `probes` and `references`.

        A probe that is not `acquired` gets a row of -inf. If the hand of a `mated` probe failed to enroll, it gets a
        column of -inf.
        """
        is_acquired = probes.acquired.to_numpy()
        if not (scores[is_acquired] < np.inf).all():
            raise UserError("a method returned scores that are not numbers (NaN or +inf), so they were not saved")
        mated_hands = set(probes.hand[probes.mated]) if "mated" in probes else set()
        if unenrolled_hands := sorted(mated_hands - set(references.hand)):
            scores = np.pad(scores.astype(dtype), ((0, 0), (0, len(unenrolled_hands))), constant_values=-np.inf)
            references = pd.concat([references, as_references(np.array(unenrolled_hands))])
        return cls(
            np.where(is_acquired[:, None], scores, -np.inf).astype(dtype),
            probes[["sample", "person", "hand"]].reset_index(drop=True),
            references[["sample", "hand"]].reset_index(drop=True),
            kind,
        )

    @property
    def mated_mask(self) -> np.ndarray:
        """Return the (probes, references) boolean mask of the pairs whose probe and reference are the same hand."""
        hands = pd.Index(self.references.hand.unique())
        return hands.get_indexer(self.probes.hand)[:, None] == hands.get_indexer(self.references.hand)

    def reduce_by_hand(self) -> Self:
        """Return a table with one reference for each hand, whose score is the maximum over that hand's references."""
        hands, scores = compute_max_by_hand(self.scores, self.references.hand)
        return replace(self, scores=scores, references=as_references(hands))

    def to_additive_scores(self) -> np.ndarray:
        """Return the scores as float64, with probabilities replaced by their logarithms."""
        scores = self.scores.astype(float)
        if self.kind != "probability":
            return scores
        return np.where(np.isfinite(scores), np.log(scores.clip(MIN_PROBABILITY)), -np.inf)

    def select_probes(self, probe_mask: np.ndarray) -> Self:
        """Return the table of the probes for which the (probes,) boolean `probe_mask` is true."""
        return replace(self, scores=self.scores[probe_mask], probes=self.probes[probe_mask].reset_index(drop=True))

    def save(self, path: Path) -> None:
        label_arrays = {
            f"{prefix}{column}": np.array(labels[column], str)
            for prefix, labels in (("probes.", self.probes), ("references.", self.references))
            for column in labels
        }
        with write_atomically(path) as temporary_path:
            np.savez(temporary_path, allow_pickle=False, scores=self.scores, kind=self.kind, **label_arrays)

    @classmethod
    def load(cls, path: Path | BinaryIO) -> Self:
        with np.load(path) as arrays:
            probes, references = (
                pd.DataFrame({key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)})
                for prefix in ("probes.", "references.")
            )
            return cls(arrays["scores"], probes, references, arrays["kind"].item())


def as_references(hands: np.ndarray) -> pd.DataFrame:
    """Return one reference for each hand and named after it, as a classifier has them."""
    return pd.DataFrame({"sample": hands, "hand": hands})


def compute_max_by_hand(scores: np.ndarray, hands: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted unique hands, and the (probes, unique hands) maximum of `scores` over each hand's columns."""
    column_hands = np.array(hands, str)
    order = np.argsort(column_hands, kind="stable")
    unique_hands, start_indices = np.unique(column_hands[order], return_index=True)
    return unique_hands, np.maximum.reduceat(scores[:, order], start_indices, axis=1)
