"""The points of the DET and CMC curves, as the tab-separated text that `dvc plots` draws."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from veinid.evaluation.identification import compute_cmc
from veinid.evaluation.metrics import compute_error_curve
from veinid.evaluation.summary import RunResult

DET_FMRS = np.logspace(-6, 0, 19)  # three points per decade
CMC_RANKS = (1, 2, 3, 4, 5, 7, 10, 15, 20)


def format_det_points(results: list[RunResult]) -> str:
    """Return the FNMR over hands at each FMR that the number of non-mated pairs resolves."""
    rows = []
    for result in results:
        if curve := compute_error_curve(result.table.reduce_by_hand()):
            fmrs = DET_FMRS[curve.non_mated_count * DET_FMRS >= 1]
            rows += [(_format_run_name(result), fmr, curve.fnmr[np.argmax(curve.fmr <= fmr)]) for fmr in fmrs]
    return _format_tsv(rows, ["method", "fmr", "fnmr"])


def format_cmc_points(results: list[RunResult]) -> str:
    """Return the identification rate at each of CMC_RANKS, up to the number of enrolled hands."""
    rows = []
    for result in results:
        cmc = compute_cmc(result.table.reduce_by_hand())
        rows += [(_format_run_name(result), rank, cmc[rank - 1]) for rank in CMC_RANKS if rank <= len(cmc)]
    return _format_tsv(rows, ["method", "rank", "identification_rate"])


def _format_run_name(result: RunResult) -> str:
    return f"{result.method}-{result.variant}"


def _format_tsv(rows: Sequence[tuple[str, float, float]], columns: list[str]) -> str:
    return pd.DataFrame(rows, columns=columns).to_csv(sep="\t", index=False, float_format="%.4g", lineterminator="\n")
