"""The types of a detected hand, and the geometry of boxes.

A point or vector is the complex number x + iy, in pixels from the frame's top left corner.
A box is a (2, 3) float64 affine map from the unit square into the frame.
"""

from dataclasses import dataclass

import numpy as np

from veinid.core.errors import UserError

DOWN = 1j
MIN_HAND_RADIUS = 16  # in frame pixels; at that size a vein is one pixel wide


class UnusableImage(UserError):
    """A failure to acquire (FTA). The message is the reason for rejecting the image."""


@dataclass(frozen=True)
class Pose:
    """The position, size and orientation of a hand.

    `centre` is the center of the back of the hand, and `radius` is half its width. `direction` is the unit vector from
    the wrist to the knuckles, or None for a close-up.
    """

    centre: complex
    radius: float
    direction: complex | None

    @property
    def x_axis(self) -> complex:
        """Return the vector of one radius along the x axis of an image in which the knuckles point down."""
        return self.radius * (self.direction or DOWN) / DOWN

    def to_box(self, width: float, length: float, forward: float = 0) -> np.ndarray:
        """Return a box around the hand with the wrist at its top, shifted by `forward` toward the knuckles.

        All three arguments are in radii.
        """
        return make_box(self.centre + forward * DOWN * self.x_axis, width * self.x_axis, length * DOWN * self.x_axis)


@dataclass(frozen=True)
class Hand:
    """A detected hand.

    `skin` is a uint8 map of the region `skin_box` of the frame, above 127 on bare skin. `certainty` is the detector's
    confidence, from 0 to 1.
    """

    pose: Pose
    skin: np.ndarray
    skin_box: np.ndarray
    certainty: float


def make_box(center: complex, top_edge: complex, left_edge: complex) -> np.ndarray:
    """Return the box at `center` whose edges from the top left corner are the vectors `top_edge` and `left_edge`."""
    columns = np.array([top_edge, left_edge, center - (top_edge + left_edge) / 2], complex)
    return np.array([columns.real, columns.imag])


def make_frame_box(frame: np.ndarray) -> np.ndarray:
    """Return the box that covers `frame` exactly."""
    height, width = frame.shape[:2]
    return np.array([[width, 0, 0], [0, height, 0]], float)


def to_relative_box(box: np.ndarray, outer_box: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return `box` in the pixels of an image of `outer_box` whose (width, height) is `size`."""
    translated_box = box - outer_box * [0, 0, 1]
    return np.diag(size) @ np.linalg.solve(outer_box[:, :2], translated_box)
