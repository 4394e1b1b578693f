"""The four real datasets, split into references and probes, and the perturbations that the benchmarks apply."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from pretraining.detector.veindeep import TRAINING_PEOPLE
from veinid.datasets import wilches
from veinid.datasets.directory.labels import label_directory
from veinid.detection.mask_ops import blur_masked, compute_edge_distance, to_uint8
from veinid.detection.thresholding import compute_hand_mask

Perturbation = Callable[[np.ndarray, int], np.ndarray]  # takes a frame and its index, which selects the direction


def load_datasets(data_directory: Path) -> dict[str, pd.DataFrame]:
    """Return each dataset's samples table, with the boolean columns `enrolls` (a reference) and `held_out`.

    `data_directory` contains wilches/, open-hands/, close-ups/ and veindeep/.
    """
    wilches_samples = wilches.list_samples()
    open_hands = label_directory(data_directory / "open-hands")
    close_ups = label_directory(data_directory / "close-ups")
    veindeep = label_directory(data_directory / "veindeep/ir", "p{person}_{side}_{time}_ir_raw")
    veindeep.loc[veindeep["sample"].str.startswith("p08_r_1474939260397"), "hand"] = "08/L"  # corrects a label error
    veindeep = veindeep.sort_values(["hand", "sample"])
    return {
        "Wilches": wilches_samples.assign(
            path=[str(data_directory / "wilches" / path) for path in wilches_samples.path],
            enrolls=wilches_samples.session == 1,
            held_out=wilches_samples.person.isin(wilches.HELD_OUT_PEOPLE),
        ),
        "Open hands": open_hands.assign(
            enrolls=open_hands.groupby("hand").cumcount() < 2, held_out=open_hands.hand > "s10"
        ),
        "Close-ups": close_ups.assign(enrolls=close_ups.groupby("hand").cumcount() < 1, held_out=close_ups.hand > "h2"),
        "VeinDeep": veindeep.assign(
            enrolls=veindeep.groupby("hand").cumcount() < 1, held_out=~veindeep.person.astype(int).isin(TRAINING_PEOPLE)
        ),
    }


def split_probes_and_references(samples: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    return samples[~samples.enrolls], samples[samples.enrolls]


def apply_identity(frame: np.ndarray, _: int) -> np.ndarray:
    return frame


def transform_frame(
    frame: np.ndarray, angle: float = 0, scale: float = 1, shift_x: float = 0, shift_y: float = 0
) -> np.ndarray:
    """Rotate `frame` by `angle` degrees and scale it about its center, then shift it by fractions of its size."""
    height, width = frame.shape
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), angle, scale)
    matrix[:, 2] += shift_x * width, shift_y * height
    return cv2.warpAffine(frame, matrix, (width, height))


def blur_veins(frame: np.ndarray, relative_sigma: float) -> np.ndarray:
    """Blur the skin by `relative_sigma` times the hand's radius, and add sensor noise. The outline stays sharp."""
    mask = compute_hand_mask(frame, 0.2)
    sigma = float(compute_edge_distance(mask).max()) * relative_sigma
    noise = np.random.default_rng(0).normal(0, 2, frame.shape)
    return np.where(mask, to_uint8(blur_masked(frame, mask, sigma) + noise), frame)


def compress_jpeg(frame: np.ndarray, quality: int) -> np.ndarray:
    """Return the uint8 `frame` after a JPEG round trip."""
    _, encoded = cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, quality])
    decoded = cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE)
    assert decoded is not None
    return decoded


# These apply to the probes only.
PROBE_PERTURBATIONS: dict[str, Perturbation] = {
    "Shifted by a tenth on both axes": lambda frame, index: transform_frame(
        frame, shift_x=0.1 * (-1) ** index, shift_y=0.1 * (-1) ** (index // 2)
    ),
    "Rotated 20°": lambda frame, index: transform_frame(frame, angle=20 * (-1) ** index),
    "Scaled 15%": lambda frame, index: transform_frame(frame, scale=1 + 0.15 * (-1) ** index),
    "Dimmed to half": lambda frame, _: frame // 2,
    "JPEG at quality 60": lambda frame, _: compress_jpeg(frame, 60),
    "Veins blurred by 1/8 of the hand's radius": lambda frame, _: blur_veins(frame, 1 / 8),
    "Veins blurred by 1/4": lambda frame, _: blur_veins(frame, 1 / 4),
}
# These apply to the probes and the references.
DATASET_PERTURBATIONS: dict[str, Perturbation] = {
    "All rotated 90°": lambda frame, _: np.rot90(frame).copy(),
    "All halved in size": lambda frame, _: cv2.resize(frame, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
}
