"""Elastic alignment of references with a probe, which models skin sliding over bone. docs/ridge.md has the equations.

A probe's point z corresponds to the reference's point w(z) = (z + u(z)) / a - t, where a and t are the rigid pose. The
deformation u is B C Bᵀ for a basis B of a few polynomials, and Gauss-Newton steps find the coefficients C under a
smoothness prior. Gradients are taken on the probe, so its normal equations are solved once for all references.
Every product is computed per reference, so each result is bit-identical whatever else is in the batch.
"""

from functools import cache

import cv2
import numpy as np

from veinid.detection.roi import ROI_SIZE
from veinid.matching.ridge.field import as_complex, as_planes, smooth_field
from veinid.matching.ridge.params import FIELD_SIZE, RidgeParams

# All were fitted to the pair EER of the development halves of Wilches and the open hands.
POLYNOMIAL_COUNT = 5  # basis polynomials along each axis
CORRELATION_LENGTH = 0.7  # of the deformation, in units of half the field's side
AFFINE_DEVIATION = 4.0  # standard deviation of the rigid pose's error, in field pixels
PYRAMID_LEVELS = ((1.8, 2, 2), (0.8, 2, 3), (0.3, 1, 2))  # (blur σ, pixel stride, Gauss-Newton steps)
NOISE_FACTOR = 14.0  # noise variance over the field's mean energy; high, because adjacent pixels are correlated
OVERRELAXATION = 1.3  # two images are only partly correlated, so a plain Gauss-Newton step is too short

FIELD_CENTER = (FIELD_SIZE - 1) / 2
_AXIS = np.linspace(-1, 1, FIELD_SIZE)
# B, the orthonormalized Legendre polynomials: (FIELD_SIZE, POLYNOMIAL_COUNT).
BASIS = np.linalg.qr(np.polynomial.legendre.legvander(_AXIS, POLYNOMIAL_COUNT - 1))[0].astype(np.float32)
_BASIS_PRODUCTS = (BASIS[:, :, None] * BASIS[:, None]).reshape(FIELD_SIZE, -1)
# The coefficients of the functions 1 and z in that basis.
_CONSTANT_COEFFICIENTS = (BASIS.T @ np.ones((FIELD_SIZE, FIELD_SIZE)) @ BASIS).astype(np.float32)
_IDENTITY_COEFFICIENTS = (BASIS.T @ ((_AXIS + 1j * _AXIS[:, None]) * FIELD_CENTER) @ BASIS).astype(np.complex64)


