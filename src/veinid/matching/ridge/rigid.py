"""The rigid search: one matrix product compares every rotation, scale and shift of a probe with all references.

A coarse template is the central disc of a field at low resolution, flattened to a vector. Its spectrum is a seventh as
long, and holds the Fourier coefficients in the frequency band of veins.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product

import cv2
import numpy as np

from veinid.detection.roi import ROI_SIZE
from veinid.matching.ridge.field import as_complex, as_planes, smooth_field
from veinid.matching.ridge.params import FIELD_SIZE, RidgeParams

# Fitted to keep the mated pairs of the development halves among the best coarse scores.
COARSE_PIXEL_SIZE = 2.2  # in field pixels; also the step between shifts
WINDOW_SIZE = 24  # coarse pixels across a coarse template
ANGLE_STEP, SCALE_STEP = 8.0, 0.15
BLUR_SIGMA = 1.2  # in field pixels
FREQUENCY_BAND = 2.0, 6.5  # cycles across the window
# Spectra have higher chance correlations than coarse templates. A mated pair's scaled estimate still reaches `refine`.
SPECTRAL_CORRELATION_FACTOR = 0.75

# Coarse templates hold integers up to this magnitude, so float32 sums their products exactly, in any order. A pair's
# best pose therefore cannot depend on what else is in the matrix.
INT8_MAX = 127
DISC_PIXELS = np.argwhere(np.hypot(*np.indices((WINDOW_SIZE, WINDOW_SIZE)) - (WINDOW_SIZE - 1) / 2) <= WINDOW_SIZE / 2)
COARSE_TEMPLATE_LENGTH = 2 * len(DISC_PIXELS)
BASIS_AMPLITUDE, SPECTRUM_NORM = 15, 2000  # the Fourier basis and the spectra are rounded to integers too
REFERENCE_CHUNK_SIZE = 256  # references; the products of a chunk fit in the CPU cache


@dataclass(frozen=True)
class PoseGrid:
    """The rigid poses to search. A reference's point z, relative to its center, maps to a (z + t) in the probe.

    Both parameters are complex: a, in `linear`, holds the rotation and the scale, and t is in `shifts`.
    """

    linear: np.ndarray
    shifts: np.ndarray
    margin: int  # coarse pixels of padding that the shifts need around the window
    pixel_indices: np.ndarray  # (shifts, disc pixels): flat indices into the padded window

    def get_poses(self, pose_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a and t for flat indices into the (linear, shifts) grid."""
        linear_indices, shift_indices = np.divmod(pose_indices, len(self.shifts))
        return self.linear[linear_indices], self.shifts[shift_indices]


@cache
def build_pose_grid(params: RidgeParams) -> PoseGrid:
    angles = np.radians(_build_symmetric_range(params.turn, ANGLE_STEP))
    scales = (1 + params.zoom) ** (_build_symmetric_range(params.zoom, SCALE_STEP) / (params.zoom or 1))
    max_shift = params.reach * FIELD_SIZE / ROI_SIZE / COARSE_PIXEL_SIZE
    margin = int(max_shift)
    square_offsets = product(range(-margin, margin + 1), repeat=2)
    offsets = np.array([offset for offset in square_offsets if abs(complex(*offset)) <= max_shift])
    pixel_indices = (DISC_PIXELS + offsets[:, None] + margin) @ [WINDOW_SIZE + 2 * margin, 1]
    linear = np.outer(np.exp(1j * angles), scales).ravel()
    return PoseGrid(linear, COARSE_PIXEL_SIZE * offsets @ [1j, 1], margin, pixel_indices)


def compute_coarse_template(field: np.ndarray) -> np.ndarray:
    """Return the (COARSE_TEMPLATE_LENGTH,) int8 coarse template of a complex field."""
    return _sample_window(_blur_and_rescale(field), 1, WINDOW_SIZE)[*DISC_PIXELS.T].ravel().astype(np.int8)


