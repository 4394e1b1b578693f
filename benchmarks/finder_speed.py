"""The detector's latency on one CPU core, compared with MediaPipe Hands. It requires Linux.

python -m benchmarks.finder_speed DATA_DIRECTORY MEDIAPIPE_PYTHON

MEDIAPIPE_PYTHON is the interpreter of a separate environment: pip install mediapipe==0.10.14
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from benchmarks.common import measure_median_seconds, print_header, print_row
from benchmarks.real_datasets import load_datasets
from veinid.detection.cascade import detect_with_cascade
from veinid.detection.detect import DEFAULT_HAND_PARAMS, detect_hand
from veinid.detection.image_io import read_frame
from veinid.detection.mask_ops import to_uint8

FRAME_COUNT = 40
REPEAT_COUNT = 3


def time_mediapipe(interpreter: str, frames: list[np.ndarray]) -> float:
    """Return MediaPipe's median seconds per frame. It requires uint8 frames, and the conversion is not timed."""
    with TemporaryDirectory() as directory:
        frames_file = Path(directory, "frames.npy")
        np.save(frames_file, [to_uint8(frame * (255 / np.percentile(frame, 99))) for frame in frames])
        command: list[str | Path] = [interpreter, Path(__file__).with_name("mediapipe_peer.py"), frames_file]
        return float(subprocess.check_output(command, stderr=subprocess.DEVNULL))


def main(data_directory: Path, mediapipe_interpreter: str) -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    cv2.setNumThreads(1)
    print_header("Dataset", "MediaPipe, ms", "Detection, ms", "Speedup", "Detection and quality check, ms")
    for name, samples in load_datasets(data_directory).items():
        frames = [read_frame(Path(path)) for path in samples.path[:: len(samples) // FRAME_COUNT][:FRAME_COUNT]]
        mediapipe_seconds = time_mediapipe(mediapipe_interpreter, frames)
        detect = partial(detect_with_cascade, version=DEFAULT_HAND_PARAMS.detector_version)
        detection_seconds = measure_median_seconds(detect, frames * REPEAT_COUNT)
        total_seconds = measure_median_seconds(detect_hand, frames * REPEAT_COUNT)
        print_row(
            name,
            f"{1e3 * mediapipe_seconds:.1f}",
            f"{1e3 * detection_seconds:.1f}",
            f"{mediapipe_seconds / detection_seconds:.1f}×",
            f"{1e3 * total_seconds:.1f}",
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
