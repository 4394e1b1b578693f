"""Contrast-limited adaptive histogram equalization (CLAHE): step d of Lefkovits et al."""

import numpy as np

from veinid.detection.mask_ops import to_uint8
from veinid.preprocessing.params import ClaheParams


def apply_clahe(image: np.ndarray, mask: np.ndarray, params: ClaheParams) -> np.ndarray:
    """Return the CLAHE of a square uint8 image, as uint8. It follows OpenCV's, which does not support a mask."""
    tile_count = params.tiles  # per axis
    tile_position = np.arange(len(image)) * tile_count / len(image)
    tile_index = tile_position.astype(int)
    bin_indices = (tile_index[:, None] * tile_count + tile_index) * 256 + image
    histograms = np.bincount(bin_indices[mask], minlength=tile_count**2 * 256).reshape(tile_count, tile_count, 256)
    pixel_counts = histograms.sum(-1, keepdims=True)
    clipped_histograms = np.minimum(histograms / np.maximum(pixel_counts, 1), params.clip / 256)
    clipped_histograms += (1 - clipped_histograms.sum(-1, keepdims=True)) / 256  # redistributes the clipped mass
    lookup_tables = 255 * clipped_histograms.cumsum(-1)

    # Interpolate bilinearly between the four nearest tiles, each also weighted by its count of masked pixels.
    lower_index = np.floor(tile_position - 0.5).astype(int)
    upper_weight = tile_position - 0.5 - lower_index
    neighbors = [(lower_index.clip(0), 1 - upper_weight), ((lower_index + 1).clip(max=tile_count - 1), upper_weight)]
    weighted_sum, total_weight = np.zeros(image.shape), np.zeros(image.shape)
    for row, row_weight in neighbors:
        for column, column_weight in neighbors:
            weight = row_weight[:, None] * column_weight * pixel_counts[row[:, None], column, 0]
            weighted_sum += weight * lookup_tables[row[:, None], column, image]
            total_weight += weight
    return to_uint8(weighted_sum / np.maximum(total_weight, 1e-9)) * mask