class PosedTemplates:
    """The coarse templates of one field under every pose of a grid."""

    def __init__(self, field: np.ndarray, pose_grid: PoseGrid) -> None:
        blurred, padded_size = _blur_and_rescale(field), WINDOW_SIZE + 2 * pose_grid.margin
        windows = as_complex(np.stack([_sample_window(blurred, linear, padded_size) for linear in pose_grid.linear]))
        shifted = windows.reshape(len(windows), -1).take(pose_grid.pixel_indices, 1)
        self.pose_grid = pose_grid
        self.coarse_templates = as_planes(shifted).reshape(-1, COARSE_TEMPLATE_LENGTH)
        self.norms = compute_norms(self.coarse_templates)
        self.spectra = compute_spectra(self.coarse_templates)

    def find_best_poses(self, references: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the highest correlation and its pose index for each of (n, COARSE_TEMPLATE_LENGTH) int8 references."""
        references = references.astype(np.float32)
        projections = references @ self.coarse_templates.T / self.norms
        return projections.max(1) / compute_norms(references), projections.argmax(1)

    def estimate_correlations(self, reference_spectra: np.ndarray) -> np.ndarray:
        """Estimate the (n,) correlations of `find_best_poses` from the references' (n, frequencies) spectra alone."""
        projections = [(chunk @ self.spectra.T).max(1) for chunk in _split_into_chunks(reference_spectra)]
        return SPECTRAL_CORRELATION_FACTOR * np.concatenate(projections) / SPECTRUM_NORM**2


def compute_spectra(coarse_templates: np.ndarray) -> np.ndarray:
    """Return (n, frequencies) float32 spectra, scaled to the norm SPECTRUM_NORM and rounded to integers."""
    coefficients = np.concatenate([chunk @ _build_fourier_basis() for chunk in _split_into_chunks(coarse_templates)])
    gains = SPECTRUM_NORM / compute_norms(coefficients)
    scaled = coefficients * gains[:, None]
    return np.rint(scaled)


def _split_into_chunks(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(REFERENCE_CHUNK_SIZE, len(rows), REFERENCE_CHUNK_SIZE))


@cache
def _build_fourier_basis() -> np.ndarray:
    """Return the (COARSE_TEMPLATE_LENGTH, frequencies) float32 ridge fields of the plane waves in FREQUENCY_BAND.

    As in any ridge field, the phase of each is twice the angle of its lines.
    """
    half_plane = np.array(
        [complex(x, y) for y in range(WINDOW_SIZE) for x in range(-WINDOW_SIZE, WINDOW_SIZE) if (y, x) > (0, 0)]
    )
    frequencies = half_plane[(np.abs(half_plane) >= FREQUENCY_BAND[0]) & (np.abs(half_plane) <= FREQUENCY_BAND[1])]
    phases = 2 * np.pi / WINDOW_SIZE * DISC_PIXELS @ [frequencies.imag, frequencies.real]
    directions = (frequencies / np.abs(frequencies)) ** 2
    waves = np.hstack([np.cos(phases) * directions, np.sin(phases) * directions])
    basis = np.rint(BASIS_AMPLITUDE * np.stack([waves.real, waves.imag], 1))
    return basis.reshape(COARSE_TEMPLATE_LENGTH, -1).astype(np.float32)


def compute_norms(vectors: np.ndarray) -> np.ndarray:
    """Return the L2 norm of each row, clipped to at least 1."""
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).clip(1)


def _build_symmetric_range(limit: float, max_step: float) -> np.ndarray:
    """Return evenly spaced values from -`limit` through 0 to `limit`, at most `max_step` apart."""
    return np.linspace(-limit, limit, 2 * int(np.ceil(limit / max_step)) + 1)


def _blur_and_rescale(field: np.ndarray) -> np.ndarray:
    """Return the blurred field as (FIELD_SIZE, FIELD_SIZE, 2) float32 planes, with a peak magnitude of INT8_MAX."""
    blurred = smooth_field(field, BLUR_SIGMA)
    return as_planes(blurred * (INT8_MAX / np.abs(blurred).max()))


def _sample_window(planes: np.ndarray, linear: complex, size: int) -> np.ndarray:
    """Return (size, size, 2) rounded coarse pixels around the field's center, rotated and scaled by `linear`."""
    linear_matrix = COARSE_PIXEL_SIZE * np.array([[linear.real, -linear.imag], [linear.imag, linear.real]])
    affine_matrix = np.column_stack([linear_matrix, (FIELD_SIZE - 1) / 2 - linear_matrix.sum(1) * (size - 1) / 2])
    window = cv2.warpAffine(planes, affine_matrix, (size, size), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return np.rint(as_planes(as_complex(window) * np.complex64((abs(linear) / linear) ** 2)))
