"""Comparison of probes with references: a rigid search of all pairs, then elastic alignment of the promising ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from veinid.matching.ridge import rigid
from veinid.matching.ridge.elastic import ElasticAligner
from veinid.matching.ridge.field import as_complex
from veinid.matching.ridge.params import DEFAULT_RIDGE_PARAMS, RidgeParams
from veinid.matching.ridge.significance import compute_significance
from veinid.matching.ridge.static_artifacts import is_static_artifact
from veinid.matching.ridge.template import TEMPLATE_DTYPE, unpack_templates
from veinid.matching.ridge.whole_pattern import compute_residual_score, is_partial_match

ALIGNMENT_BATCH_SIZE = 12  # references; a batch fits in the CPU cache
NON_MATED_ESTIMATE_RATIO = 0.87  # of a non-mated coarse score to its spectral estimate; the median on synthetic hands
SHORTLIST_SIZE = 2000  # references that a search compares under every pose
RERANK_SIZE = 160  # references that a search then aligns
# The cap on the score of an undecided pair: below the default threshold, but above nearly all non-mated pairs. It is
# for ranking and output only, and decisions read `Comparison.undecided`.
UNDECIDED_SCORE = 11.8


@dataclass(frozen=True)
class Comparison:
    """The result of comparing one probe with n references.

    A pair is undecided if it reaches the threshold, but a static sensor artifact or one part of the pattern explains
    that, so that it is no evidence for or against a match. Its score is capped at UNDECIDED_SCORE.
    """

    scores: np.ndarray  # (n,) float32
    undecided: np.ndarray  # (n,) bool
    residual_scores: np.ndarray  # (n,) float32, without the best-fitting part; 0 for a pair under the threshold


class ReferenceSet:
    """Reference templates, with the inputs of the rigid search in arrays of one row per reference.

    A full template is fetched from `templates` again only when it is aligned.
    """

    def __init__(self, templates: Sequence[np.ndarray]) -> None:
        self.templates = templates
        self.coarse_templates = np.empty((0, rigid.COARSE_TEMPLATE_LENGTH), np.int8)
        self.spectra = rigid.compute_spectra(self.coarse_templates)
        self.gains = np.empty(0, np.float32)
        self.upright = np.empty(0, bool)
        self.load_new_templates()

    def load_new_templates(self) -> None:
        """Extend the arrays with the templates that were appended to `templates` since the last call."""
        new_rows = range(len(self.gains), len(self.templates))
        field_names = ["sketch", "gain", "upright"]
        records = np.empty(len(new_rows), [(name, TEMPLATE_DTYPE[name]) for name in field_names])
        for index, row in enumerate(new_rows):
            records[index] = self.templates[row][field_names]
        self.coarse_templates = np.concatenate([self.coarse_templates, records["sketch"]])
        self.spectra = np.concatenate([self.spectra, rigid.compute_spectra(records["sketch"])])
        self.gains = np.append(self.gains, records["gain"])
        self.upright = np.append(self.upright, records["upright"])


class Probe:
    """A probe template, with the precomputed state that its comparisons share."""

    def __init__(self, template: np.ndarray, params: RidgeParams = DEFAULT_RIDGE_PARAMS) -> None:
        (planes,) = unpack_templates([template])
        self.template, self.params = template, params
        self.field, self.skin = as_complex(planes), planes[..., 2].copy()
        self.gain, self.upright = template["gain"], bool(template["upright"])
        self.aligner = ElasticAligner(self.field, self.skin, params)
        self._posed_templates: dict[bool, rigid.PosedTemplates] = {}  # keyed by whether both of a pair are upright

    def compare(
        self,
        references: ReferenceSet,
        rows: np.ndarray | None = None,
        max_aligned: int | None = None,
        threshold: float = UNDECIDED_SCORE,
    ) -> Comparison:
        """Compare the probe with the references at `rows`, or with all of them.

        Pairs whose coarse score reaches `params.refine` are aligned, best first and at most `max_aligned` of them.
        The others keep their coarse score, capped at `params.refine` and so below 1. Pairs that score at least
        `threshold` are tested for being undecided.
        """
        rows = np.arange(len(references.templates)) if rows is None else rows
        refine_threshold = self.params.refine

        coarse_scores = self._estimate_coarse_scores(references, rows)
        shortlisted = coarse_scores >= refine_threshold
        coarse_scores *= NON_MATED_ESTIMATE_RATIO
        linear, shifts = np.empty((2, len(rows)), complex)
        coarse_scores[shortlisted], linear[shortlisted], shifts[shortlisted] = self._search_rigid_poses(
            references, rows[shortlisted]
        )

        passing_count = np.count_nonzero(coarse_scores >= refine_threshold)
        indices_to_align = np.argsort(-coarse_scores, kind="stable")[:passing_count][:max_aligned]
        scores = np.minimum(coarse_scores, refine_threshold)
        undecided, residual_scores = np.zeros(len(rows), bool), np.zeros_like(scores)
        for start in range(0, len(indices_to_align), ALIGNMENT_BATCH_SIZE):
            batch = indices_to_align[start : start + ALIGNMENT_BATCH_SIZE]
            planes = unpack_templates([references.templates[row] for row in rows[batch]])
            fields, skins = self.aligner.align(planes, linear[batch], shifts[batch])
            scores[batch] = np.maximum(compute_significance(self.field, self.skin, fields, skins), refine_threshold)
            for index, field, skin in zip(batch, fields, skins, strict=True):
                if (score := scores[index]) >= threshold:
                    residual_scores[index] = compute_residual_score(self.field, self.skin, field, skin)
                    reference = references.templates[int(rows[index])]
                    is_partial = is_partial_match(self.template, reference, score, residual_scores[index])
                    undecided[index] = is_partial or is_static_artifact(self.template, reference, score, field)
        scores[undecided] = np.minimum(scores[undecided], UNDECIDED_SCORE)
        return Comparison(scores, undecided, residual_scores)

    def compute_scores(
        self, references: ReferenceSet, rows: np.ndarray | None = None, max_aligned: int | None = None
    ) -> np.ndarray:
        """Return the (n,) float32 scores of `compare`, without its `undecided` flags."""
        return self.compare(references, rows, max_aligned).scores

    def rank_references(
        self,
        references: ReferenceSet,
        rows: np.ndarray,
        max_aligned: int = RERANK_SIZE,
        threshold: float = UNDECIDED_SCORE,
    ) -> tuple[np.ndarray, Comparison]:
        """Return the best `max_aligned` of `rows` and their comparison, by descending score.

        Only the SHORTLIST_SIZE best spectral estimates are compared, so the cost per reference falls in a large set.
        """
        if len(rows) > SHORTLIST_SIZE:
            estimates = self._estimate_coarse_scores(references, rows)
            rows = rows[np.argsort(-estimates, kind="stable")[:SHORTLIST_SIZE]]
        comparison = self.compare(references, rows, max_aligned, threshold)
        ranking = np.argsort(-comparison.scores, kind="stable")[:max_aligned]
        return rows[ranking], Comparison(
            comparison.scores[ranking], comparison.undecided[ranking], comparison.residual_scores[ranking]
        )

    def search(
        self, references: ReferenceSet, rows: np.ndarray, max_aligned: int = RERANK_SIZE
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and the float32 scores of `rank_references`, without its `undecided` flags."""
        ranked_rows, comparison = self.rank_references(references, rows, max_aligned)
        return ranked_rows, comparison.scores

    def align_reference(self, template: np.ndarray) -> np.ndarray:
        """Return the (FIELD_SIZE, FIELD_SIZE) complex64 field of a reference template, warped onto the probe."""
        _, linear, shifts = self._search_rigid_poses(ReferenceSet([template]), np.arange(1))
        fields, _ = self.aligner.align(unpack_templates([template]), linear, shifts)
        return fields[0]

    def _estimate_coarse_scores(self, references: ReferenceSet, rows: np.ndarray) -> np.ndarray:
        """Estimate from the spectra the coarse score that each of `rows` may reach, at a seventh of the cost."""
        estimates = np.empty(len(rows), np.float32)
        for in_group, posed_templates in self._group_by_pose_grid(references, rows):
            estimates[in_group] = posed_templates.estimate_correlations(references.spectra[rows[in_group]])
        return estimates * references.gains[rows] * self.gain

    def _search_rigid_poses(
        self, references: ReferenceSet, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the coarse score of each of `rows`, and the linear part and the shift of its best rigid pose."""
        correlations = np.empty(len(rows), np.float32)
        linear, shifts = np.empty((2, len(rows)), complex)
        for in_group, posed_templates in self._group_by_pose_grid(references, rows):
            coarse_templates = references.coarse_templates[rows[in_group]]
            correlations[in_group], pose_indices = posed_templates.find_best_poses(coarse_templates)
            linear[in_group], shifts[in_group] = posed_templates.pose_grid.get_poses(pose_indices)
        return correlations * references.gains[rows] * self.gain, linear, shifts

    def _group_by_pose_grid(
        self, references: ReferenceSet, rows: np.ndarray
    ) -> Iterator[tuple[np.ndarray, rigid.PosedTemplates]]:
        """Yield a boolean mask over `rows` for each pose grid, with the probe's coarse templates under that grid.

        Every angle is searched unless both templates of a pair are upright.
        """
        upright_pairs = references.upright[rows] & self.upright
        for both_upright in np.unique(upright_pairs).tolist():
            if both_upright not in self._posed_templates:
                pose_grid = rigid.build_pose_grid(self.params if both_upright else self.params.with_full_rotation())
                self._posed_templates[both_upright] = rigid.PosedTemplates(self.field, pose_grid)
            yield upright_pairs == both_upright, self._posed_templates[both_upright]


def compare_templates(
    probes: Sequence[np.ndarray], references: Sequence[np.ndarray], params: RidgeParams = DEFAULT_RIDGE_PARAMS
) -> np.ndarray:
    """Return the (probes, references) float32 scores of all pairs of templates."""
    from threadpoolctl import threadpool_limits

    from veinid.core.progress import map_parallel

    reference_set = ReferenceSet(references)

    def score_probe(template: np.ndarray) -> np.ndarray:
        return Probe(template, params).compute_scores(reference_set)

    with threadpool_limits(1):  # the probes run in parallel instead
        score_rows = list(map_parallel(score_probe, probes, description="compare"))
    return np.array(score_rows, np.float32).reshape(len(probes), len(references))
