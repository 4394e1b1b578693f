"""Drawing primitives for hands and backgrounds: shapes, shading and noise. A point is the complex number x + iy."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import cv2
import numpy as np

Points = Sequence[complex] | np.ndarray
SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class Canvas:
    """A rasterized rectangle with its top left at `corner`, and the size `extent` = width + i height.

    Masks are uint8, by default 0 and 1, and maps are float32. Both have the shape (height, width) in pixels. Each
    `draw_` method draws on `mask` in place, or on a new mask if it is None, and returns the mask.
    """

    corner: complex
    extent: complex
    scale: float  # pixels per unit of length

    @property
    def size(self) -> tuple[int, int]:
        """Return (width, height) in pixels."""
        return round(self.extent.real * self.scale), round(self.extent.imag * self.scale)

    @cached_property
    def x(self) -> np.ndarray:
        """Return the x coordinates of the pixel centers, with the shape (width,)."""
        return self.corner.real + (np.arange(self.size[0], dtype=np.float32) + 0.5) / self.scale

    @cached_property
    def y(self) -> np.ndarray:
        """Return the y coordinates of the pixel centers, with the shape (height, 1)."""
        return self.corner.imag + (np.arange(self.size[1], dtype=np.float32)[:, None] + 0.5) / self.scale

    def create_mask(self) -> np.ndarray:
        return np.zeros(self.size[::-1], np.uint8)

    def draw_polygon(self, vertices: Points, mask: np.ndarray | None = None, gray_level: int = 1) -> np.ndarray:
        mask = self.create_mask() if mask is None else mask
        return cv2.fillPoly(mask, [self._to_fixed_point(vertices)], (gray_level,), shift=SUBPIXEL_BITS)

    def draw_line(
        self, points: Points, width: float, mask: np.ndarray | None = None, gray_level: int = 1
    ) -> np.ndarray:
        mask = self.create_mask() if mask is None else mask
        thickness = max(round(width * self.scale), 1)
        return cv2.polylines(mask, [self._to_fixed_point(points)], False, (gray_level,), thickness, shift=SUBPIXEL_BITS)

    def draw_disc(
        self, center: complex, radius: float, mask: np.ndarray | None = None, gray_level: int = 1
    ) -> np.ndarray:
        return self.draw_polygon(center + radius * np.exp(2j * np.pi * np.arange(20) / 20), mask, gray_level)

    def draw_limb(
        self, joints: Points, radii: Sequence[float] | np.ndarray, mask: np.ndarray | None = None
    ) -> np.ndarray:
        """Draw a disc at each joint, and a trapezoid between consecutive joints."""
        mask = self.create_mask() if mask is None else mask
        for joint, radius in zip(joints, radii, strict=True):
            self.draw_disc(joint, radius, mask)
        for (start, start_radius), (end, end_radius) in pairwise(zip(joints, radii, strict=True)):
            normal = 1j * np.exp(1j * np.angle(end - start))
            start_offset, end_offset = start_radius * normal, end_radius * normal
            self.draw_polygon([start + start_offset, end + end_offset, end - end_offset, start - start_offset], mask)
        return mask

    def blur(self, image: np.ndarray, sigma: float) -> np.ndarray:
        """Return the float32 Gaussian blur of `image`. `sigma` is in units of length."""
        kernel_size = 2 * round(2.2 * sigma * self.scale) + 1
        return cv2.GaussianBlur(image.astype(np.float32), (kernel_size, kernel_size), sigma * self.scale)

    def compute_shading(self, mask: np.ndarray, thickness: float) -> np.ndarray:
        """Return the z component of the surface normal of a rounded body with the silhouette `mask`.

        It is 0 on the contour, and 1 at a distance of `thickness` or more inside it.
        """
        distance = cv2.blur(cv2.distanceTransform(mask, cv2.DIST_L2, 5), (3, 3))
        tilt_sine = 1 - np.minimum(distance / np.float32(thickness * self.scale), 1)
        return np.sqrt(1 - tilt_sine**2)

    def generate_noise(self, rng: np.random.Generator, grain_size: float, stretch: float = 1) -> np.ndarray:
        """Return a map of smooth noise with a standard deviation of about 1.

        Its correlation length is `grain_size` along x, and `stretch` times that along y.
        """
        grid_shape = int(self.extent.imag / grain_size / stretch) + 2, int(self.extent.real / grain_size) + 2
        return cv2.resize(rng.standard_normal(grid_shape, np.float32), self.size, interpolation=cv2.INTER_CUBIC)

    def _to_fixed_point(self, points: Points) -> np.ndarray:
        """Return int32 (x, y) pixel coordinates of shape (n, 2), with SUBPIXEL_BITS fractional bits."""
        pixels = (np.asarray(points) - self.corner) * self.scale - (0.5 + 0.5j)
        return np.rint(np.column_stack([pixels.real, pixels.imag]) * 2**SUBPIXEL_BITS).astype(np.int32)


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def sample_direction(rng: np.random.Generator) -> complex:
    """Return a unit vector with a uniformly distributed angle."""
    return complex(np.exp(2j * np.pi * rng.random()))


def sample_offset(rng: np.random.Generator, sigma: float) -> complex:
    """Return a Gaussian vector with zero mean and the standard deviation `sigma` along each axis."""
    return complex(*rng.normal(0, sigma, 2))


def sample_path(rng: np.random.Generator, start: complex, end: complex, amplitude: float = 0.06) -> np.ndarray:
    """Return 40 complex points of a random curve. `amplitude` is its lateral deviation, as a fraction of its chord."""
    t, orders = np.linspace(0, 1, 40), np.arange(1, 7)
    coefficients = rng.normal(0, amplitude, len(orders)) / orders**1.2
    lateral_offsets = np.sin(np.pi * t[:, None] * orders) @ coefficients
    return start + (t + 1j * lateral_offsets) * (end - start)
