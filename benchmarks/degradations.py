"""Degradations of a frame that a user can cause. Each takes a severity from 0 to 1."""

from collections.abc import Callable

import cv2
import numpy as np

from veinid.detection.hand import Pose
from veinid.detection.mask_ops import to_uint8

Degradation = Callable[[np.ndarray, Pose, float, np.random.Generator], np.ndarray]


def add_sensor_noise(frame: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return to_uint8(frame + 1.5 * rng.standard_normal(frame.shape, np.float32))


def defocus(frame: np.ndarray, pose: Pose, severity: float, rng: np.random.Generator) -> np.ndarray:
    return add_sensor_noise(cv2.GaussianBlur(frame, (0, 0), 0.1 + 0.09 * severity * pose.radius), rng)


def overexpose(frame: np.ndarray, pose: Pose, severity: float, rng: np.random.Generator) -> np.ndarray:
    return add_sensor_noise(frame * np.float32(1 + 0.6 * severity), rng)


def underexpose(frame: np.ndarray, pose: Pose, severity: float, rng: np.random.Generator) -> np.ndarray:
    return add_sensor_noise(frame * np.float32(0.06**severity), rng)


def occlude(frame: np.ndarray, pose: Pose, severity: float, rng: np.random.Generator) -> np.ndarray:
    """Cover the hand from the wrist with a dark sleeve, which reaches past the center at full severity."""
    y, x = np.indices(frame.shape)
    distance = ((x + 1j * y - pose.centre) / (pose.direction or 1j)).real / pose.radius
    return add_sensor_noise(np.where(distance < 1.5 * severity - 1.2, frame // 8, frame), rng)


def move_away(frame: np.ndarray, pose: Pose, severity: float, rng: np.random.Generator) -> np.ndarray:
    """Shrink the frame, until the hand's radius is 17 pixels at full severity."""
    scale = (17 / pose.radius) ** severity
    return add_sensor_noise(cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), rng)


DEGRADATIONS: dict[str, Degradation] = {
    "Out of focus": defocus,
    "Too bright": overexpose,
    "Too dark": underexpose,
    "Partly hidden": occlude,
    "Too far": move_away,
}
