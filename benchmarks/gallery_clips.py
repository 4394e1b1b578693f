"""A gallery's error rates on clips that are made from real frames, and its frame rate.

python -m benchmarks.gallery_clips DATA_DIRECTORY
"""

import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pandas as pd

from benchmarks.common import print_header, print_row
from benchmarks.degradations import add_sensor_noise
from benchmarks.real_datasets import load_datasets, split_probes_and_references, transform_frame
from benchmarks.ridge_accuracy import format_rate
from veinid.detection.image_io import read_frame
from veinid.gallery import Gallery, UnusableImage

FRAME_COUNT = 8  # per clip
NON_MATED_CLIP_COUNT = 200


def make_clip(path: str, rng: np.random.Generator) -> list[np.ndarray]:
    """Return copies of a frame at random poses, each with its own blur and noise."""
    frame, frames = read_frame(Path(path)), []
    for _ in range(FRAME_COUNT):
        moved = transform_frame(frame, rng.uniform(-8, 8), rng.uniform(0.95, 1.05), *rng.uniform(-0.03, 0.03, 2))
        frames.append(add_sensor_noise(cv2.GaussianBlur(moved, (0, 0), rng.uniform(0.1, 3)), rng))
    return frames


def identify_clip(gallery: Gallery, frames: list[np.ndarray]) -> str | None:
    with suppress(UnusableImage):
        return gallery.identify(frames).match
    return None


def measure_frame_rate(gallery: Gallery, frames: list[np.ndarray]) -> float:
    """Return the frames per second of CPU time for one decision on `frames`, repeated eight times as one clip."""
    start = time.process_time()
    identify_clip(gallery, 8 * frames)
    return 8 * len(frames) / (time.process_time() - start)


def report_clips(name: str, samples: pd.DataFrame, gallery: Gallery) -> None:
    """Enroll half of the people, and search with clips of them, of the others, and of two hands in turn."""
    rng, people = np.random.default_rng(0), samples.person.unique()
    probes, references = split_probes_and_references(samples[samples.person.isin(people[: len(people) // 2])])
    gallery.enroll_all(zip(references.hand, references.path, strict=True))
    mated = probes.sample(40, random_state=rng)
    non_mated_paths = samples.path[~samples.person.isin(references.person)]
    non_mated_paths = np.resize(rng.permutation(non_mated_paths), NON_MATED_CLIP_COUNT)
    false_positives = [identify_clip(gallery, make_clip(path, rng)) is not None for path in non_mated_paths]
    mixed_clips = (
        make_clip(first, rng) + make_clip(second, rng)
        for first, second in zip(mated.path[:20], non_mated_paths, strict=False)
    )
    print_row(
        name,
        format_rate([identify_clip(gallery, make_clip(row.path, rng)) == row.hand for row in mated.itertuples()]),
        format_rate(false_positives),
        format_rate([identify_clip(gallery, frames) is not None for frames in mixed_clips]),
        f"{measure_frame_rate(gallery, make_clip(mated.path.iloc[0], rng)):.0f}",
    )


def main(data_directory: Path) -> None:
    datasets = load_datasets(data_directory)
    print_header("Dataset", "TPIR", "FPIR", "Two hands: matches", "Frames per second")
    for name, samples in (("Wilches", datasets["Wilches"].query("held_out")), ("Open hands", datasets["Open hands"])):
        with TemporaryDirectory() as directory:
            report_clips(name, samples, Gallery(Path(directory, "gallery")))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
