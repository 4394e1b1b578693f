"""The speed of ridge compared with bob.bio.vein on all cores, and the cold-start latency of `veinid identify`.

python -m benchmarks.ridge_speed WILCHES_DIRECTORY BOB_PYTHON

bob is licensed under the GPL, so BOB_PYTHON is the interpreter of a separate environment:
pip install bob.bio.vein "scikit-learn<1.6"
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.common import load_preset_settings, measure_median_seconds, print_header, print_row, time_call
from veinid.core.progress import map_parallel
from veinid.datasets import wilches
from veinid.detection.detect import detect_hand
from veinid.detection.image_io import read_frame
from veinid.gallery import Gallery
from veinid.matching.ridge.compare import compare_templates
from veinid.matching.ridge.template import extract_template
from veinid.preprocessing.crop import crop_hand

BOB_IMAGE_COUNT = 60
COLD_START_COUNT = 9


def time_bob(interpreter: str, frames: list[np.ndarray]) -> dict[str, float]:
    """Return the seconds that bob_peer.py prints. It gets 224×224 crops and masks, so they exclude detection."""
    hand_params = load_preset_settings("quick").hand
    subset = frames[:: len(frames) // BOB_IMAGE_COUNT][:BOB_IMAGE_COUNT]
    crops = [crop_hand(frame, detect_hand(frame), hand_params) for frame in subset]
    with TemporaryDirectory() as directory:
        crops_file = Path(directory, "crops.npy")
        np.save(crops_file, [(crop.image, crop.mask) for crop in crops])
        command: list[str | Path] = [interpreter, Path(__file__).with_name("bob_peer.py"), crops_file]
        return json.loads(subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"}))


def report_matcher_speed(samples: pd.DataFrame, frames: list[np.ndarray], bob_interpreter: str) -> None:
    bob_seconds = time_bob(bob_interpreter, frames)
    extraction_seconds, templates = time_call(
        lambda: list(map_parallel(extract_template, frames, description="extract"))
    )
    references = [templates[row] for row in samples.index[samples.session == 1]]
    probes = [templates[row] for row in samples.index[samples.session != 1]]
    comparison_seconds, scores = time_call(compare_templates, probes, references)

    print_header("Operation", "ridge", "bob.bio.vein", "Speedup")
    ridge_ms, bob_ms = 1e3 * extraction_seconds / len(frames), 1e3 * bob_seconds["template"]
    print_row("Template extraction", f"{ridge_ms:.1f} ms", f"{bob_ms:.0f} ms", f"{bob_ms / ridge_ms:.0f}×")
    for name in ("same search range", "default"):
        bob_comparison_seconds = bob_seconds[name] * scores.size
        print_row(
            f"{scores.size} pairs, bob: {name}",
            f"{comparison_seconds:.1f} s",
            f"{bob_comparison_seconds:.0f} s",
            f"{bob_comparison_seconds / comparison_seconds:.0f}×",
        )


def report_cold_start(samples: pd.DataFrame, frames: list[np.ndarray], wilches_directory: Path) -> None:
    with TemporaryDirectory() as directory:
        gallery = Gallery(Path(directory, "gallery"))
        for hand, references in samples[samples.session == 1].groupby("hand"):
            gallery.enroll(hand, [frames[row] for row in references.index], force=True)
        command: list[str | Path] = [Path(sys.executable).with_name("veinid"), "identify", gallery.path]
        probe_files = [wilches_directory / path for path in samples.path[samples.session != 1][:COLD_START_COUNT]]
        seconds = measure_median_seconds(lambda file: subprocess.check_output([*command, file]), probe_files)
        print(f"\nA cold `veinid identify` on {len(gallery.hands())} hands of 4 images: {seconds:.2f} s")


def main(wilches_directory: Path, bob_interpreter: str) -> None:
    samples = wilches.list_samples()
    frames = [read_frame(wilches_directory / path) for path in samples.path]
    report_matcher_speed(samples, frames, bob_interpreter)
    report_cold_start(samples, frames, wilches_directory)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
