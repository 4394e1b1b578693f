"""A planar venous network with the anatomy that real hands share, whose vessel widths follow from their blood flow.

The graph is a Voronoi diagram in fan coordinates: u runs across the hand from -1 at the thumb to 1, at every width.
Its sites tend to lie on the tendons, so its edges tend to run between them. The constants were set by eye, beside the
mean image of the development half of the Wilches data.
"""

from collections.abc import Iterator

import numpy as np
import scipy  # which loads a submodule on first use

from veinid.datasets.synthetic.anatomy import Skeleton
from veinid.datasets.synthetic.drawing import sample_log_uniform, sample_path

KNUCKLE_U = np.array([-0.92, -0.22, 0.38, 0.86])
KNUCKLE_Y, TOP_Y, BOTTOM_Y = 0.9, -1.9, 1.3  # blood flows from the bottom to the top
MAX_U = 1.25


def generate_venous_network(rng: np.random.Generator, skeleton: Skeleton) -> Iterator[tuple[np.ndarray, float]]:
    """Yield (path, width) for each vessel, in hand radii."""
    vertices, edges = _sample_graph(rng)
    flows = _solve_flows(rng, vertices, edges)
    max_width, exponent = rng.uniform(0.05, 0.08), rng.uniform(0.15, 0.4)
    widths = max_width * np.minimum(flows / np.quantile(flows, 0.85), 1.5) ** exponent
    wrist_width, knuckle_width = rng.uniform(0.5, 0.8), rng.uniform(0.85, 1.08)
    slant, shear = rng.uniform(0, 0.25), rng.normal(0, 0.06)
    is_visible = flows > np.quantile(flows, rng.uniform(0.05, 0.4))
    for (start, end), width in zip(vertices[edges[is_visible]], widths[is_visible], strict=True):
        path = sample_path(rng, start, end, 0.04)
        x = path.real * np.interp(path.imag, [skeleton.wrist.imag, 0.7], [wrist_width, knuckle_width])
        # The knuckles form an arch that falls back toward the little finger.
        y = path.imag - np.interp(path.imag, [-1, 1], [0, 1]) * (slant * x + 0.12 * x**2)
        yield x + shear * y + 1j * y, float(width)


def _sample_graph(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the complex vertices u + iy, and the (n, 2) indices of the edges."""
    stretch, row_spacing = rng.uniform(1.3, 2.6), rng.uniform(0.6, 1.15)
    knuckle_u = KNUCKLE_U + rng.normal(0, 0.06, 4)
    sites = [knuckle_u + 1j * (KNUCKLE_Y + rng.normal(0.1, 0.1, 4))]
    for y in np.arange(KNUCKLE_Y - rng.uniform(0.5, 1.1), TOP_Y - 1, -row_spacing):
        u = np.append(knuckle_u, rng.uniform(-0.6, 1.1, rng.poisson(0.7)))
        # There are fewer veins on the thumb's side, and they merge toward the wrist.
        is_kept = rng.random(len(u)) < np.interp(u, [-1, 0.5], [0.65, 0.85]) * np.interp(y, [-1.3, 0], [0.7, 1])
        offsets = rng.normal(0, 0.17, len(u)) + 1j * rng.normal(0, 0.3 * row_spacing, len(u))
        sites.append((u + 1j * y + offsets)[is_kept])
    border_y = np.arange(BOTTOM_Y + 1, TOP_Y - 2, -1.1)
    sites += [side * rng.uniform(1.25, 1.9, len(border_y)) + 1j * border_y for side in (-1, 1)]
    points = np.concatenate([*sites, [4j, -7j]])
    diagram = scipy.spatial.Voronoi(np.column_stack([points.real, points.imag / stretch]))
    vertices = diagram.vertices @ [1, 1j * stretch]
    edges = np.array([edge for edge in diagram.ridge_vertices if min(edge) >= 0])  # -1 is a vertex at infinity
    ends = vertices[edges]
    return vertices, edges[(np.abs(ends.real).min(1) < MAX_U) & (np.abs(ends).max(1) < 6)]


def _solve_flows(rng: np.random.Generator, vertices: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the magnitude of each edge's flow by Kirchhoff's laws, with random conductances."""
    incidence = np.eye(len(vertices))[edges[:, 0]] - np.eye(len(vertices))[edges[:, 1]]
    lengths = np.abs(incidence @ vertices) + 0.1
    conductances = np.exp(rng.normal(0, sample_log_uniform(rng, 0.5, 1.4), len(edges))) / lengths
    outlet_conductances = np.where(vertices.imag < TOP_Y, 100, 1e-3)
    inflows = np.where(vertices.imag > KNUCKLE_Y - 0.4, rng.exponential(1, len(vertices)), 0.1)
    laplacian = incidence.T @ (conductances[:, None] * incidence) + np.diag(outlet_conductances)
    return conductances * np.abs(incidence @ np.linalg.solve(laplacian, inflows))
