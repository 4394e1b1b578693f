"""An in-memory snapshot of a gallery, and the match decisions that are based on it."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from veinid.detection.hand import UnusableImage
from veinid.detection.quality_score import Quality
from veinid.gallery.capture import Capture
from veinid.gallery.decisions import Candidate, Identification, Verification
from veinid.gallery.patterns import read_history, read_noise_model, write_noise_model
from veinid.gallery.store import GalleryStore
from veinid.matching.ridge.calibration import Calibration
from veinid.matching.ridge.cohort import are_scores_close
from veinid.matching.ridge.compare import RERANK_SIZE, Comparison, Probe, ReferenceSet
from veinid.matching.ridge.params import RidgeParams
from veinid.matching.ridge.rates import DEFAULT_FMR, DEFAULT_FPIR
from veinid.matching.ridge.whole_pattern import SUFFICIENT_RESIDUAL_SCORE

CANDIDATE_LIST_LENGTH = 5
TEMPLATE_CACHE_SIZE = 4000  # templates that stay in memory; the others are read when a search needs them
UNDECIDED_MESSAGE = (
    "its similarity comes from lines that are fixed in the frame, or from a mark on the skin, and not from the whole"
    " vein pattern: clean the sensor and the hand"
)


def read_matcher_params(store: GalleryStore) -> RidgeParams:
    return store.read_setting("matcher", RidgeParams)


def read_calibration(store: GalleryStore) -> Calibration:
    return store.read_setting("calibration", Calibration)


@dataclass(frozen=True)
class HandScore:
    """The comparison of a probe with one hand. The public `Candidate` has only the name and the score."""

    hand: str
    row: int  # of the reference with the best score
    score: float
    residual_score: float  # of that reference
    is_match: bool  # whether a reference reaches the threshold, and that comparison is decided
    undecided: bool  # whether there is no match, and a comparison is undecided


class GalleryIndex(Sequence[np.ndarray]):
    """The sequence of a gallery's templates, with fixed-pattern noise subtracted.

    Templates are read on demand, so `store` must be in an open transaction and have the same `content_digest`.
    """

    def __init__(self, store: GalleryStore) -> None:
        self.store, self.content_digest = store, store.content_digest
        self.records = list(store.list_records())
        self.params = read_matcher_params(store).with_wide_refinement()
        self.calibration = read_calibration(store)
        self.hands = [record.hand for record in self.records]
        self.image_counts = Counter(self.hands)
        self._template_cache: dict[int, np.ndarray] = {}
        self.noise_model = read_noise_model(store, self.params)

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, row: Any) -> Any:
        if row in self._template_cache:
            return self._template_cache[row]
        template = self.noise_model.denoise(self.store.read_template(self.records[row]))
        if len(self._template_cache) < TEMPLATE_CACHE_SIZE:
            self._template_cache[row] = template
        return template

    @cached_property
    def references(self) -> ReferenceSet:
        return ReferenceSet(self)

    def update_noise_model(self, new_hands: list[str], new_templates: list[np.ndarray]) -> None:
        """Add and store the sensor patterns that the new templates reveal. Call this before adding the templates."""
        hands, templates = read_history(self.store)
        model = self.noise_model.update(hands + new_hands, templates + new_templates, len(new_hands))
        if model.patterns != self.noise_model.patterns:  # the cached templates are stale
            self._template_cache.clear()
            vars(self).pop("references", None)
        self.noise_model = model
        write_noise_model(self.store, model)

    def add(self, hand: str, templates: list[np.ndarray]) -> None:
        """Add the templates of `hand` to both the index and the store."""
        new_records = [self.store.add(hand, template) for template in templates]
        self.records += new_records
        self.hands += [hand] * len(new_records)
        self.image_counts[hand] += len(new_records)
        if "references" in vars(self):
            self.references.load_new_templates()

    def find_rows(self, hand: str) -> list[int]:
        return [row for row, name in enumerate(self.hands) if name == hand]

    def prepare_probe(self, template: np.ndarray) -> Probe:
        return Probe(self.noise_model.denoise(template), self.params)

    def rank_hands(
        self, probe: Probe, fmr: float, fpir: float, excluded_hand: str | None = None, max_aligned: int = RERANK_SIZE
    ) -> list[HandScore]:
        """Search the hands other than `excluded_hand`. Return the matches first, and then by descending score."""
        rows = np.flatnonzero([hand != excluded_hand for hand in self.hands])
        if not len(rows):
            return []
        min_threshold = self.calibration.compute_threshold(min(fmr, fpir / len(self)))
        ranked_rows, comparison = probe.rank_references(self.references, rows, max_aligned, min_threshold)
        return self._reduce_by_hand(ranked_rows.tolist(), comparison, fmr, fpir)

    def compare_with_hand(self, probe: Probe, hand: str, fmr: float) -> HandScore:
        """Compare `probe` with the references of `hand`, at the threshold of `verify`."""
        rows = self.find_rows(hand)
        references = ReferenceSet([self[row] for row in rows])
        comparison = probe.compare(references, threshold=self.compute_threshold(hand, fmr))
        return self._reduce_by_hand(rows, comparison, fmr)[0]

    def compute_threshold(self, hand: str, fmr: float, fpir: float = math.inf) -> float:
        """Return the threshold that limits verifying `hand` to `fmr`, and a search of all hands to `fpir`."""
        # Each reference is one more opportunity for a false match.
        return self.calibration.compute_threshold(min(fmr / self.image_counts[hand], fpir / len(self)))

    def identify(self, capture: Capture, fmr: float, fpir: float) -> Identification:
        """Search all hands. Raise UnusableImage if the result is undecided or ambiguous."""
        probe, quality = self.prepare_probe(capture.template), capture.quality
        if not (ranking := self.rank_hands(probe, fmr, fpir)):
            return Identification(None, 0.0, self.calibration.compute_threshold(fmr), (), quality.score, quality.reason)
        best, *others = ranking
        if not best.is_match and any(other.undecided for other in others):
            raise UnusableImage(UNDECIDED_MESSAGE)
        match = best.hand if _decide_match(best, others) else None
        candidates = tuple(Candidate(result.hand, result.score) for result in ranking[:CANDIDATE_LIST_LENGTH])
        threshold = self.compute_threshold(best.hand, fmr, fpir)
        return Identification(match, best.score, threshold, candidates, quality.score, quality.reason)

    def verify(self, probe: Probe, claim: HandScore, fmr: float, quality: Quality) -> Verification:
        """Decide `claim`, which must match and outscore every other hand that `identify` would return.

        Raise UnusableImage if the result is undecided or ambiguous.
        """
        others = self.rank_hands(probe, min(fmr, DEFAULT_FMR), DEFAULT_FPIR, claim.hand) if claim.is_match else []
        threshold = self.compute_threshold(claim.hand, fmr)
        return Verification(_decide_match(claim, others), claim.score, threshold, quality.score, quality.reason)

    def _reduce_by_hand(
        self, rows: list[int], comparison: Comparison, fmr: float, fpir: float = math.inf
    ) -> list[HandScore]:
        """Return the result of each hand among `rows`: the matches first, and then by descending score."""
        hands = [self.hands[row] for row in rows]
        thresholds = [self.compute_threshold(hand, fmr, fpir) for hand in hands]
        is_match = (comparison.scores >= thresholds) & ~comparison.undecided
        undecided_hands = set(compress(hands, comparison.undecided))
        results: dict[str, HandScore] = {}
        for index in np.lexsort((-comparison.scores, ~is_match)):
            if (hand := hands[index]) not in results:
                results[hand] = HandScore(
                    hand=hand,
                    row=rows[index],
                    score=float(comparison.scores[index]),
                    residual_score=float(comparison.residual_scores[index]),
                    is_match=bool(is_match[index]),
                    undecided=not is_match[index] and hand in undecided_hands,
                )
        return list(results.values())


def _decide_match(candidate: HandScore, others: list[HandScore]) -> bool:
    """Return whether `candidate` is the match, given the ranking of the other hands.

    Raise UnusableImage if it is undecided or ambiguous.
    """
    if candidate.undecided:
        raise UnusableImage(UNDECIDED_MESSAGE)
    if not candidate.is_match:
        return False
    # An undecided comparison shows that the probe has a mark or an artifact, which may have raised this score too.
    if any(other.undecided for other in others) and candidate.residual_score < SUFFICIENT_RESIDUAL_SCORE:
        raise UnusableImage(UNDECIDED_MESSAGE)
    if not (others and (runner_up := others[0]).is_match):
        return True
    if are_scores_close(candidate.score, runner_up.score):
        raise UnusableImage(
            f"it matches both {candidate.hand} and {runner_up.hand}: clean the sensor, or remove one if they are the"
            " same hand"
        )
    return candidate.score > runner_up.score
