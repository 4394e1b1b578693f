"""Synthetic backgrounds. Each is a square float32 image, in which 1 is approximately the intensity of skin."""

import cv2
import numpy as np

from veinid.datasets.synthetic import textures
from veinid.datasets.synthetic.drawing import Canvas, sample_direction, sample_log_uniform, sample_offset, sample_path

CANVAS_EXTENT = 6  # side of the canvas, in the length unit of the textures


def draw_background(rng: np.random.Generator, size: int = 256) -> np.ndarray:
    """Return a (size, size) image of a textured surface, with random clutter, a seated body, cables and text."""
    canvas = Canvas(0, CANVAS_EXTENT * (1 + 1j), size / CANVAS_EXTENT)
    image = textures.draw_random_texture(rng, canvas) * sample_log_uniform(rng, 0.15, 1)
    for add_layer, probability in ((_add_clutter, 0.6), (_add_body, 0.3), (_add_cables, 0.25), (_add_text, 0.12)):
        if rng.random() < probability:
            image = add_layer(rng, canvas, image)
    return canvas.blur(image, sample_log_uniform(rng, 0.008, 0.035))


def _sample_point(rng: np.random.Generator) -> complex:
    return complex(*rng.uniform(0, CANVAS_EXTENT, 2))


def _add_clutter(rng: np.random.Generator, canvas: Canvas, image: np.ndarray) -> np.ndarray:
    """Add objects of all sizes that occlude each other, as in a natural image (the dead leaves model)."""
    surfaces = [textures.draw_random_texture(rng, canvas) for _ in range(2)] + [textures.draw_plain(rng, canvas)]
    object_count = round(sample_log_uniform(rng, 2, 70))
    sizes = [sample_log_uniform(rng, 3 / object_count**0.8, 2.5) for _ in range(object_count)]
    for size in sorted(sizes, reverse=True):
        mask = _draw_random_shape(rng, canvas, _sample_point(rng), size)
        intensity = np.rot90(surfaces[rng.integers(3)], int(rng.integers(4))) * rng.uniform(0.2, 1.2) ** 2
        if rng.random() < 0.45:
            shading = canvas.compute_shading(mask, size * rng.uniform(0.1, 0.6))
            intensity = intensity * shading ** rng.uniform(0.3, 1.5)
        image = np.where(mask, intensity, image)
    return image


def _draw_random_shape(rng: np.random.Generator, canvas: Canvas, center: complex, size: float) -> np.ndarray:
    """Return the mask of a rectangle, an ellipse, a blob or a limb."""
    axis = size * (sample_direction(rng) if rng.random() < 0.6 else 1)
    circle, aspect_ratio = np.exp(2j * np.pi * np.arange(24) / 24), sample_log_uniform(rng, 0.1, 1)
    match rng.integers(4):
        case 0:
            corners = np.array([1, 1, -1, -1]) + aspect_ratio * np.array([1j, -1j, -1j, 1j])
            return canvas.draw_polygon(center + axis * corners)
        case 1:
            return canvas.draw_polygon(center + axis * (circle.real + 1j * aspect_ratio**0.5 * circle.imag))
        case 2:
            harmonics = sum((sample_offset(rng, 0.3 / order) * circle**order).real for order in range(2, 8))
            return canvas.draw_polygon(center + 0.7 * axis * circle * np.exp(harmonics))
        case _:
            joints = [center - axis, center + sample_offset(rng, size / 3), center + axis]
            return canvas.draw_limb(joints, size * rng.uniform(0.1, 0.45, 3))


def _add_body(rng: np.random.Generator, canvas: Canvas, image: np.ndarray) -> np.ndarray:
    """Add the legs, torso and head of a seated person, viewed from above."""
    hips, forward = _sample_point(rng), sample_direction(rng) * rng.uniform(0.4, 1.3)
    legs, size = canvas.create_mask(), abs(forward)
    for side in (-1j, 1j):
        knee = hips + forward * (2 + side * rng.uniform(0.3, 1.2))
        joints = [hips + 0.4 * side * forward, knee, knee + forward * (0.8 + sample_offset(rng, 0.4))]
        canvas.draw_limb(joints, size * np.array([0.55, 0.38, 0.2]), legs)
    torso = canvas.draw_limb([hips - forward * (0.5 + 0.5j), hips - forward * (0.5 - 0.5j)], [0.8 * size] * 2)
    head = canvas.draw_disc(hips - forward, 0.5 * size)
    for mask in (legs, torso, head):
        intensity = textures.draw_fabric(rng, canvas) * canvas.compute_shading(mask, 0.4 * size) * rng.uniform(0.1, 1.3)
        image = np.where(mask, intensity, image)
    return image


def _add_cables(rng: np.random.Generator, canvas: Canvas, image: np.ndarray) -> np.ndarray:
    mask, width = canvas.create_mask(), sample_log_uniform(rng, 0.02, 0.15)
    for _ in range(rng.integers(1, 9)):
        canvas.draw_line(sample_path(rng, _sample_point(rng), _sample_point(rng), rng.uniform(0, 0.3)), width, mask)
    return np.where(mask, sample_log_uniform(rng, 0.02, 1.3), image)


def _add_text(rng: np.random.Generator, canvas: Canvas, image: np.ndarray) -> np.ndarray:
    mask, height = canvas.create_mask(), round(canvas.scale * sample_log_uniform(rng, 0.2, 1.2))
    for baseline in range(int(rng.integers(len(mask))), len(mask), round(1.4 * height)):
        text = "".join(map(chr, rng.integers(48, 123, 40)))
        cv2.putText(mask, text, (0, baseline), cv2.FONT_HERSHEY_SIMPLEX, height / 30, (1,), max(height // 10, 1))
    return np.where(mask, sample_log_uniform(rng, 0.02, 1.3), image)