class ElasticAligner:
    """An aligner for one probe, given its (FIELD_SIZE, FIELD_SIZE) complex64 field and float32 skin weights."""

    def __init__(self, field: np.ndarray, skin: np.ndarray, params: RidgeParams) -> None:
        self.prior_precision = _compute_prior_precision(params.bend * FIELD_SIZE / ROI_SIZE)
        self.levels = [
            (self._linearize(field, skin, sigma, stride), stride, step_count)
            for sigma, stride, step_count in PYRAMID_LEVELS
        ]

    def _linearize(self, field: np.ndarray, skin: np.ndarray, sigma: float, stride: int) -> tuple[np.ndarray, ...]:
        """Return the weight of each plane of a reference in the x and y gradients, and the inverse normal matrix."""
        smoothed = smooth_field(field, sigma)
        noise_variance = NOISE_FACTOR * np.sum(np.abs(smoothed) ** 2) / skin.sum()
        derivative_y, derivative_x = np.gradient(smoothed)
        gram_xx = _compute_gram_matrix(np.abs(derivative_x) ** 2)
        gram_xy = _compute_gram_matrix((derivative_x * derivative_y.conj()).real)
        gram_yy = _compute_gram_matrix(np.abs(derivative_y) ** 2)
        normal_matrix = np.block([[gram_xx, gram_xy], [gram_xy, gram_yy]]) / noise_variance
        # Blurring the probe's derivatives once more is equivalent to blurring every reference.
        derivatives = np.array(np.gradient(smooth_field(smoothed, sigma))[::-1])
        derivatives = derivatives[:, ::stride, ::stride] * (stride**2 / noise_variance)
        field, skin = field[::stride, ::stride], skin[::stride, ::stride]
        plane_weights = np.zeros((*derivatives.shape, 4), np.float32)
        plane_weights[..., :2] = as_planes(-derivatives * skin)
        plane_weights[..., 2] = (field * derivatives.conj()).real
        inverse_normal_matrix = np.linalg.inv(normal_matrix / OVERRELAXATION + self.prior_precision)
        return plane_weights.reshape(2, FIELD_SIZE // stride, -1), inverse_normal_matrix.astype(np.float32)

    def align(self, references: np.ndarray, linear: np.ndarray, shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the complex64 fields and the float32 skin weights of `references`, warped onto the probe.

        `references` is (n, FIELD_SIZE, FIELD_SIZE, 4) float32, and is overwritten. `linear` and `shifts` are (n,)
        complex, and hold a and t. Both results have the shape (n, FIELD_SIZE, FIELD_SIZE).
        """
        batch_size = len(references)
        linear = linear.astype(np.complex64)[:, None, None]
        references.view(np.complex64)[..., 0] *= (linear / np.abs(linear)) ** 2  # the field is at twice the angle
        offsets = (FIELD_CENTER * (1 + 1j) - shifts).astype(np.complex64)[:, None, None] * _CONSTANT_COEFFICIENTS
        coefficients = np.zeros((batch_size, 1, 2 * POLYNOMIAL_COUNT**2), np.float32)

        def warp_references(stride: int) -> np.ndarray:
            basis, coordinate_basis, _ = _subsample_basis(stride)
            size = FIELD_SIZE // stride
            u_x, u_y = coefficients.reshape(batch_size, 2, POLYNOMIAL_COUNT, POLYNOMIAL_COUNT).swapaxes(0, 1)
            w = (_IDENTITY_COEFFICIENTS + u_x + 1j * u_y) / linear + offsets  # still as coefficients
            coordinate_maps = (basis @ w.view(np.float32) @ coordinate_basis).reshape(batch_size, size, size, 2)
            warped = np.empty((batch_size, size, size, 4), np.float32)
            for source, coordinate_map, target in zip(references, coordinate_maps, warped, strict=True):
                cv2.remap(source, coordinate_map, None, cv2.INTER_LINEAR, target)
            return warped

        for (plane_weights, inverse_normal_matrix), stride, step_count in self.levels:
            basis, _, plane_basis = _subsample_basis(stride)
            for _ in range(step_count):
                weighted = warp_references(stride).reshape(batch_size, 1, len(basis), -1) * plane_weights
                gradient = (basis.T @ weighted @ plane_basis).reshape(batch_size, 1, -1)
                coefficients += (gradient - coefficients @ self.prior_precision) @ inverse_normal_matrix
        warped = warp_references(1)
        return as_complex(warped), warped[..., 2]


@cache
def _subsample_basis(stride: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return B at every `stride`-th pixel, Bᵀ for rows of interleaved x and y, and B for summing rows of 4 planes."""
    basis = np.ascontiguousarray(BASIS[::stride])
    return basis, np.kron(basis.T, np.eye(2, dtype=np.float32)), basis.repeat(4, 0)


def _compute_gram_matrix(weights: np.ndarray) -> np.ndarray:
    """Return the weighted inner products of all pairs of two-dimensional basis functions."""
    products = _BASIS_PRODUCTS.T @ weights @ _BASIS_PRODUCTS
    return products.reshape((POLYNOMIAL_COUNT,) * 4).swapaxes(1, 2).reshape(POLYNOMIAL_COUNT**2, -1)


@cache
def _compute_prior_precision(deviation: float) -> np.ndarray:
    """Return the inverse covariance of C under a Gaussian process with that standard deviation, plus an affine map."""
    kernel = BASIS.T @ np.exp(-0.5 * ((_AXIS[:, None] - _AXIS) / CORRELATION_LENGTH) ** 2) @ BASIS
    constant, slope = (np.outer(BASIS.T @ values, BASIS.T @ values) for values in (np.ones(FIELD_SIZE), _AXIS))
    affine = np.kron(constant, constant) + np.kron(constant, slope) + np.kron(slope, constant)
    covariance = deviation**2 * np.kron(kernel, kernel) + AFFINE_DEVIATION**2 * affine
    return np.kron(np.eye(2), np.linalg.inv(covariance)).astype(np.float32)
