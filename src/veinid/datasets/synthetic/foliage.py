"""Synthetic photographs of plants, whose petals resemble hands, and whose defocused stems resemble veins."""

import numpy as np

from veinid.datasets.synthetic import textures
from veinid.datasets.synthetic.backgrounds import CANVAS_EXTENT, draw_background
from veinid.datasets.synthetic.drawing import Canvas, sample_direction, sample_log_uniform, sample_offset


def draw_foliage(rng: np.random.Generator, size: int = 256) -> np.ndarray:
    """Return a (size, size) float32 image of up to three layers of plants, each nearer to the focus than the last."""
    canvas = Canvas(0, CANVAS_EXTENT * (1 + 1j), size / CANVAS_EXTENT)
    defocus_sigma = sample_log_uniform(rng, 0.02, 0.3)
    image = canvas.blur(draw_background(rng, size), defocus_sigma)
    for _ in range(rng.integers(4)):
        defocus_sigma = max(defocus_sigma * rng.uniform(0.1, 0.7), 0.012)
        intensity, alpha = (canvas.blur(plane, defocus_sigma) for plane in _draw_plant(rng, canvas))
        image = image * (1 - alpha) + intensity
    return image


def _draw_plant(rng: np.random.Generator, canvas: Canvas) -> tuple[np.ndarray, np.ndarray]:
    """Return the premultiplied intensity and the alpha of a fan of blades: wide petals, or thin blades of grass."""
    root, axis = complex(*rng.uniform(0, CANVAS_EXTENT, 2)), sample_direction(rng) * sample_log_uniform(rng, 0.8, 5)
    relative_width = sample_log_uniform(rng, 0.004, 0.35)
    angular_spread, root_spread = sample_log_uniform(rng, 0.1, 3), sample_log_uniform(rng, 0.02, 1.5)
    surface = textures.draw_random_texture(rng, canvas) ** rng.uniform(0, 0.6) * rng.uniform(0.3, 1.2) ** 2
    shading_exponent = sample_log_uniform(rng, 0.1, 1.2)
    t = np.linspace(0, 1, 16)
    half_widths = abs(axis) * relative_width * np.sin(np.pi * t ** rng.uniform(0.5, 2)).clip(0) ** rng.uniform(0.4, 1)
    intensity, alpha = np.zeros_like(surface), canvas.create_mask()
    for _ in range(round(rng.uniform(0.7, 2) / relative_width**0.7) + 2):
        chord = axis * rng.uniform(0.6, 1.2) * np.exp(1j * rng.normal(0, angular_spread))
        midrib = root + sample_offset(rng, root_spread) + chord * (t + 1j * rng.normal(0, 0.2) * t**2)
        offsets = 1j * chord / abs(chord) * half_widths
        mask = canvas.draw_polygon([*(midrib + offsets), *(midrib - offsets)[::-1]])
        shading = canvas.compute_shading(mask, half_widths.max()) ** shading_exponent if relative_width > 0.04 else 1
        intensity = np.where(mask, surface * shading * rng.uniform(0.6, 1.2), intensity)
        alpha |= mask
    return intensity.astype(np.float32), alpha.astype(np.float32)
