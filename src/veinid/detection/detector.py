"""The detector's two networks, which run on OpenCV's DNN module: input preprocessing and output decoding.

A network's input is a view: a box of the frame, resampled to `input_size`. Its output is a grid of square cells. Each
cell predicts whether it is at the center of a hand, that hand's pose, and the skin mask of the cell's own pixels.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from veinid.detection.hand import Pose
from veinid.detection.onnx_models import run_onnx_model

WEIGHTS_DIRECTORY = Path(__file__).with_name("weights")  # has a subdirectory for each `hand.detector_version`

# The channels of the output.
HAND_CHANNEL = 0  # logit
CLOSE_UP_CHANNEL = 1  # logit
OFFSET_CHANNELS = slice(2, 4)  # x and y from the cell to the hand's center, in radii
RADIUS_CHANNEL = 4  # log(radius / ANCHOR_RADIUS)
DIRECTION_CHANNELS = slice(5, 7)  # x and y
SKIN_CHANNELS = slice(7, None)  # one logit for each pixel of the cell

ANCHOR_RADIUS = 24  # in view pixels
MAX_DETECTIONS = 4
MIN_PEAK_CONFIDENCE = 0.15


@dataclass(frozen=True)
class DetectorNetwork:
    name: str  # stem of the ONNX file
    input_size: tuple[int, int]  # width and height of the view
    stride: int  # side of a cell, in view pixels

    def compute_cell_centers(self) -> np.ndarray:
        """Return the center of each output cell in view pixels, (rows, columns) complex."""
        x, y = (np.arange(self.stride / 2, length, self.stride) for length in self.input_size)
        return x + 1j * y[:, None]

    def get_weights_file(self, version: int) -> Path:
        return WEIGHTS_DIRECTORY / str(version) / f"{self.name}.onnx"

    def run(self, view: np.ndarray, version: int) -> np.ndarray:
        """Return the output for a (height, width) view, (channels, rows, columns) float32."""
        return run_onnx_model(self.get_weights_file(version), preprocess_view(view)[None])[0]


PROPOSAL_NETWORK = DetectorNetwork("survey", (160, 128), stride=8)  # its view is the full frame, or a tile
REFINEMENT_NETWORK = DetectorNetwork("inspection", (96, 96), stride=4)  # its view is one upright hand, 4 radii wide


def preprocess_view(view: np.ndarray) -> np.ndarray:
    """Return brightness and local contrast, (2, height, width) float32. Both are invariant to gain and bit depth."""
    view = view.astype(np.float32)
    gray_levels = np.sort(view[::2, ::2], axis=None)
    black_level = float(gray_levels[len(gray_levels) // 200])
    white_level = float(gray_levels[-len(gray_levels) // 200])
    normalized = (view - black_level) / max(white_level - black_level, 1e-6)
    brightness = np.sqrt(normalized.clip(0, 1.2) + 0.02)
    highpass = brightness - cv2.blur(brightness, (7, 7))
    contrast = highpass / (cv2.blur(np.abs(highpass), (11, 11)) + 0.01)
    return np.stack([4 * (brightness - brightness.mean()), contrast / 2])


def decode_detections(
    network: DetectorNetwork, output: np.ndarray, box: np.ndarray, near: Pose | None = None
) -> Iterator[tuple[float, Pose]]:
    """Yield (confidence, pose in frame pixels) for each peak in the output for a view of `box`, highest peak first.

    At least one detection is yielded. Its pose is a weighted mean over the cells around the peak. If `near` is given,
    cells 1.2 radii or more from its center are ignored.
    """
    step, corner = complex(*box[:, 0]) / network.input_size[0], complex(*box[:, 2])
    rotation = step / abs(step)
    cell_centers = corner + step * network.compute_cell_centers()
    radii = abs(step) * ANCHOR_RADIUS * np.exp(output[RADIUS_CHANNEL].clip(-3, 3))
    hand_centers = cell_centers + radii * rotation * (output[OFFSET_CHANNELS][0] + 1j * output[OFFSET_CHANNELS][1])
    directions = rotation * (output[DIRECTION_CHANNELS][0] + 1j * output[DIRECTION_CHANNELS][1])
    probabilities = sigmoid(output[HAND_CHANNEL])
    if near is not None:
        distances = np.abs(cell_centers - near.centre)
        probabilities[distances >= 1.2 * near.radius] = 0
    for _ in range(MAX_DETECTIONS):
        peak = np.unravel_index(probabilities.argmax(), probabilities.shape)
        distances = np.abs(cell_centers - hand_centers[peak])
        voting_radius = max(radii[peak], 1.5 * network.stride * abs(step))
        weights = probabilities**2 * np.clip(1 - distances / voting_radius, 0, 1) + 1e-12
        weights /= weights.sum()
        center, radius, direction = (np.sum(weights * values) for values in (hand_centers, radii, directions))
        pose = Pose(complex(center), float(radius), complex(np.exp(1j * np.angle(direction))))
        yield float(np.sum(weights * probabilities)), pose
        # Non-maximum suppression.
        probabilities = probabilities * (distances > 1.2 * voting_radius)
        probabilities[peak] = 0
        if probabilities.max() < MIN_PEAK_CONFIDENCE:
            return


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2
