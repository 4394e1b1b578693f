"""Comparison with a cohort of labeled references, which reveals sensor artifacts that a single pair cannot."""

from collections.abc import Sequence

import numpy as np

from veinid.matching.ridge.calibration import DEFAULT_CALIBRATION
from veinid.matching.ridge.compare import UNDECIDED_SCORE, compare_templates
from veinid.matching.ridge.noise_model import SensorNoiseModel
from veinid.matching.ridge.params import RidgeParams
from veinid.matching.ridge.rates import DEFAULT_FMR, DEFAULT_FPIR

MIN_RUNNER_UP_RATIO = 1.4  # of the best score to that of a runner-up that also reaches the threshold


def are_scores_close(score: float, runner_up_score: float) -> bool:
    """Return whether the scores of two matching hands are too close to identify either."""
    return max(score, runner_up_score) < MIN_RUNNER_UP_RATIO * min(score, runner_up_score)


def compare_with_enrolled(
    probes: Sequence[np.ndarray], references: Sequence[np.ndarray], params: RidgeParams, hands: Sequence[str]
) -> np.ndarray:
    """Return (probes, references) float32 scores, with those of an ambiguous probe capped below the threshold.

    `hands` gives the hand of each reference. Fixed-pattern noise is estimated from the references alone, and is
    subtracted from both sides.
    """
    noise_model = SensorNoiseModel.fit(hands, references, params)
    scores = compare_templates(
        [noise_model.denoise(probe) for probe in probes],
        [noise_model.denoise(reference) for reference in references],
        params.with_wide_refinement() if noise_model.patterns else params,
    )
    threshold = DEFAULT_CALIBRATION.compute_threshold(min(DEFAULT_FMR, DEFAULT_FPIR / len(references)))
    reference_hands = np.array(hands)
    for probe_scores in scores:
        best_hand = reference_hands[probe_scores.argmax()]
        runner_up_score = probe_scores[reference_hands != best_hand].max(initial=0)
        if runner_up_score >= threshold and are_scores_close(probe_scores.max(), runner_up_score):
            # The second term preserves the ranking.
            np.minimum(probe_scores, UNDECIDED_SCORE + probe_scores / 1000, out=probe_scores)
    return scores
