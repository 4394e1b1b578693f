"""The metrics of one score table. A rate is a fraction, or None if there are too few comparisons to estimate it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from veinid.evaluation.identification import compute_cmc, compute_open_set_scores, compute_ranks
from veinid.evaluation.intervals import BootstrapRates
from veinid.evaluation.resampling import AcquiredPairs
from veinid.evaluation.scores import ScoreTable
from veinid.evaluation.statistics import (
    EvaluationParams,
    bootstrap_error_interval,
    compute_interval,
    compute_sign_flip_p_value,
    format_rate,
)
from veinid.evaluation.thresholds import SortedScores, compute_threshold_metrics
from veinid.evaluation.verification import ErrorCurve, ScoreHistograms

PROBABILITY_RANGE = 1e-46, 1 - 1e-8  # contains every float32 between 0 and 1, exclusive


def evaluate_scores(table: ScoreTable, params: EvaluationParams) -> dict[str, Any]:
    """Return every metric over hands. If the references are images, the keys `pair_*` hold those over image pairs.

    `probes` counts the mated probes and `strangers` the non-mated ones. `open_set_rate` maps each FPIR to its TPIR.
    """
    metrics = compute_hand_metrics(table.reduce_by_hand(), params)
    if table.kind == "similarity":
        pair_metrics = compute_verification_metrics(*get_score_arrays(table), params)
        metrics |= {f"pair_{name}": value for name, value in pair_metrics.items()}
    return metrics


def compute_hand_metrics(hand_table: ScoreTable, params: EvaluationParams) -> dict[str, Any]:
    """Return the identification and verification metrics of a table with one reference for each hand."""
    rank1_metrics = compute_rank1_metrics(hand_table, params)
    open_set_curve = compute_open_set_curve(hand_table)
    fnir_by_fpir = {
        format_rate(fpir): open_set_curve.compute_fnmr_at(fpir) if open_set_curve else None for fpir in params.fpir
    }
    is_failure_to_acquire = find_failures_to_acquire(hand_table)
    is_failure_to_enroll = find_failures_to_enroll(hand_table)
    return {
        **rank1_metrics,
        "rank5": float(compute_cmc(hand_table)[:5][-1]),
        "strangers": len(hand_table.probes) - rank1_metrics["probes"],
        "failures_to_acquire": int(is_failure_to_acquire.sum()),
        "fta": float(is_failure_to_acquire.mean()),
        "failures_to_enroll": int(is_failure_to_enroll.sum()),
        "fte": float(is_failure_to_enroll.mean()),
        "open_set_rate": {fpir: None if fnir is None else 1 - fnir for fpir, fnir in fnir_by_fpir.items()},
        **compute_verification_metrics(*get_score_arrays(hand_table), params),
    }


def compute_rank1_metrics(hand_table: ScoreTable, params: EvaluationParams) -> dict[str, Any]:
    """Return rank-1 with its interval, which are None without mated probes, and the counts of probes and errors."""
    hit_counts, probe_counts = count_hits_by_person(hand_table)
    hit_count, probe_count = int(hit_counts.sum()), int(probe_counts.sum())
    rank1 = rank1_interval = None
    if probe_count:
        error_lower, error_upper = bootstrap_error_interval(probe_counts - hit_counts, probe_counts, params)
        rank1, rank1_interval = hit_count / probe_count, [1 - error_upper, 1 - error_lower]
    return {"rank1": rank1, "rank1_interval": rank1_interval, "probes": probe_count, "errors": probe_count - hit_count}


def evaluate_thresholds(validation: ScoreTable, test: ScoreTable, fmrs: Sequence[float]) -> dict[str, Any]:
    """Return `thresholds` over hands, and also `pair_thresholds` if the references of both tables are images."""
    metrics = {"thresholds": _compute_threshold_metrics(validation.reduce_by_hand(), test.reduce_by_hand(), fmrs)}
    if validation.kind == test.kind == "similarity":
        metrics["pair_thresholds"] = _compute_threshold_metrics(validation, test, fmrs)
    return metrics


def get_score_arrays(table: ScoreTable) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the scores, the mated mask, the (probes, 1) indices of the sorted people, and the column indices.

    Probabilities become log-odds. That changes no error rate, and gives them a tail that can be extrapolated.
    """
    scores = table.scores
    if table.kind == "probability":
        scores = np.where(np.isfinite(scores), logit(scores.astype(float).clip(*PROBABILITY_RANGE)), -np.inf)
    person_indices = pd.factorize(table.probes.person, sort=True)[0]
    return scores, table.mated_mask, person_indices[:, None], np.arange(len(table.references))


def count_hits_by_person(hand_table: ScoreTable) -> tuple[np.ndarray, np.ndarray]:
    """Return each person's counts of rank-1 hits and of mated probes, as (people,) int in order of appearance."""
    person_indices, ranks = pd.factorize(hand_table.probes.person)[0], compute_ranks(hand_table)
    hit_counts = np.bincount(person_indices, ranks == 1).astype(int)
    probe_counts = np.bincount(person_indices, ~np.isnan(ranks)).astype(int)
    return hit_counts, probe_counts


def compute_p_value(first: ScoreTable, second: ScoreTable) -> float:
    """Return the p-value of the hypothesis that two methods, scored on the same probes, have the same rank-1."""
    first_hit_counts, _ = count_hits_by_person(first.reduce_by_hand())
    second_hit_counts, _ = count_hits_by_person(second.reduce_by_hand())
    return compute_sign_flip_p_value(first_hit_counts - second_hit_counts)


