"""The record of the run directories that a stage read.

dvc.yaml can depend only on the whole of runs/, so DVC also reports such a stage as changed when a run directory of an
earlier grid is added or removed. The commands that read results use this record to distinguish the two cases.
"""

from collections.abc import Iterable
from pathlib import Path

from veinid.core.files import compute_file_digest, write_json

INPUTS_FILE = "inputs.json"


def record_inputs(output_directory: Path, run_directories: Iterable[Path]) -> None:
    """Write the digest of each run's run.json and .npz files to INPUTS_FILE in `output_directory`."""
    paths = [
        path for directory in run_directories for path in (directory / "run.json", *sorted(directory.glob("*.npz")))
    ]
    write_json(output_directory / INPUTS_FILE, {path.as_posix(): compute_file_digest(path) for path in paths})
