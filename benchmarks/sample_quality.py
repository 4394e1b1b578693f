"""How well the quality score predicts false non-matches among degraded frames, on the held-out halves.

python -m benchmarks.sample_quality DATA_DIRECTORY
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import print_header, print_row
from benchmarks.degradations import DEGRADATIONS
from benchmarks.real_datasets import load_datasets, split_probes_and_references
from benchmarks.ridge_accuracy import add_templates
from veinid.detection.detect import detect_hand, detect_hand_with_roi
from veinid.detection.hand import UnusableImage
from veinid.detection.image_io import read_frame
from veinid.detection.quality import SampleQuality
from veinid.detection.quality_score import assess_quality
from veinid.evaluation.discard import DISCARD_FRACTIONS, compute_discard_curve
from veinid.matching.ridge.calibration import DEFAULT_CALIBRATION
from veinid.matching.ridge.compare import Probe, ReferenceSet
from veinid.matching.ridge.params import DEFAULT_RIDGE_PARAMS
from veinid.matching.ridge.rates import DEFAULT_FMR
from veinid.matching.ridge.template import build_template

DISCARDED_FRACTION = 0.1
PARAMS = DEFAULT_RIDGE_PARAMS.with_wide_refinement()


def iter_trials(samples: pd.DataFrame) -> Iterator[tuple[float, float, bool]]:
    """Yield the quality, the sharpness and whether it is a false non-match, for each acquired degraded probe."""
    probes, references = split_probes_and_references(samples)
    references, rng = add_templates(references), np.random.default_rng(1)
    for probe in probes.itertuples():
        frame = read_frame(Path(probe.path))
        pose, mates = detect_hand(frame).pose, list(references.template[references.hand == probe.hand])
        threshold = DEFAULT_CALIBRATION.compute_threshold(DEFAULT_FMR / len(mates))
        for degrade in DEGRADATIONS.values():
            try:
                _, roi = detect_hand_with_roi(degrade(frame, pose, rng.uniform(), rng))
            except UnusableImage:
                continue
            score = Probe(build_template(roi, PARAMS), PARAMS).compute_scores(ReferenceSet(mates)).max()
            yield assess_quality(roi).score, SampleQuality.from_roi(roi).sharpness, score < threshold


def main(data_directory: Path) -> None:
    datasets = load_datasets(data_directory)
    print_header("Dataset", "Acquired", "False non-matches", "Removed by quality", "by sharpness", "by an oracle")
    for name in ("Wilches", "Open hands"):
        samples = datasets[name].query("held_out")
        samples = samples.groupby(["hand", "enrolls"]).head(2) if name == "Wilches" else samples
        qualities, sharpnesses, is_error = np.array(list(iter_trials(samples))).T
        remaining_count = (1 - DISCARDED_FRACTION) * len(is_error)
        curves = [compute_discard_curve(values, is_error) for values in (qualities, sharpnesses, 1 - is_error)]
        removed = [
            is_error.sum() - remaining_count * np.interp(DISCARDED_FRACTION, DISCARD_FRACTIONS, curve)
            for curve in curves
        ]
        attempt_count = len(DEGRADATIONS) * np.sum(~samples.enrolls)
        print_row(name, f"{len(is_error)}/{attempt_count}", int(is_error.sum()), *(f"{count:.0f}" for count in removed))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
