"""Error-versus-discard characteristics (ISO/IEC 29794-1), which show whether a quality score predicts errors."""

import numpy as np

from veinid.evaluation.scores import ScoreTable

DISCARD_FRACTIONS = np.linspace(0, 0.3, 31)
INITIAL_FNMR = 0.05  # a method's threshold is set to this rate, so that accurate methods have errors to discard


def compute_discard_curve(qualities: np.ndarray, is_error: np.ndarray) -> np.ndarray:
    """Return the error rate of the trials that remain after discarding each of DISCARD_FRACTIONS, worst quality first.

    Trials of equal quality share their errors evenly, so that their order does not matter.
    """
    _, groups, group_sizes = np.unique(qualities, return_inverse=True, return_counts=True)
    trial_counts, error_counts = (np.r_[0, counts.cumsum()] for counts in (group_sizes, np.bincount(groups, is_error)))
    discarded_counts = DISCARD_FRACTIONS * len(qualities)
    return (error_counts[-1] - np.interp(discarded_counts, trial_counts, error_counts)) / (
        len(qualities) - discarded_counts
    )


def compute_table_discard_curve(table: ScoreTable, quality_by_sample: dict[str, float]) -> np.ndarray | None:
    """Return the FNMR of the mated claims by the probe's quality, or None if there is no mated claim.

    A probe without a quality is a failure to acquire, and has the quality 0.
    """
    hand_table = table.reduce_by_hand()
    probe_rows, _ = np.nonzero(hand_table.mated_mask)
    if not len(probe_rows):
        return None
    scores = hand_table.scores[hand_table.mated_mask]
    qualities = hand_table.probes["sample"].map(quality_by_sample).fillna(0).to_numpy(float)[probe_rows]
    return compute_discard_curve(qualities, scores <= np.quantile(scores, INITIAL_FNMR, method="lower"))
