"""The poolings by name, and the Gram matrix of their descriptors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from veinid.pooling import baselines
from veinid.pooling.feature_maps import FeatureMaps, FittedState, downsample_feature_map
from veinid.pooling.params import CONV_LAYERS, PoolingParams
from veinid.pooling.psp_lmp import pool_cross_layer, pool_psp_lmp

ROW_CHUNK_SIZE, COLUMN_CHUNK_SIZE = 256, 1536  # descriptors in memory; a cross-layer descriptor takes a megabyte


@dataclass(frozen=True)
class Pooling:
    """A pooling method. `layer` is the conv5 layer that it also reads: a name, "chosen" for pooling.layer, or None."""

    pool: Callable[[FeatureMaps, FittedState, PoolingParams], np.ndarray]
    fit: Callable[[FeatureMaps, PoolingParams], FittedState] = lambda feature_maps, params: {}
    layer: str | None = None

    def resolve_conv_layer(self, params: PoolingParams) -> str | None:
        return params.layer if self.layer == "chosen" else self.layer

    def extract_feature_maps(self, activations: Mapping[str, np.ndarray], params: PoolingParams) -> FeatureMaps:
        """Return the feature maps that this pooling reads, from (n, 14, 14, channels) activations by layer name."""
        pool5, layer = downsample_feature_map(activations["conv5_3"], "max"), self.resolve_conv_layer(params)
        conv = downsample_feature_map(activations[layer], params.resize) if layer else pool5[..., :0]
        return FeatureMaps(pool5, conv)

    def compute_descriptors(self, feature_maps: FeatureMaps, state: FittedState, params: PoolingParams) -> np.ndarray:
        """Return (n, length) descriptors, power-normalized to reduce burstiness and by default L2-normalized."""
        descriptors = self.pool(feature_maps, state, params)
        for descriptor in descriptors:  # one at a time, so that it stays in the CPU cache
            magnitudes = np.abs(descriptor)
            magnitudes **= params.power
            np.copysign(magnitudes, descriptor, out=descriptor)
            if params.unit_length:
                descriptor /= max(np.sqrt(magnitudes @ magnitudes), 1e-12)
        return descriptors

    def compute_gram(
        self, rows: FeatureMaps, columns: FeatureMaps, state: FittedState, params: PoolingParams
    ) -> np.ndarray:
        """Return the (rows, columns) float32 inner products of the descriptors.

        If `rows` is `columns`, the blocks above the diagonal are copied from those below it.
        """
        gram, is_symmetric = np.empty((len(rows), len(columns)), np.float32), rows is columns
        for left in range(0, len(columns), COLUMN_CHUNK_SIZE):
            right = left + COLUMN_CHUNK_SIZE
            column_descriptors = self.compute_descriptors(columns[left:right], state, params)
            if is_symmetric:
                gram[left:right, left:right] = column_descriptors @ column_descriptors.T
                gram[:left, left:right] = gram[left:right, :left].T
            for top in range(right if is_symmetric else 0, len(rows), ROW_CHUNK_SIZE):
                chunk = slice(top, top + ROW_CHUNK_SIZE)
                gram[chunk, left:right] = self.compute_descriptors(rows[chunk], state, params) @ column_descriptors.T
            del column_descriptors  # frees the memory before the next chunk is allocated
        return gram


# A plugin is registered as a function from its params to a Pooling.
POOLINGS: dict[str, Pooling | Callable[[dict[str, Any]], Pooling]] = {
    "psp_lmp": Pooling(pool_psp_lmp, layer="chosen"),
    **{f"masked_{layer}": Pooling(pool_psp_lmp, layer=layer) for layer in CONV_LAYERS},
    **{f"unmasked_{layer}": Pooling(pool_cross_layer, layer=layer) for layer in CONV_LAYERS},
    "max": Pooling(baselines.pool_max),
    "average": Pooling(baselines.pool_average),
    "fisher": Pooling(baselines.encode_fisher, baselines.fit_mixture),
    "vlad": Pooling(baselines.encode_vlad, baselines.fit_codebook),
    "scda": Pooling(baselines.pool_scda),
}
