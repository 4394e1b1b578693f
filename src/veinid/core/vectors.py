"""Operations on arrays of vectors."""

import numpy as np


def normalize_l2(values: np.ndarray) -> np.ndarray:
    """Scale `values` to unit length along the last axis. A zero vector stays zero."""
    return values / np.maximum(np.sqrt(np.einsum("...i,...i", values, values)), 1e-12)[..., None]
