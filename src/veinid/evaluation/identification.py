"""Identification metrics. Every function takes a score table with one reference for each hand."""

import numpy as np

from veinid.evaluation.scores import MIN_PROBABILITY, ScoreTable


def compute_ranks(table: ScoreTable) -> np.ndarray:
    """Return the rank of each probe's mated reference, from 1, as (probes,) float64.

    A tie takes the worst of its ranks. The rank is inf for a failure to acquire, and NaN for a non-mated probe, whose
    hand is not enrolled.
    """
    is_mated = table.mated_mask
    mated_scores = np.where(is_mated, table.scores, -np.inf).max(1)
    ranks = np.where(np.isfinite(mated_scores), (table.scores >= mated_scores[:, None]).sum(1), np.inf)
    return np.where(is_mated.any(1), ranks, np.nan)


def compute_cmc(table: ScoreTable) -> np.ndarray:
    """Return the cumulative match characteristic as (references,) float64.

    Element k is the fraction of mated probes whose rank is at most k + 1.
    """
    ranks = compute_ranks(table)
    mated_ranks = np.sort(ranks[~np.isnan(ranks)])
    return np.searchsorted(mated_ranks, np.arange(1, len(table.references) + 1), side="right") / len(mated_ranks)


def compute_log_loss(table: ScoreTable, logit_scale: float) -> float:
    """Return the mean of -log P(mated hand) over the acquired mated probes.

    Scores that are not probabilities, such as cosines, are multiplied by `logit_scale` and passed through a softmax.
    """
    ranked_table = table.select_probes(np.isfinite(compute_ranks(table)))
    likelihoods = ranked_table.scores.astype(float)
    if table.kind != "probability":
        likelihoods = np.exp(logit_scale * (likelihoods - likelihoods.max(1, keepdims=True)))
    likelihoods = likelihoods.clip(0)  # a hand that failed to enroll scores -inf
    mated_probabilities = likelihoods[ranked_table.mated_mask] / likelihoods.sum(1)
    losses = -np.log(mated_probabilities.clip(MIN_PROBABILITY))
    return float(losses.mean())


def compute_open_set_scores(table: ScoreTable) -> tuple[np.ndarray, np.ndarray]:
    """Return the top scores of the mated searches and of the non-mated searches.

    A mated search scores -inf unless its mated reference has rank 1. If a similarity table has no non-mated probe, each
    probe gives a non-mated search with its mated reference removed. That is valid only for a method that was not
    trained on the probe's hand.
    """
    ranks = compute_ranks(table)
    is_non_mated_probe = np.isnan(ranks)
    mated_search_scores = np.where(ranks == 1, table.scores.max(1), -np.inf)[~is_non_mated_probe]
    top_non_mated_scores = np.where(table.mated_mask, -np.inf, table.scores).max(1)
    if table.kind == "similarity" and not is_non_mated_probe.any():
        return mated_search_scores, top_non_mated_scores
    return mated_search_scores, top_non_mated_scores[is_non_mated_probe]
