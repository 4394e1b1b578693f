"""The vein pattern of a synthetic hand."""

from collections.abc import Callable, Iterator

import cv2
import numpy as np
import scipy  # which loads a submodule on first use

from veinid.datasets.synthetic.anatomy import ELBOW_Y, Skeleton
from veinid.datasets.synthetic.drawing import Canvas, sample_log_uniform, sample_path

TRUNK_BULGE = 0.4 * np.sin(np.linspace(0, np.pi, 40))  # the trunks diverge over the dorsum
VeinGenerator = Callable[[np.random.Generator, Skeleton], Iterator[tuple[np.ndarray, float]]]  # of paths and widths


def draw_veins(
    rng: np.random.Generator, canvas: Canvas, skeleton: Skeleton, generate_veins: VeinGenerator | None = None
) -> np.ndarray:
    """Return a map of the veins' relative absorbance, from 0 to about 1. By default they are a tree or a mesh."""
    lines, width_scale = canvas.create_mask(), sample_log_uniform(rng, 0.5, 1.6)
    generate_veins = generate_veins or (_generate_vein_tree if rng.random() < 0.55 else _generate_vein_mesh)
    for path, width in sorted(generate_veins(rng, skeleton), key=lambda vein: vein[1]):
        canvas.draw_line(path, width_scale * width, lines, gray_level=round(255 * min(1, width / 0.06)))
    visibility = np.clip(0.8 + 0.2 * canvas.generate_noise(rng, 0.55), 0.2, 1)
    # Subsurface scattering gives a vein a wide, diffuse profile, whose width increases with the vein's depth.
    distance = cv2.distanceTransform((lines < 128).astype(np.uint8), cv2.DIST_L2, 3) / np.float32(canvas.scale)
    falloff = np.exp(-distance / sample_log_uniform(rng, 0.03, 0.16))
    diffuse_profile = canvas.blur(falloff, sample_log_uniform(rng, 0.012, 0.05))
    sharp_profile = canvas.blur(lines, rng.uniform(0.018, 0.05)) / 255
    diffuse_weight = np.clip(rng.uniform(0.1, 0.8) + 0.25 * canvas.generate_noise(rng, 0.6), 0, 1)
    return (sharp_profile + diffuse_weight * (diffuse_profile - sharp_profile)) * visibility


def _generate_vein_tree(rng: np.random.Generator, skeleton: Skeleton) -> Iterator[tuple[np.ndarray, float]]:
    """Yield (path, width) for trunks from the forearm, branches to and between the knuckles, and cross-links."""
    gaps = (skeleton.knuckles[1:] + skeleton.knuckles[:-1]) / 2
    endpoints = rng.permutation(np.append(gaps, skeleton.knuckles[[0, -1]] - 0.3j))
    trunk_count, amplitude = rng.integers(2, 5), rng.uniform(0.02, 0.07)
    trunk_fractions = (np.arange(trunk_count) + rng.uniform(0.1, 0.9, trunk_count)) / trunk_count
    trunk_x = 1.8 * skeleton.wrist_radius * (trunk_fractions - 0.5)
    paths = []
    for x, end in zip(trunk_x, np.sort(endpoints[:trunk_count]), strict=True):
        width = rng.uniform(0.05, 0.085)
        paths.append(sample_path(rng, skeleton.wrist - 0.3j + x, end, amplitude) + TRUNK_BULGE * x)
        yield paths[-1], width
        yield sample_path(rng, paths[-1][0], skeleton.elbow + rng.uniform(-0.8, 0.8), 0.04), 0.7 * width
    for end in endpoints[trunk_count:]:
        bifurcations = np.array([path[rng.integers(6, 27)] for path in paths])
        paths.append(sample_path(rng, bifurcations[np.abs(bifurcations.real - end.real).argmin()], end, amplitude))
        yield paths[-1], rng.uniform(0.035, 0.065)
    arch = skeleton.knuckles - 1j * (rng.uniform(0.25, 0.8) + rng.normal(0, 0.12, 4))
    for gap, *arch_points in zip(gaps, arch[:-1], arch[1:], strict=True):
        bifurcation = gap - 1j * rng.uniform(0, 0.35)
        yield sample_path(rng, bifurcation, gap + 0.3j), rng.uniform(0.01, 0.07)
        for end in arch_points:
            if rng.random() < 0.5:
                yield sample_path(rng, bifurcation, end), rng.uniform(0.03, 0.08)
    for _ in range(rng.integers(1, 6)):
        start, end = (paths[index][rng.integers(8, 36)] for index in rng.choice(len(paths), 2, replace=False))
        yield sample_path(rng, start, end, 1.5 * amplitude), rng.uniform(0.025, 0.06)


def _generate_vein_mesh(rng: np.random.Generator, skeleton: Skeleton) -> Iterator[tuple[np.ndarray, float]]:
    """Yield (path, width) for the edges of elongated Voronoi cells, including one cell around each knuckle."""
    spacing, stretch, shear = rng.uniform(0.36, 0.62), rng.uniform(1.4, 2.8), rng.normal(0, 0.15)
    x, y = np.meshgrid(np.arange(-2, 2, spacing), np.arange(ELBOW_Y / stretch, 0.25 / stretch, spacing))
    grid_sites = np.column_stack([x.ravel(), y.ravel()]) + rng.uniform(-0.45, 0.45, (x.size, 2)) * spacing
    knuckle_sites = np.column_stack([skeleton.knuckles.real, skeleton.knuckles.imag / stretch])
    diagram = scipy.spatial.Voronoi(np.vstack([grid_sites, knuckle_sites, [[-2, 1], [0, 3], [2, 1]]]))
    vertices = diagram.vertices @ [1, 1j * stretch]
    vertices += shear * np.minimum(vertices.imag - 0.8, 0)
    for edge in diagram.ridge_vertices:  # the index -1 is a vertex at infinity
        if min(edge) >= 0 and np.abs(vertices[edge]).max() < -ELBOW_Y and rng.random() < 0.85:
            yield sample_path(rng, vertices[edge[0]], vertices[edge[1]], 0.05), rng.uniform(0.03, 0.085)
