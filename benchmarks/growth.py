"""The time and peak memory of each stage, on synthetic data ten times the size of Wilches.

python -m benchmarks.growth STUDY_DIRECTORY [PEOPLE] [MATCHER]

It creates a study in STUDY_DIRECTORY, which requires 25 GB, and runs the stages without DVC. It skips the stages that
the file STUDY_DIRECTORY/done lists.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.common import print_header, print_row
from veinid.study.scaffold import create_study

DEFAULT_PERSON_COUNT = 1130
DEFAULT_MATCHER = "lbp"
IMAGES_PER_HAND = 7


def build_preset(person_count: int, matcher: str) -> dict[str, Any]:
    synthetic_params = {"people": person_count, "sessions": 1, "images": IMAGES_PER_HAND, "variation": 1.0}
    return {
        "extends": "wilches",
        "data": {"source": "synthetic", "synthetic": synthetic_params},
        "grid": {"networks": ["6conv2fc"], "variants": ["inhclahe"], "matchers": [matcher]},
        "train": {"epochs": 1},
        "matchers": {"lbp": {"reach": 0}},  # a full-size score table, at a low cost per comparison
    }


def list_stages(matcher: str) -> list[str]:
    """Return each stage with its arguments, in dependency order."""
    return [
        "check",
        "download",
        "locate",
        "split",
        "bias",
        "variants",
        "audit",
        "train 6conv2fc inhclahe",
        "activations bandpass",
        "pool psp_lmp bandpass",
        f"match {matcher}",
        "combine",
        "evaluate",
        "report",
    ]


def measure_stage(study_directory: Path, stage: str) -> tuple[float, float]:
    """Run `stage`, and return its seconds and the peak RSS in GB of its largest process, mapped files included."""
    command = [sys.executable, "-m", "veinid.stages", *stage.split()]
    start = time.monotonic()
    process = subprocess.Popen(command, cwd=study_directory, stdout=sys.stderr)
    _, wait_status, usage = os.wait4(process.pid, 0)
    if wait_status:
        sys.exit(f"stage `{stage}` failed with exit code {os.waitstatus_to_exitcode(wait_status)}")
    return time.monotonic() - start, usage.ru_maxrss / 2**20


def main(study_directory: Path, person_count: int, matcher: str) -> None:
    if not study_directory.exists():
        create_study(study_directory, build_preset(person_count, matcher))
    completed_stages_file = study_directory / "done"
    completed_stages_file.touch()
    hand_count = 2 * person_count
    print_header(f"Stage, on {IMAGES_PER_HAND * hand_count} images of {hand_count} hands", "Seconds", "Peak GB")
    for stage in list_stages(matcher):
        if stage in completed_stages_file.read_text().splitlines():
            continue
        seconds, peak_gb = measure_stage(study_directory, stage)
        print_row(stage, f"{seconds:.0f}", f"{peak_gb:.1f}")
        with completed_stages_file.open("a") as file:
            file.write(f"{stage}\n")


if __name__ == "__main__":
    main(
        Path(sys.argv[1]),
        int(sys.argv[2]) if sys.argv[2:] else DEFAULT_PERSON_COUNT,
        sys.argv[3] if sys.argv[3:] else DEFAULT_MATCHER,
    )
