"""Confidence intervals and significance tests.

The person is the independent unit, because a person's images, and their two hands, are correlated.
"""

from itertools import batched
from typing import Annotated

import numpy as np
from pydantic import Field

from veinid.core.params import Section, Seed

EQUALITY_TOLERANCE = 1e-9
WEIGHT_CHUNK_SIZE = 1_000_000  # bootstrap weights in memory at once

Rate = Annotated[float, Field(gt=0, lt=1)]


class EvaluationParams(Section):
    fmr: list[Rate] = Field(default=[1e-2, 1e-3, 1e-4, 1e-5], min_length=1)
    fpir: list[Rate] = Field(default=[1e-1, 1e-2], min_length=1)
    logit_scale: float = Field(default=20.0, gt=0)
    # Validation scores are often perfectly separable. The prior then keeps a fusion's weights finite.
    fusion_prior: float = Field(default=1.0, gt=0)
    resamples: int = Field(default=1000, ge=100, le=100_000)
    confidence: float = Field(default=0.95, ge=0.5, lt=1)
    seed: Seed = 0
    max_breakdown_values: int = Field(default=20, ge=1)


def format_rate(rate: float) -> str:
    """Return an FMR or an FPIR as the key of a metric, such as "1e-3"."""
    return np.format_float_scientific(rate, trim="-", exp_digits=1)


def compute_interval(lower_resamples: np.ndarray, upper_resamples: np.ndarray, params: EvaluationParams) -> list[float]:
    """Return the [lower, upper] confidence bounds, each as a quantile of its own (resamples,) values."""
    tail_probability = (1 - params.confidence) / 2
    return [
        float(np.quantile(lower_resamples, tail_probability)),
        float(np.quantile(upper_resamples, 1 - tail_probability)),
    ]


def bootstrap_error_interval(
    error_counts: np.ndarray, trial_counts: np.ndarray, params: EvaluationParams
) -> list[float]:
    """Return the [lower, upper] confidence bounds of an error rate, from each person's (people,) counts.

    This is a Bayesian bootstrap with one unobserved person, whose error rate is 0 for the lower bound and 1 for the
    upper. With one trial for each person, it equals the Clopper–Pearson interval. An added error lowers neither bound.
    People without trials are ignored.
    """
    counts = np.column_stack([error_counts, trial_counts])[trial_counts > 0].astype(float)
    rng, chunks = np.random.default_rng(params.seed), []
    for resample_indices in batched(range(params.resamples), max(WEIGHT_CHUNK_SIZE // len(counts), 1), strict=False):
        weights = rng.dirichlet(np.ones(len(counts) + 1), len(resample_indices))
        chunks.append(np.column_stack([weights[:, 0], weights[:, 1:] @ counts]))
    unobserved_weights, weighted_errors, weighted_trials = np.concatenate(chunks).T
    observed_errors = (1 - unobserved_weights) * weighted_errors / weighted_trials
    return compute_interval(observed_errors, observed_errors + unobserved_weights, params)


def compute_sign_flip_p_value(differences: np.ndarray) -> float:
    """Return the p-value of the exact two-sided sign-flip test.

    `differences` is (people,) int: each person's difference in rank-1 hits between two methods.
    """
    probabilities = np.ones(1)  # the distribution of the sum under random signs, centered on 0
    for magnitude in np.abs(differences[differences != 0]):
        probabilities = (np.pad(probabilities, (0, 2 * magnitude)) + np.pad(probabilities, (2 * magnitude, 0))) / 2
    sums = np.arange(len(probabilities)) - len(probabilities) // 2
    return min(1.0, float(probabilities[np.abs(sums) >= abs(differences.sum())].sum()))
