"""Random scalars and smooth random images. Each has the shape (*batch_shape, height, width), so that they broadcast."""

import math
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from veinid.matching.veinnet import INPUT_SIZE

Shape = tuple[int, ...]


def sample_uniform(shape: Shape, low: float, high: float) -> Tensor:
    return torch.empty(*shape, 1, 1).uniform_(low, high)


def sample_log_uniform(shape: Shape, low: float, high: float) -> Tensor:
    return sample_uniform(shape, math.log(low), math.log(high)).exp()


def sample_normal(shape: Shape, deviation: float) -> Tensor:
    return deviation * torch.randn(*shape, 1, 1)


def sample_bernoulli(shape: Shape, probability: float) -> Tensor:
    return torch.rand(*shape, 1, 1) < probability


def sample_field(shape: Shape, columns: int, rows: int | None = None) -> Tensor:
    """Return bicubic interpolations of standard normal values on a grid of control points, square by default."""
    rows = rows or columns
    return _build_upsampling_matrix(rows) @ torch.randn(*shape, rows, columns) @ _build_upsampling_matrix(columns).T


def blur(images: Tensor, sigma: float) -> Tensor:
    """Apply a Gaussian filter with zero padding. At this size, two matrix products are faster than a convolution."""
    matrix = _build_gaussian_matrix(sigma)
    return matrix @ images @ matrix


def blur_masked(images: Tensor, weights: Tensor, sigma: float) -> Tensor:
    return blur(images * weights, sigma) / blur(weights, sigma).clamp(min=1e-4)


@cache
def _build_gaussian_matrix(sigma: float) -> Tensor:
    positions = torch.arange(INPUT_SIZE)
    matrix = torch.exp(-0.5 * ((positions[:, None] - positions) / sigma) ** 2)
    return matrix / matrix[INPUT_SIZE // 2].sum()


@cache
def _build_upsampling_matrix(point_count: int) -> Tensor:
    """Return the (INPUT_SIZE, point_count) matrix of a bicubic interpolation."""
    identity = torch.eye(point_count)[None, None]
    return F.interpolate(identity, (INPUT_SIZE, point_count), mode="bicubic", align_corners=True)[0, 0]
