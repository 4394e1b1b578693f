"""Procedural textures. Each function returns a float32 reflectance map on the canvas, with a mean of about 1."""

import cv2
import numpy as np

from veinid.datasets.synthetic.drawing import Canvas, sample_direction, sample_log_uniform


def draw_plain(rng: np.random.Generator, canvas: Canvas) -> np.ndarray:
    return np.exp(rng.uniform(0, 0.3) * canvas.generate_noise(rng, rng.uniform(2, 6)))


def draw_mottled(rng: np.random.Generator, canvas: Canvas) -> np.ndarray:
    """Return multi-scale noise, which resembles stone, carpet or clouds."""
    grain_sizes = sample_log_uniform(rng, 0.025, 0.5) * 2.5 ** np.arange(rng.integers(1, 5))
    weights = grain_sizes ** rng.uniform(-0.3, 1)
    noise = sum(
        float(weight) * canvas.generate_noise(rng, grain_size)
        for grain_size, weight in zip(grain_sizes, weights, strict=True)
    )
    return np.exp(sample_log_uniform(rng, 0.05, 0.6) / float(np.linalg.norm(weights)) * np.asarray(noise))


def draw_wood(rng: np.random.Generator, canvas: Canvas) -> np.ndarray:
    ring_spacing = sample_log_uniform(rng, 0.08, 1.2)
    displacement = rng.uniform(0, 0.3) * canvas.generate_noise(rng, rng.uniform(0.6, 2), stretch=rng.uniform(1, 4))
    rings = np.sin(2 * np.pi * (canvas.x + displacement) / ring_spacing) * rng.uniform(0, 1.3)
    fiber_noise = canvas.generate_noise(rng, sample_log_uniform(rng, 0.03, 0.4), stretch=rng.uniform(5, 40))
    fibers = fiber_noise * rng.uniform(0.1, 1)
    return np.exp(sample_log_uniform(rng, 0.05, 0.35) * (rings + fibers))


def draw_periodic(rng: np.random.Generator, canvas: Canvas) -> np.ndarray:
    """Return stripes, a knit, a checkerboard or tiles."""
    direction = sample_direction(rng) if rng.random() < 0.5 else 1j
    period = sample_log_uniform(rng, 0.07, 1.5)
    displacement = rng.uniform(0, 0.15) * canvas.generate_noise(rng, 1.2)
    sharpness, duty_offset = sample_log_uniform(rng, 1, 8), rng.uniform(-0.9, 0.9)

    def draw_stripes(normal: complex) -> np.ndarray:
        phase = 2 * np.pi * (normal.real * canvas.x + normal.imag * canvas.y + displacement) / period
        return np.clip(sharpness * (np.sin(phase) + duty_offset), -1, 1)

    stripes, cross_stripes = draw_stripes(direction), draw_stripes(1j * direction)
    pattern = (stripes, stripes, stripes * cross_stripes, np.minimum(stripes, cross_stripes))[rng.integers(4)]
    return np.exp(sample_log_uniform(rng, 0.05, 0.7) * (pattern - pattern.mean()))


def draw_folds(rng: np.random.Generator, canvas: Canvas) -> np.ndarray:
    """Return folded cloth. Unlike a vein, a fold is bright on one side and dark on the other."""
    noise = canvas.generate_noise(rng, sample_log_uniform(rng, 0.35, 1.6), stretch=sample_log_uniform(rng, 0.4, 5))
    height_map = canvas.blur(np.abs(noise), sample_log_uniform(rng, 0.02, 0.1))
    light_direction = sample_direction(rng)
    gradient_x, gradient_y = cv2.Sobel(height_map, -1, 1, 0), cv2.Sobel(height_map, -1, 0, 1)
    slope = light_direction.real * gradient_x + light_direction.imag * gradient_y
    weave = rng.uniform(0, 0.08) * canvas.generate_noise(rng, 0.03)
    shading = rng.uniform(0.06, 0.35) * slope / (slope.std() + 1e-6)
    mottling = rng.uniform(0, 0.12) * canvas.generate_noise(rng, 1)
    return np.exp(shading + mottling + weave)


def draw_pebbles(rng: np.random.Generator, canvas: Canvas) -> np.ndarray:
    """Return many small, rounded blobs, which resemble gravel, leaves or fur."""
    grain_size, stretch = sample_log_uniform(rng, 0.08, 0.6), sample_log_uniform(rng, 1, 4)
    mask = (np.abs(canvas.generate_noise(rng, grain_size, stretch)) > rng.uniform(0.15, 0.6)).astype(np.uint8)
    _, blob_labels = cv2.connectedComponents(mask, connectivity=4)
    reflectances = rng.uniform(0.6, 1.6, blob_labels.max() + 1).astype(np.float32)
    speckle = np.exp(rng.uniform(0.05, 0.25) * canvas.generate_noise(rng, grain_size / 4))
    return (0.15 + reflectances[blob_labels] * canvas.compute_shading(mask, grain_size / 4)) * speckle


def draw_fabric(rng: np.random.Generator, canvas: Canvas) -> np.ndarray:
    folds = draw_folds(rng, canvas) ** rng.random()
    draw_pattern = (draw_plain, draw_mottled, draw_periodic)[rng.integers(3)]
    return folds * draw_pattern(rng, canvas)


def draw_random_texture(rng: np.random.Generator, canvas: Canvas) -> np.ndarray:
    choices = draw_plain, draw_mottled, draw_mottled, draw_wood, draw_periodic, draw_folds, draw_fabric, draw_pebbles
    return choices[rng.integers(len(choices))](rng, canvas)
