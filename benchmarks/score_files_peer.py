"""The subprocess of score_files.py that runs bob or pyeer. It runs in their environment, and does not import veinid.

It computes the EER and the FNMR at an FMR of 0.1%, and prints them as JSON, with the CPU seconds of its imports.
"""

import json
import sys
import time
from pathlib import Path

FMR = 1e-3


def evaluate_with_bob(path: str) -> tuple[float, float, float]:
    import bob.measure
    from bob.bio.base.score.load import split

    import_seconds = time.process_time()
    non_mated_scores, mated_scores = split(path, sort=True)
    eer = bob.measure.eer(non_mated_scores, mated_scores, is_sorted=True)
    threshold = bob.measure.far_threshold(non_mated_scores, mated_scores, FMR, is_sorted=True)
    return eer, bob.measure.farfrr(non_mated_scores, mated_scores, threshold)[1], import_seconds


def evaluate_with_pyeer(mated_path: str, non_mated_path: str) -> tuple[float, float, float]:
    """Read the two files as the command `geteerinf` does, and compute only the curve, and not its other statistics."""
    from pyeer.eer_stats import calculate_roc, get_eer_values, get_fmr_op

    import_seconds = time.process_time()
    scores = []
    for path in (mated_path, non_mated_path):
        with Path(path).open() as file:
            scores.append([float(line.strip().split(" ")[-1]) for line in file])
    _, fmr, fnmr = calculate_roc(*scores)
    return get_eer_values(fmr, fnmr)[3], get_fmr_op(fmr, fnmr, FMR)[1], import_seconds


if __name__ == "__main__":
    result = {"bob": evaluate_with_bob, "pyeer": evaluate_with_pyeer}[sys.argv[1]](*sys.argv[2:])
    print(json.dumps(dict(zip(("eer", "fnmr", "import_seconds"), map(float, result), strict=True))))
