"""The paths of a study's files, relative to its root. dvc.yaml names the same ones."""

import os
from pathlib import Path, PurePosixPath

WEIGHTS_KEYWORDS = ("none", "imagenet", "shipped")  # any other value of `weights` is a path

PARAMS_FILE = Path("params.yaml")
PIPELINE_FILE = Path("dvc.yaml")
PRESETS_DIRECTORY = Path("presets")
PLUGINS_DIRECTORY = Path("methods")
IMAGES_DIRECTORY = Path("images")

CHECK_MARKER_FILE = Path("data/checked.txt")
DIGESTS_DIRECTORY = Path("data/digests")
WEIGHT_LINKS_DIRECTORY = Path("data/weights")
RAW_DIRECTORY = Path("data/raw")
SAMPLES_FILE = RAW_DIRECTORY / "samples.csv"
SPLIT_FILE = Path("data/split.csv")
DETECTIONS_DIRECTORY = Path("data/hands")
CROPS_FILE = DETECTIONS_DIRECTORY / "images.npy"
MASKS_FILE = DETECTIONS_DIRECTORY / "masks.npy"
CORRECTED_CROPS_FILE = Path("data/corrected.npy")
VARIANTS_DIRECTORY = Path("data/variants")
ACTIVATIONS_DIRECTORY = Path("data/activations")

RUNS_DIRECTORY = Path("runs")
COMBINED_DIRECTORY = Path("combined")
TRAINING_LOGS_DIRECTORY = Path("dvclive/plots/metrics")

SUMMARY_FILE = Path("metrics/summary.json")
VALIDATION_FILE = Path("metrics/validation.json")
MEAN_METRICS_FILE = Path("metrics/mean.json")
GATE_METRICS_FILE = Path("metrics/gate.json")
REPEATS_FILE = Path("metrics/repeats.json")
DET_POINTS_FILE = Path("metrics/plots/det.tsv")
CMC_POINTS_FILE = Path("metrics/plots/cmc.tsv")
AUDIT_FILE = Path("reports/audit.json")
QUALITY_FILE = Path("reports/quality.json")
DETAILS_FILE = Path("reports/details.json")
REPORT_FILE = Path("reports/index.html")

# Downloads and checkpoints. DVC_ROOT is the original workspace, also for a queued experiment.
SCRATCH_DIRECTORY = Path(os.environ.get("DVC_ROOT", "."), ".scratch")


def validate_path_inside(directory: Path, file: str) -> str:
    """Return `file` with forward slashes, or raise ValueError if it is outside `directory`, where DVC tracks it."""
    path = PurePosixPath(file.replace("\\", "/"))
    if not path.is_relative_to(directory.as_posix()) or ".." in path.parts:
        raise ValueError(f"must be a file in the study's {directory}/ directory, not {file}")
    return str(path)
