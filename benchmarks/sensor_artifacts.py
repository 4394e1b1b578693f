"""Synthetic sensor artifacts, which are identical in every frame, and marks on the skin, which move with the hand.

An artifact maps a frame's (height, width) to a float gain that multiplies the frame.
"""

from collections.abc import Callable
from functools import cache, partial

import cv2
import numpy as np
from scipy import ndimage

from veinid.detection.detect import detect_hand
from veinid.detection.hand import make_frame_box, to_relative_box
from veinid.detection.mask_ops import to_uint8
from veinid.detection.resampling import warp_box

Shape = tuple[int, int]
Artifact = Callable[[Shape], np.ndarray]

MARK_SIZE = 200  # pixels
MARKS = {  # the shape and the opacity
    "A stamp, 20% dark": ("stamp", 0.2),
    "A stamp, 7% dark": ("stamp", 0.07),
    "A tattoo": ("tattoo", 0.3),
    "A plaster": ("plaster", 0.3),
}


@cache
def generate_smears(shape: Shape, opacity: float, seed: int) -> np.ndarray:
    """Return the gain of six quadratic Bézier curves across the center, each 1.5% of the frame height wide."""
    rng, canvas = np.random.default_rng(seed), np.zeros(shape, np.uint8)
    t = np.linspace(0, 1, 50)[:, None]
    for _ in range(6):
        start, control, end = rng.uniform(0.2, 0.8, (3, 2)) * shape[::-1]
        curve = (1 - t) ** 2 * start + 2 * t * (1 - t) * control + t**2 * end
        cv2.polylines(canvas, [curve.astype(np.int32)], False, 255, round(0.015 * shape[0]))
    return 1 - opacity * ndimage.gaussian_filter(canvas / 255, 0.004 * shape[0])


@cache
def generate_caption(shape: Shape, seed: int) -> np.ndarray:
    """Return the gain of a line of black text near the center."""
    origin = shape[1] // 5, round(shape[0] * np.random.default_rng(seed).uniform(0.45, 0.6))
    canvas = np.zeros(shape, np.uint8)
    cv2.putText(canvas, f"CAM {seed} 2027-01-04", origin, cv2.FONT_HERSHEY_SIMPLEX, shape[0] / 400, 255, 3)
    return 1 - canvas / 255


@cache
def generate_flicker(shape: Shape, seed: int) -> np.ndarray:
    """Return the (height, 1) gain of horizontal bands."""
    period = 40 - 7 * (seed % 3)  # rows
    return 0.95 + 0.05 * np.sin(2 * np.pi * np.arange(shape[0])[:, None] / period)


@cache
def generate_fixed_pattern_noise(shape: Shape, seed: int) -> np.ndarray:
    """Return the gain of smooth noise with a standard deviation of 3%."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 0.006 * shape[0])
    return 1 + 0.03 * noise / noise.std()


def build_artifacts(seed: int) -> dict[str, Artifact]:
    return {
        "Smears, 10% dark": partial(generate_smears, opacity=0.1, seed=seed),
        "Smears, 25% dark": partial(generate_smears, opacity=0.25, seed=seed),
        "A caption": partial(generate_caption, seed=seed),
        "Flicker": partial(generate_flicker, seed=seed),
        "Fixed-pattern noise": partial(generate_fixed_pattern_noise, seed=seed),
    }


def apply_artifact(frame: np.ndarray, artifact: Artifact | None) -> np.ndarray:
    """Return `frame` times the artifact's gain as uint8, or `frame` itself if `artifact` is None."""
    return frame if artifact is None else to_uint8(frame * artifact(frame.shape))


def draw_mark(name: str) -> np.ndarray:
    """Return the (MARK_SIZE, MARK_SIZE) gain of a mark, on a square that is two hand radii wide."""
    canvas, center = np.zeros((MARK_SIZE, MARK_SIZE), np.uint8), MARK_SIZE // 2
    shape, opacity = MARKS[name]
    if shape == "stamp":
        corners = center + 55 * np.exp(4j * np.pi / 5 * np.arange(5)).view(float).reshape(5, 2)
        cv2.circle(canvas, (center, center), 55, 255, 6)
        cv2.polylines(canvas, [corners.astype(np.int32)], True, 255, 6)
    elif shape == "tattoo":
        for row, text in enumerate(("Love", "2027")):
            cv2.putText(canvas, text, (25, 90 + 65 * row), cv2.FONT_HERSHEY_SIMPLEX, 2, 255, 2)
    else:
        cv2.rectangle(canvas, (30, 70), (170, 125), 150, cv2.FILLED)
        cv2.rectangle(canvas, (75, 78), (125, 117), 255, cv2.FILLED)
    return 1 - opacity * cv2.GaussianBlur(canvas / 255, (0, 0), 1.5)


def apply_mark(frame: np.ndarray, name: str) -> np.ndarray:
    """Return `frame` with a mark on the back of its hand, so that the mark moves with the hand."""
    box = to_relative_box(make_frame_box(frame), detect_hand(frame).pose.to_box(2, 2), (MARK_SIZE, MARK_SIZE))
    return to_uint8(frame * (1 - warp_box(1 - draw_mark(name), box, frame.shape[::-1])))
