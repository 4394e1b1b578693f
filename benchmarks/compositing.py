"""Real hands composited onto other backgrounds, and negative images, which show no hand.

None of this uses the scene generator that the detector was trained on.
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from scipy import ndimage

from benchmarks.real_datasets import Perturbation
from pretraining.detector.veindeep import LabeledFrame
from veinid.detection.image_io import has_image_suffix, read_frame
from veinid.detection.mask_ops import compute_edge_distance, to_uint8
from veinid.detection.thresholding import compute_hand_mask

MAX_PHOTO_SIZE = 1200  # pixels along the longer side


def read_photographs(directory: Path) -> list[np.ndarray]:
    """Return the images of `directory` as grayscale frames, downscaled to at most MAX_PHOTO_SIZE."""
    frames = [read_frame(path) for path in sorted(directory.iterdir()) if has_image_suffix(path.name)]
    return [resize_frame(frame, min(MAX_PHOTO_SIZE / max(frame.shape), 1)) for frame in frames]


def resize_frame(frame: np.ndarray, scale: float) -> np.ndarray:
    return cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


@cache
def generate_wood_texture(shape: tuple[int, int]) -> np.ndarray:
    grain = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), (3, 40))
    return 120 + 25 * grain / grain.std()


def replace_background(frame: np.ndarray, background: np.ndarray | float, mask: np.ndarray | None = None) -> np.ndarray:
    """Return the uint8 alpha blend of the hand over `background`. The default `mask` comes from thresholding."""
    if mask is None:
        mask = compute_hand_mask(frame, 0.2)
    alpha = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 1)
    return to_uint8(alpha * frame + (1 - alpha) * background)


def insert_small_hand(frame: np.ndarray, scene: np.ndarray, seed: int) -> np.ndarray:
    """Return `scene` resized to 1280×720, with the hand 60 to 120 pixels wide at a random position."""
    rng, mask = np.random.default_rng(seed), compute_hand_mask(frame, 0.2)
    scale = rng.uniform(30, 60) / compute_edge_distance(mask).max()
    small_frame, small_mask = resize_frame(frame, scale), resize_frame(mask, scale)
    scene = cv2.resize(scene, (1280, 720))
    top, left = rng.integers(0, np.subtract(scene.shape, small_frame.shape))
    region = np.s_[top : top + small_frame.shape[0], left : left + small_frame.shape[1]]
    scene[region] = replace_background(small_frame, scene[region], small_mask)
    return scene


def rotate_randomly(frame: np.ndarray, seed: int) -> np.ndarray:
    """Return `frame` rotated by a uniformly random angle, on a canvas that is enlarged to contain it."""
    return ndimage.rotate(frame, np.random.default_rng(seed).uniform(0, 360), order=1)


def build_background_perturbations(photos: list[np.ndarray]) -> dict[str, Perturbation]:
    """Return the perturbations by title. Many images share each background, as with a fixed camera."""

    def select_photo(index: int) -> np.ndarray:
        return photos[index % len(photos)]

    def composite_on_photo(frame: np.ndarray, index: int) -> np.ndarray:
        return replace_background(frame, cv2.resize(select_photo(index), frame.shape[::-1]))

    return {
        "On white": lambda frame, _: replace_background(frame, 235),
        "On grey": lambda frame, _: replace_background(frame, 128),
        "On wood grain": lambda frame, _: replace_background(frame, generate_wood_texture(frame.shape)),
        "On photographs": composite_on_photo,
        "With a border": lambda frame, index: np.pad(frame, 20, constant_values=(255, 128)[index % 2]),
        "With bars": lambda frame, _: np.pad(frame, ((96, 96), (0, 0)), constant_values=114),
        "Small in a photograph": lambda frame, index: insert_small_hand(frame, select_photo(index), index),
    }


def generate_negatives(datasets: dict[str, pd.DataFrame], photos: list[np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield (category, frame) pairs of frames that show no hand."""
    rng = np.random.default_rng(0)
    for photo in photos:
        yield "Photographs, whole and in parts", photo
        for _ in range(9):
            height, width = (np.array(photo.shape) * rng.uniform(0.25, 0.7)).astype(int)
            top, left = rng.integers(0, np.subtract(photo.shape, (height, width)))
            yield "Photographs, whole and in parts", photo[top : top + height, left : left + width]
    for path in map(Path, datasets["VeinDeep"].path):
        frame, pose = read_frame(path), LabeledFrame.read(path).pose
        x, y = int(pose.centre.real), int(pose.centre.imag)
        yield "VeinDeep: desks and floors", frame[y + int(3 * pose.radius) :]
        yield "VeinDeep: clothes and arms", frame[: y - int(2.5 * pose.radius), max(x - 90, 0) : x + 90]
    for path in map(Path, datasets["Open hands"].path):
        frame = read_frame(path)
        yield "Open hands: forearms and sleeves", frame[:, : frame.shape[1] // 3]
    for sigma in np.geomspace(0.3, 30, 50):
        noise = ndimage.gaussian_filter(rng.normal(size=(480, 640)), sigma)
        yield "Noise", to_uint8(128 + 35 * noise / noise.std())
