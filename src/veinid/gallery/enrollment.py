"""The checks that keep a labeling error at enrollment from causing false matches."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from veinid.gallery.capture import Capture
from veinid.gallery.index import UNDECIDED_MESSAGE, GalleryIndex
from veinid.matching.ridge.compare import Probe, ReferenceSet
from veinid.matching.ridge.rates import DEFAULT_FMR, DEFAULT_FPIR

# The duplicate check has the FPIR of one `identify`, which would otherwise find both names and return neither.
DUPLICATE_CHECK_FMR = 10 * DEFAULT_FMR
MAX_DUPLICATE_CANDIDATES = 24  # references that are aligned with each new sample


@dataclass(frozen=True)
class EnrollmentSample:
    """An image to enroll. `source` identifies it in error messages."""

    source: str
    template: np.ndarray
    probe: Probe

    @classmethod
    def from_captures(cls, hand: str, captures: list[Capture], index: GalleryIndex) -> list[Self]:
        """Return a sample for each capture, skipping repeats and templates that `hand` already has."""
        seen_templates = {index.store.read_template(index.records[row]).tobytes() for row in index.find_rows(hand)}
        samples = []
        for capture in captures:
            if capture.template.tobytes() not in seen_templates:
                seen_templates.add(capture.template.tobytes())
                samples.append(cls(capture.source, capture.template, index.prepare_probe(capture.template)))
        return samples


def find_inconsistent_samples(hand: str, samples: list[EnrollmentSample], index: GalleryIndex) -> dict[int, str]:
    """Return the reason for each sample that does not match the other images of `hand`, keyed by its index.

    Images that match at the threshold of `verify` are clustered by single linkage, and an undecided pair is no link.
    The accepted cluster is that of the images already enrolled as `hand`, or else the largest. If several clusters tie
    for the largest, all samples are inconsistent.
    """
    enrolled_templates = [index[row] for row in index.find_rows(hand)]
    enrolled_count = len(enrolled_templates)
    references = ReferenceSet([*enrolled_templates, *(sample.probe.template for sample in samples)])
    clusters = np.array([0] * enrolled_count + list(range(1, len(samples) + 1)), int)
    has_undecided_pair = np.zeros(len(clusters), bool)
    for row, sample in enumerate(samples, enrolled_count):
        threshold = index.calibration.compute_threshold(DEFAULT_FMR / max(row, 1))
        comparison = sample.probe.compare(references, np.arange(row), threshold=threshold)
        is_linked = (comparison.scores >= threshold) & ~comparison.undecided
        has_undecided_pair[row] |= comparison.undecided.any()
        has_undecided_pair[:row] |= comparison.undecided
        is_merged = np.isin(clusters, [clusters[row], *clusters[:row][is_linked]])
        clusters[is_merged] = clusters[is_merged].min()

    cluster_sizes = np.bincount(clusters, minlength=1)
    largest_clusters = np.flatnonzero(cluster_sizes == cluster_sizes.max())
    is_tie = not enrolled_count and len(largest_clusters) > 1
    accepted_cluster = 0 if enrolled_count else largest_clusters[0]
    reason = f"it does not match the other images of {hand}"
    return {
        row - enrolled_count: f"{reason} ({UNDECIDED_MESSAGE})" if has_undecided_pair[row] else reason
        for row in range(enrolled_count, len(clusters))
        if is_tie or clusters[row] != accepted_cluster
    }


def find_duplicate_enrollment(
    hand: str, samples: list[EnrollmentSample], index: GalleryIndex, search_all: bool = True
) -> str | None:
    """Return an error message if a sample matches a hand that is enrolled under another name, or else None.

    Without `search_all`, only the first and the last sample are searched for, at the same threshold.
    """
    for sample in samples if search_all else samples[:1] + samples[1:][-1:]:
        fpir = DEFAULT_FPIR / len(samples)  # each sample is one more opportunity for a false match
        ranking = index.rank_hands(sample.probe, DUPLICATE_CHECK_FMR, fpir, hand, MAX_DUPLICATE_CANDIDATES)
        if ranking and (best := ranking[0]).is_match:
            return f"this hand is already enrolled as {best.hand} (score {best.score:.1f})"
    return None
