"""PCA through the Gram matrix, since the image count is far smaller than the descriptor length."""

import numpy as np

from veinid.pooling.feature_maps import FittedState
from veinid.pooling.params import SvmParams

OVERSAMPLING = 200  # extra dimensions of the randomized subspace
MIN_RELATIVE_VARIANCE = 1e-5  # a smaller component is the rounding error of float32 descriptors


def fit_pca(gram: np.ndarray, params: SvmParams) -> FittedState:
    """Return the PCA for `project_pca`, from the (n, n) inner products of the training descriptors."""
    from sklearn.utils.extmath import randomized_range_finder

    gram_mean = gram.mean(0, np.float64)
    centered = _center_gram(gram, gram_mean)
    # A full decomposition is cubic in n. The subspace is the whole space unless n exceeds twice the component count.
    subspace_size = min(len(gram), 2 * params.components + OVERSAMPLING)
    if subspace_size < len(gram):
        subspace = randomized_range_finder(centered, size=subspace_size, n_iter=6, random_state=params.seed)
    else:
        subspace = np.eye(subspace_size)
    variances, axes = np.linalg.eigh(subspace.T @ centered @ subspace)
    axes = subspace @ axes
    indices = np.flatnonzero(variances > MIN_RELATIVE_VARIANCE * variances[-1])[::-1][: params.components]
    return {"gram_mean": gram_mean, "projection": axes[:, indices] / variances[indices] ** ((1 + params.whiten) / 2)}


def truncate_pca(pca: FittedState, component_count: int) -> FittedState:
    """Return `pca` with at most its first `component_count` components, which are those of the largest variance."""
    return pca | {"projection": pca["projection"][:, :component_count]}


def project_pca(gram: np.ndarray, pca: FittedState) -> np.ndarray:
    """Return (m, components) principal components, from (m, n) inner products with the training descriptors."""
    return _center_gram(gram, pca["gram_mean"]) @ pca["projection"]


def _center_gram(gram: np.ndarray, gram_mean: np.ndarray) -> np.ndarray:
    centered = gram - gram_mean
    centered -= centered.mean(1, keepdims=True)
    return centered