def compute_open_set_curve(hand_table: ScoreTable) -> ErrorCurve | None:
    """Return the open-set identification curve, with the FPIR in `fmr` and the FNIR in `fnmr`."""
    mated_scores, non_mated_scores = compute_open_set_scores(hand_table)
    scores = np.append(mated_scores, non_mated_scores)
    return ScoreHistograms.from_scores(scores, np.arange(len(scores)) < len(mated_scores)).compute_curve()


def find_failures_to_acquire(table: ScoreTable) -> np.ndarray:
    """Return the (probes,) boolean mask of the probes that have no finite score."""
    return np.isinf(table.scores).all(axis=1)


def find_failures_to_enroll(hand_table: ScoreTable) -> np.ndarray:
    """Return the (hands,) boolean mask of the reference hands that have no finite score."""
    return np.isinf(hand_table.scores).all(axis=0)


def compute_error_curve(table: ScoreTable) -> ErrorCurve | None:
    """Return the FMR and FNMR over the acquired pairs, or None unless there are both mated and non-mated ones."""
    return ScoreHistograms.from_scores(table.scores, table.mated_mask).drop_failures_to_acquire().compute_curve()


def compute_d_prime(table: ScoreTable) -> float | None:
    """Return Daugman's decidability index of the acquired scores: (μ₁ - μ₂) / √((σ₁² + σ₂²) / 2).

    Unlike an error rate, it still varies when a method makes no error. It is None unless there are both mated and
    non-mated pairs.
    """
    scores, is_acquired = table.to_additive_scores(), np.isfinite(table.scores)
    mated_scores, non_mated_scores = scores[is_acquired & table.mated_mask], scores[is_acquired & ~table.mated_mask]
    if not (len(mated_scores) and len(non_mated_scores)):
        return None
    pooled_std = np.sqrt((mated_scores.var() + non_mated_scores.var()) / 2)
    return round(float((mated_scores.mean() - non_mated_scores.mean()) / max(pooled_std, 1e-12)), 4)


def compute_summary_metrics(table: ScoreTable, validation: ScoreTable | None = None) -> dict[str, float | None]:
    """Return the metrics of metrics/summary.json, which need no bootstrap: rank-1, the EERs, and the FTA and FTE rates.

    With `validation`, `hter` is the HTER over hands at the threshold of its EER.
    """
    hand_table = table.reduce_by_hand()
    curves = {"eer": compute_error_curve(hand_table)}
    if table.kind == "similarity":
        curves["pair_eer"] = compute_error_curve(table)
    metrics = {
        "rank1": float(compute_cmc(hand_table)[0]),
        **{name: curve.compute_eer() if curve else None for name, curve in curves.items()},
        "fta": float(find_failures_to_acquire(table).mean()),
        "fte": float(find_failures_to_enroll(hand_table).mean()),
    }
    if validation:
        at_threshold = _compute_threshold_metrics(validation.reduce_by_hand(), hand_table, ())["eer"]
        metrics["hter"] = at_threshold["hter"] if at_threshold else None
    return {name: None if value is None else round(value, 6) for name, value in metrics.items()}


def compute_verification_metrics(
    scores: np.ndarray,
    mated_mask: np.ndarray,
    person_indices: np.ndarray,
    reference_indices: np.ndarray,
    params: EvaluationParams,
) -> dict[str, Any]:
    """Return the EER, the FNMR at each FMR, and the counts of mated (`genuine`) and non-mated (`impostor`) pairs.

    These are over the acquired pairs, as in ISO/IEC 19795-1. `generalised_eer` counts the other pairs as rejected.
    `mated_mask` has the shape of `scores`. The indices of the probe people and the references are broadcast to it.
    """
    histograms = ScoreHistograms.from_scores(scores, mated_mask)
    curve, generalized_curve = histograms.drop_failures_to_acquire().compute_curve(), histograms.compute_curve()
    pairs = AcquiredPairs.from_scores(scores, mated_mask, person_indices, reference_indices)
    fnmr_by_fmr = {fmr: curve and curve.compute_fnmr_at(fmr) for fmr in params.fmr}
    metrics: dict[str, Any] = {
        "eer": None,
        "eer_interval": None,
        "eer_extrapolated_interval": None,
        "generalised_eer": generalized_curve and generalized_curve.compute_eer(),
        "fnmr": {format_rate(fmr): fnmr for fmr, fnmr in fnmr_by_fmr.items()},
        "fnmr_extrapolated_interval": dict.fromkeys(map(format_rate, params.fmr)),
        "genuine": len(pairs.mated.scores),
        "impostor": len(pairs.non_mated.scores),
    }
    if curve:
        resolved_fmrs = [fmr for fmr, fnmr in fnmr_by_fmr.items() if fnmr is not None]
        rates = BootstrapRates.from_pairs(pairs, resolved_fmrs, params)
        metrics["eer"] = curve.compute_eer()
        metrics["eer_interval"] = compute_interval(rates.best_case[0], rates.worst_case[0], params)
        metrics["eer_extrapolated_interval"], *fnmr_intervals = (
            compute_interval(*resamples, params) for resamples in zip(rates.best_case, rates.extrapolated, strict=True)
        )
        metrics["fnmr_extrapolated_interval"] |= zip(map(format_rate, resolved_fmrs), fnmr_intervals, strict=True)
    return metrics


def _compute_threshold_metrics(validation: ScoreTable, test: ScoreTable, fmrs: Sequence[float]) -> dict[str, Any]:
    validation_scores, test_scores = (
        SortedScores.from_scores(table.scores, table.mated_mask) for table in (validation, test)
    )
    return compute_threshold_metrics(validation_scores, test_scores, fmrs)
