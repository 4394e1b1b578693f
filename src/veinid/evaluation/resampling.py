"""The EER and the FNMR at each FMR under many weightings of the people, as a bootstrap or a permutation test needs.

Errors are counted once for each person on a grid of thresholds, so all resamples together are one matrix product.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

MAX_GROUP_COUNT = 2000  # more people than this are resampled in groups, which bounds the time and the memory


@dataclass(frozen=True)
class GroupedScores:
    """The scores of the acquired pairs of one class, with their probe and reference groups, each as (pairs,)."""

    scores: np.ndarray
    probe_groups: np.ndarray
    reference_groups: np.ndarray

    def count_below(self, thresholds: np.ndarray, group_count: int) -> np.ndarray:
        """Return the counts of scores below each of the ascending `thresholds`, as (2, groups, thresholds) float64.

        The first array counts by the probe's group, and the second by the reference's.
        """
        bin_indices, bin_count = thresholds.searchsorted(self.scores, "right"), len(thresholds)
        counts = [
            np.bincount(groups * np.intp(bin_count) + bin_indices, minlength=group_count * bin_count)
            for groups in (self.probe_groups, self.reference_groups)
        ]
        return np.reshape(counts, (2, group_count, bin_count)).cumsum(-1, dtype=float)


@dataclass(frozen=True)
class AcquiredPairs:
    """The acquired pairs of one method. A group is a person, or several if there are very many."""

    mated: GroupedScores
    non_mated: GroupedScores
    group_count: int

    @classmethod
    def from_scores(
        cls, scores: np.ndarray, mated_mask: np.ndarray, person_indices: np.ndarray, reference_indices: np.ndarray
    ) -> Self:
        """Split `scores` by `mated_mask`, which has their shape.

        The indices of each pair's probe person and of its reference are broadcast to that shape. A reference belongs
        to the group of its mated probes, or to an arbitrary group if it has none.
        """
        group_count = min(int(person_indices.max()) + 1, MAX_GROUP_COUNT)
        probe_groups = np.broadcast_to((person_indices % group_count).astype(np.int16), scores.shape)
        group_by_reference = (np.arange(reference_indices.max() + 1) % group_count).astype(np.int16)
        group_by_reference[np.broadcast_to(reference_indices, scores.shape)[mated_mask]] = probe_groups[mated_mask]
        reference_groups = np.broadcast_to(group_by_reference[reference_indices], scores.shape)
        is_acquired = np.isfinite(scores)
        mated, non_mated = (
            GroupedScores(scores[mask], probe_groups[mask], reference_groups[mask])
            for mask in (is_acquired & mated_mask, is_acquired & ~mated_mask)
        )
        return cls(mated, non_mated, group_count)


@dataclass(frozen=True)
class ErrorCounts:
    """Each group's false matches and false non-matches as (groups, thresholds) float64, by ascending threshold.

    The first threshold accepts every pair, and the last rejects every pair. The others come in twos: a score, and the
    next float above it.

    A non-mated pair has two people, so a group's weight should also scale the pairs in which it is the reference. To
    first order, that adds their false matches in excess of the overall FMR. The excess sums to 0 over the groups.
    """

    thresholds: np.ndarray
    false_matches: np.ndarray
    false_non_matches: np.ndarray

    @classmethod
    def from_pairs(cls, pairs: AcquiredPairs, grid_scores: np.ndarray) -> Self:
        """Count the errors at and just above each of the ascending, distinct `grid_scores`."""
        grid_scores = grid_scores.astype(float)
        inner_thresholds = np.column_stack([grid_scores, np.nextafter(grid_scores, np.inf)]).ravel()
        thresholds = np.concatenate([[-np.inf], inner_thresholds, [np.inf]])
        true_non_matches = pairs.non_mated.count_below(thresholds, pairs.group_count)
        as_probe, as_reference = true_non_matches[..., -1:] - true_non_matches
        overall_fmr = as_probe.sum(0) / len(pairs.non_mated.scores)
        excess_as_reference = as_reference - as_reference[:, :1] * overall_fmr
        false_non_matches, _ = pairs.mated.count_below(thresholds, pairs.group_count)
        return cls(thresholds, as_probe + excess_as_reference, false_non_matches)

    @property
    def mated_counts(self) -> np.ndarray:
        return self.false_non_matches[:, -1]

    def stack(self, other: Self) -> Self:
        """Return these groups followed by those of `other`, which must have the same thresholds."""
        false_matches = np.vstack([self.false_matches, other.false_matches])
        return type(self)(self.thresholds, false_matches, np.vstack([self.false_non_matches, other.false_non_matches]))

    def compute_rates(self, weights: np.ndarray, fmrs: Sequence[float]) -> np.ndarray:
        """Return the EER and the FNMR at each of `fmrs`, as (1 + fmrs, resamples), for (resamples, groups) weights.

        The rates are interpolated between the thresholds. They are NaN for weights that leave a class empty.
        """
        fmr, fnmr = weights @ self.false_matches, weights @ self.false_non_matches
        rows = np.arange(len(weights))

        def interpolate_fnmr(target_fmr: np.ndarray, split_ties: bool) -> np.ndarray:
            """Return the FNMR where the FMR falls to `target_fmr`, which has the shape of `fmr`."""
            after = (fmr <= target_fmr).argmax(1)
            excess_before, excess_after = (fmr[rows, index] - target_fmr[rows, index] for index in (after - 1, after))
            fraction = excess_before / (excess_before - excess_after)
            if not split_ties:  # no threshold lies between a score and the next float
                fraction[after % 2 == 0] = 1
            return fnmr[rows, after - 1] + fraction * (fnmr[rows, after] - fnmr[rows, after - 1])

        with np.errstate(invalid="ignore"):
            fmr /= fmr[:, [0]]
            fmr.round(12, out=fmr)  # an FMR that equals its target must not exceed it by a rounding error
            fnmr /= fnmr[:, [-1]]
            fnmrs = [interpolate_fnmr(np.broadcast_to(target, fmr.shape), split_ties=False) for target in fmrs]
            return np.array([interpolate_fnmr(fnmr, split_ties=True), *fnmrs])


def select_grid_scores(scores: np.ndarray, rank_count: int) -> np.ndarray:
    """Return the distinct scores at `rank_count` geometrically spaced ranks: densest among the lowest."""
    distinct_scores = np.unique(scores)
    return distinct_scores[np.unique(np.geomspace(1, len(distinct_scores), rank_count).round().astype(int) - 1)]
