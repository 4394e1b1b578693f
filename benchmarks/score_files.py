"""The time and memory of `veinid evaluate` on synthetic score files, beside bob and pyeer. It needs Linux.

python -m benchmarks.score_files PEER_PYTHON [ROW_COUNT]

bob is licensed under the GPL and needs an older Python, so PEER_PYTHON is the interpreter of a separate environment:
python3.11 -m pip install bob.bio.base pyeer "scikit-learn<1.6"
"""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from math import isqrt
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from benchmarks.common import print_header, print_row

DEFAULT_ROW_COUNT = 10_000_000
IMAGES_PER_HAND = 4
SAMPLED_PAIR_HAND_COUNT = 10_000
SAMPLED_PAIR_MATED_FRACTION = 0.01
MATED_SCORE_MEAN = 4.0  # in standard deviations, for an EER of 2.3%
FILE_NAME_BY_FORMAT = {"CSV": "scores.csv", "4 columns": "scores-4.txt", "5 columns": "scores-5.txt"}
FORMATS_BY_PAIR_LIST = {"All against all": ("CSV", "4 columns"), "Chosen pairs": ("5 columns",)}
PYEER_FILE_NAMES = ("mated.txt", "non-mated.txt")


@dataclass(frozen=True)
class Measurement:
    cpu_seconds: float
    wall_seconds: float
    peak_gigabytes: float
    output: dict[str, Any]


def generate_pairs(pair_list: str, row_count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the probe's and the reference's image number for about `row_count` distinct pairs of two images."""
    if pair_list == "All against all":
        return np.nonzero(~np.eye(isqrt(row_count) + 1, dtype=bool))
    image_count = SAMPLED_PAIR_HAND_COUNT * IMAGES_PER_HAND
    probes, references = rng.integers(image_count, size=(2, int(1.02 * row_count)))
    is_mated = rng.random(len(probes)) < SAMPLED_PAIR_MATED_FRACTION
    references[is_mated] = (probes - probes % IMAGES_PER_HAND + references % IMAGES_PER_HAND)[is_mated]
    pair_codes = np.unique((probes * image_count + references)[probes != references])
    return np.divmod(rng.permutation(pair_codes)[:row_count], image_count)


def write_score_files(pair_list: str, row_count: int, directory: Path) -> None:
    """Write the same scores in each of the list's formats, and as the two files of bare scores that pyeer reads."""
    rng = np.random.default_rng(0)
    probes, references = generate_pairs(pair_list, row_count, rng)
    images = range(max(probes.max(), references.max()) + 1)
    hands = pl.Series([f"hand{image // IMAGES_PER_HAND:05d}" for image in images])
    keys = hands + pl.Series([f"_{image % IMAGES_PER_HAND}" for image in images])
    is_mated = probes // IMAGES_PER_HAND == references // IMAGES_PER_HAND
    rows = pl.DataFrame(
        {
            "bio_ref_subject_id": hands[references],
            "bio_ref_template_id": keys[references],
            "probe_subject_id": hands[probes],
            "probe_template_id": keys[probes],
            "score": rng.normal(MATED_SCORE_MEAN * is_mated).round(9),
        }
    )
    for file_format in FORMATS_BY_PAIR_LIST[pair_list]:
        is_csv = file_format == "CSV"
        columns = rows.drop("bio_ref_template_id") if file_format == "4 columns" else rows
        columns.write_csv(directory / FILE_NAME_BY_FORMAT[file_format], include_header=is_csv, separator=" ,"[is_csv])
    for name, mask in zip(PYEER_FILE_NAMES, (is_mated, ~is_mated), strict=True):
        rows.select("score").filter(mask).write_csv(directory / name, include_header=False)


def measure_command(*command: str | Path) -> Measurement:
    """Run a command that prints JSON, and return the resource usage of its whole process."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        stdout = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    cpu_seconds, wall_seconds = usage.ru_utime + usage.ru_stime, time.perf_counter() - start
    return Measurement(cpu_seconds, wall_seconds, usage.ru_maxrss * 1024 / 1e9, json.loads(stdout))


def print_measurement(labels: tuple[str, ...], measurement: Measurement, veinid: Measurement) -> None:
    output = measurement.output
    eer, fnmr = (
        (output["pair_eer"], output["pair_fnmr"]["1e-3"]) if measurement is veinid else (output["eer"], output["fnmr"])
    )
    print_row(
        *labels,
        f"{measurement.cpu_seconds:.1f} s",
        f"{output['import_seconds']:.1f} s" if "import_seconds" in output else "",
        f"{measurement.cpu_seconds / veinid.cpu_seconds:.1f}×",
        f"{measurement.wall_seconds:.1f} s",
        f"{measurement.peak_gigabytes:.2f} GB",
        f"{eer:.3%}",
        f"{fnmr:.3%}",
    )


def main(peer_interpreter: str, row_count: int) -> None:
    peer_command = peer_interpreter, "-W", "ignore", Path(__file__).with_name("score_files_peer.py")
    print_header("Pairs", "Format", "Tool", "CPU time", "Imports", "Ratio", "Wall time", "Peak memory", "EER", "FNMR")
    for pair_list, file_formats in FORMATS_BY_PAIR_LIST.items():
        with TemporaryDirectory() as directory:
            # In another process, because a child's peak memory starts at that of its parent.
            with ProcessPoolExecutor(1) as executor:
                executor.submit(write_score_files, pair_list, row_count, Path(directory)).result()
            pyeer = measure_command(*peer_command, "pyeer", *(Path(directory, name) for name in PYEER_FILE_NAMES))
            for file_format in file_formats:
                path = Path(directory, FILE_NAME_BY_FORMAT[file_format])
                veinid = measure_command(Path(sys.executable).with_name("veinid"), "evaluate", path, "--json")
                measurements = {"veinid": veinid, "bob": measure_command(*peer_command, "bob", path), "pyeer": pyeer}
                for tool, measurement in measurements.items():
                    print_measurement((pair_list, file_format, tool), measurement, veinid)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else DEFAULT_ROW_COUNT)
