"""Activations at the 7×7 resolution of pool5, which are the only input of any pooling."""

from dataclasses import dataclass
from typing import Self

import numpy as np

FittedState = dict[str, np.ndarray]  # the parameters that were fitted to the training images


@dataclass(frozen=True)
class FeatureMaps:
    """Two (n, 7, 7, channels) float16 arrays. Indexing selects images."""

    pool5: np.ndarray
    conv: np.ndarray  # the downsampled conv5 layer; it has no channels for a pooling that reads only pool5

    def __len__(self) -> int:
        return len(self.pool5)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return type(self)(self.pool5[rows], self.conv[rows])


def downsample_feature_map(activations: np.ndarray, reduction: str) -> np.ndarray:
    """Reduce (n, 14, 14, channels) to (n, 7, 7, channels) float16 by the "max" or "average" of each 2×2 block.

    Averaging equals upsampling the mask instead, up to a constant factor.
    """
    downsampled = np.empty((len(activations), 7, 7, activations.shape[-1]), np.float16)
    for source, target in zip(activations, downsampled, strict=True):
        blocks = source.astype(np.float32).reshape(7, 2, 7, 2, -1)
        target[:] = blocks.max((1, 3)) if reduction == "max" else blocks.mean((1, 3))
    return downsampled


def flatten_spatial(activations: np.ndarray) -> np.ndarray:
    """Return (n, 7, 7, channels) activations as (n, 49, channels) float32."""
    return activations.reshape(len(activations), -1, activations.shape[-1]).astype(np.float32)
