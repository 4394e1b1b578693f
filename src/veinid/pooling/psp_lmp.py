"""Cross-layer pooling under the keypoint mask of Wang et al."""

from functools import reduce

import numpy as np

from veinid.pooling.feature_maps import FeatureMaps, FittedState, flatten_spatial
from veinid.pooling.params import PoolingParams


def compute_keypoint_mask(pool5: np.ndarray, positive_only: bool) -> np.ndarray:
    """Return the boolean mask of equation 1: in each channel, the maxima of their 3×3 neighborhoods."""
    padded = np.pad(pool5.astype(np.float32), ((0, 0), (1, 1), (1, 1), (0, 0)), mode="edge")
    vertical_max = reduce(np.maximum, [padded[:, :-2], padded[:, 1:-1], padded[:, 2:]])
    local_max = reduce(np.maximum, [vertical_max[:, :, :-2], vertical_max[:, :, 1:-1], vertical_max[:, :, 2:]])
    is_peak = pool5 == local_max
    return is_peak & (pool5 > 0) if positive_only else is_peak


def pool_psp_lmp(feature_maps: FeatureMaps, state: FittedState, params: PoolingParams) -> np.ndarray:
    """Pool the conv5 layer with the keypoint mask of pool5 as the weights."""
    return _pool_weighted(compute_keypoint_mask(feature_maps.pool5, params.positive_peaks), feature_maps, params)


def pool_cross_layer(feature_maps: FeatureMaps, state: FittedState, params: PoolingParams) -> np.ndarray:
    """Pool the conv5 layer with the activations of pool5 as the weights. This is the baseline of table 1."""
    return _pool_weighted(feature_maps.pool5, feature_maps, params)


def _pool_weighted(weights: np.ndarray, feature_maps: FeatureMaps, params: PoolingParams) -> np.ndarray:
    """Apply equation 2: sum each channel under the mask of that channel (512 values), or under every mask (512²)."""
    masks, conv = flatten_spatial(weights), flatten_spatial(feature_maps.conv)
    if params.descriptor == "paired":
        return (masks * conv).sum(1)
    return (masks.transpose(0, 2, 1) @ conv).reshape(len(feature_maps), -1)
