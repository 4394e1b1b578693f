"""Local binary patterns and their variants.

Each extractor returns (bits, height, width) int8 bit planes, which are +1 or -1 inside the mask and 0 outside it.
"""

from collections.abc import Sequence

import numpy as np

from veinid.matching.params import PatternParams, TernaryParams

NEIGHBOR_OFFSETS = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]  # (dy, dx)
LLBP_POINTS_PER_SIDE = 4


def extract_lbp(image: np.ndarray, mask: np.ndarray, params: PatternParams) -> np.ndarray:
    """Return 8 LBP planes (Ojala et al., 2002): +1 where the neighbor is at least as bright as the center."""
    neighbors = _sample_neighbors(image, NEIGHBOR_OFFSETS, params.radius)
    return _encode_bits(neighbors >= image, mask)


def extract_ltp(image: np.ndarray, mask: np.ndarray, params: TernaryParams) -> np.ndarray:
    """Return 8 LTP planes (Tan and Triggs, 2010): 0 where the neighbor is within `params.tolerance` of the center."""
    differences = _sample_neighbors(image, NEIGHBOR_OFFSETS, params.radius) - image
    return (np.sign(differences) * (np.abs(differences) > params.tolerance) * mask).astype(np.int8)


def extract_ldp(image: np.ndarray, mask: np.ndarray, params: PatternParams) -> np.ndarray:
    """Return 32 second-order LDP planes (Zhang et al., 2010), for 4 directions and 8 neighbors.

    A bit is +1 where the directional derivative changes sign between the center and the neighbor.
    """
    derivatives = image - _sample_neighbors(image, NEIGHBOR_OFFSETS[:4], params.radius)
    sign_changes = [
        _sample_neighbors(derivative, NEIGHBOR_OFFSETS, params.radius) * derivative <= 0 for derivative in derivatives
    ]
    return _encode_bits(np.concatenate(sign_changes), mask)


def extract_llbp(image: np.ndarray, mask: np.ndarray, params: PatternParams) -> np.ndarray:
    """Return 16 LLBP planes (Petpon and Srisuk, 2009): LBP's comparisons along a horizontal and a vertical line."""
    distances = [k / LLBP_POINTS_PER_SIDE for k in range(-LLBP_POINTS_PER_SIDE, LLBP_POINTS_PER_SIDE + 1) if k]
    offsets = [(0.0, dx) for dx in distances] + [(dy, 0.0) for dy in distances]
    return _encode_bits(_sample_neighbors(image, offsets, params.radius) >= image, mask)


def _sample_neighbors(image: np.ndarray, offsets: Sequence[tuple[float, float]], radius: int) -> np.ndarray:
    """Return (offsets, height, width) int32: each pixel's neighbor at each (dy, dx) offset, in units of `radius`."""
    padded = np.pad(image.astype(np.int32), radius, mode="edge")
    corners = radius + np.rint(np.multiply(offsets, radius)).astype(int)
    return np.stack([padded[y : y + image.shape[0], x : x + image.shape[1]] for y, x in corners])


def _encode_bits(bits: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Map boolean planes to int8: +1 for true, -1 for false, and 0 outside `mask`."""
    return (2 * bits.astype(np.int8) - 1) * mask
