"""The silhouette of a synthetic hand, as uint8 masks of its parts.

Lengths are in hand radii, and the origin is the center of the dorsum. The knuckles point down, along +y.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from veinid.datasets.synthetic.drawing import Canvas, sample_offset

ELBOW_Y = -6.5  # just outside the canvas
FINGER_LENGTHS = np.array([0.93, 1.0, 0.94, 0.75])  # relative, starting with the index finger, which is on the left


def create_hand_canvas(scale: float) -> Canvas:
    """Return a canvas that fits a hand and its forearm, with `scale` pixels per hand radius."""
    return Canvas(-2.9 - 5.5j, 5.6 + 9.3j, scale)


@dataclass(frozen=True)
class Skeleton:
    """The joint positions of a hand. `knuckles` is complex, of shape (4,), and starts with the index finger."""

    knuckles: np.ndarray
    wrist: complex
    wrist_radius: float
    elbow: complex

    @classmethod
    def sample(cls, rng: np.random.Generator) -> Self:
        knuckle_x = np.array([-0.76, -0.25, 0.28, 0.77]) * rng.uniform(0.9, 1.08)
        knuckle_x += rng.normal(0, [0.01, 0.06, 0.06, 0.01])
        arch = rng.uniform(0.2, 1.7) * np.array([-0.01, 0.12, 0.03, -0.14]) + rng.normal(0, 0.025, 4)
        slant = rng.normal(0, 0.14) * knuckle_x
        wrist = 1j * rng.uniform(-1.75, -0.95)
        elbow = complex(rng.normal(0, 1.1), ELBOW_Y)
        return cls(knuckle_x + 1j * (0.88 + arch + slant), wrist, rng.uniform(0.52, 0.85), elbow)


def draw_forearm(rng: np.random.Generator, canvas: Canvas, skeleton: Skeleton) -> np.ndarray:
    joints = skeleton.wrist + np.array([0, 0.15, 1]) * (skeleton.elbow - skeleton.wrist)
    radii = skeleton.wrist_radius * np.array([1, rng.uniform(0.95, 1.1), rng.uniform(1.1, 1.6)])
    return canvas.draw_limb(joints, radii)


def draw_dorsum(rng: np.random.Generator, canvas: Canvas, skeleton: Skeleton) -> np.ndarray:
    """Return the mask from the wrist to the knuckles, which protrude from its lower edge."""
    index_knuckle, little_knuckle = skeleton.knuckles[[0, -1]]
    thumb_side = -rng.uniform(0.75, 1.2) + 1j * rng.uniform(-0.4, 0.1)
    little_finger_side = rng.uniform(0.78, 1.08) + 1j * rng.uniform(-0.4, 0.05)
    lower_edge = skeleton.knuckles + 1j * rng.uniform(0.03, 0.22)
    left_edge = _interpolate_parabola(skeleton.wrist - skeleton.wrist_radius, thumb_side, index_knuckle - 0.24)
    right_edge = _interpolate_parabola(
        little_knuckle + 0.23, little_finger_side, skeleton.wrist + skeleton.wrist_radius
    )
    mask = canvas.draw_polygon([*left_edge, *lower_edge, *right_edge])
    tip_radius, protrusion = rng.uniform(0.07, 0.21), rng.uniform(0.2, 0.3)
    for knuckle in skeleton.knuckles:
        tip = knuckle + 1j * (protrusion - tip_radius + rng.normal(0, 0.03))
        canvas.draw_limb([knuckle - 0.12j, tip], [0.25, tip_radius], mask)
    return mask


def _interpolate_parabola(start: complex, middle: complex, end: complex) -> np.ndarray:
    """Return 9 complex points on the parabola through `start`, `middle` and `end`."""
    t = np.linspace(-1, 1, 9)
    return middle + t * (end - start) / 2 + t**2 * ((start + end) / 2 - middle)


def draw_fingers(
    rng: np.random.Generator, canvas: Canvas, skeleton: Skeleton, length: float, spread: float
) -> np.ndarray:
    """Return the mask of the four fingers.

    `length` is the visible length of the middle finger, and `spread` the angle between adjacent fingers in radians.
    """
    mask, radius, tilt = canvas.create_mask(), rng.uniform(0.19, 0.26), rng.normal(0.03, 0.12)
    angles = tilt + spread * (np.array([-1.2, -0.25, 0.6, 1.8]) + rng.normal(0, 0.2, 4))
    for knuckle, relative_length, angle in zip(skeleton.knuckles, FINGER_LENGTHS, angles, strict=True):
        axis = 1j * np.exp(-1j * angle) * length * relative_length * rng.uniform(0.9, 1.1)
        joints = knuckle + np.array([-0.05, 0.5, 1]) * axis + [0, sample_offset(rng, 0.025), 0]
        radii = radius * np.array([1.05, 0.95, np.interp(length, [0.6, 2], [0.92, 0.7])])
        mask *= 1 - canvas.draw_limb(joints[1:], radii[1:] + 0.02)  # leaves a gap where two fingers touch
        canvas.draw_limb(joints, radii, mask)
    return mask


def draw_thumb(rng: np.random.Generator, canvas: Canvas, skeleton: Skeleton, spread: float) -> np.ndarray:
    """Return the mask of the thumb and its web. `spread` is 0 for an adducted thumb, and 1 for an abducted thumb."""
    base = skeleton.wrist + 0.5j - 0.3
    proximal_direction = 1j * np.exp(1j * (0.28 + 0.55 * spread + rng.normal(0, 0.07)))
    distal_direction = proximal_direction * np.exp(1j * rng.normal(0.4 * spread - 0.35, 0.17))
    joint = base + proximal_direction * rng.uniform(1.05, 1.4)
    tip = joint + distal_direction * rng.uniform(0.7 + 0.3 * spread, 1.35)
    mask = canvas.draw_limb([base, joint, tip], np.array([0.42, 0.29, 0.18]) * rng.uniform(0.85, 1.1))
    web = [base, joint, joint + 0.25 * distal_direction, -0.8 + 1j * rng.uniform(0, 0.45), 0]
    return canvas.draw_polygon(web, mask)
