"""The poolings of pool5 that Wang et al. compare in their table 2. Each returns (n, length) float32 descriptors."""

import cv2
import numpy as np

from veinid.core.vectors import normalize_l2
from veinid.pooling.feature_maps import FeatureMaps, FittedState, flatten_spatial
from veinid.pooling.params import PoolingParams


def pool_max(feature_maps: FeatureMaps, state: FittedState, params: PoolingParams) -> np.ndarray:
    return flatten_spatial(feature_maps.pool5).max(1)


def pool_average(feature_maps: FeatureMaps, state: FittedState, params: PoolingParams) -> np.ndarray:
    return flatten_spatial(feature_maps.pool5).mean(1)


def pool_scda(feature_maps: FeatureMaps, state: FittedState, params: PoolingParams) -> np.ndarray:
    """Return the mean and maximum over the largest connected region of above-average activation (Wei et al., 2017)."""
    descriptors = []
    for feature_map in feature_maps.pool5.astype(np.float32):
        energy = feature_map.sum(-1)
        _, region_labels = cv2.connectedComponents((energy >= min(energy.mean(), energy.max())).astype(np.uint8))
        largest_label = 1 + np.bincount(region_labels.ravel())[1:].argmax()
        region_features = feature_map[region_labels == largest_label]
        descriptors.append(np.append(normalize_l2(region_features.mean(0)), normalize_l2(region_features.max(0))))
    return np.array(descriptors)


def fit_codebook(feature_maps: FeatureMaps, params: PoolingParams) -> FittedState:
    """Return the k-means visual words for `encode_vlad`."""
    from sklearn.cluster import KMeans

    local_features = _sample_local_features(feature_maps, params)
    kmeans = KMeans(min(params.words, len(local_features)), random_state=params.seed).fit(local_features)
    return {"words": kmeans.cluster_centers_}


def encode_vlad(feature_maps: FeatureMaps, state: FittedState, params: PoolingParams) -> np.ndarray:
    """Return, for each visual word, the summed residuals of the local features nearest to it (Jégou et al., 2010)."""
    x, words = normalize_l2(flatten_spatial(feature_maps.pool5)), state["words"]
    nearest_words = (2 * x @ words.T - (words**2).sum(1)).argmax(-1)
    assignments = np.eye(len(words), dtype=np.float32)[nearest_words]
    return (assignments.transpose(0, 2, 1) @ x - assignments.sum(1)[..., None] * words).reshape(len(x), -1)


def fit_mixture(feature_maps: FeatureMaps, params: PoolingParams) -> FittedState:
    """Return the diagonal Gaussian mixture for `encode_fisher`."""
    from sklearn.mixture import GaussianMixture

    local_features = _sample_local_features(feature_maps, params).astype(float)
    # Most channels are zero at most positions: without a floor, their variances would vanish.
    mixture = GaussianMixture(
        min(params.words, len(local_features)),
        covariance_type="diag",
        reg_covar=params.variance_floor,
        tol=params.tolerance,
        random_state=params.seed,
    ).fit(local_features)
    return {"weights": mixture.weights_, "means": mixture.means_, "variances": mixture.covariances_}


def encode_fisher(feature_maps: FeatureMaps, state: FittedState, params: PoolingParams) -> np.ndarray:
    """Return the log-likelihood gradients for each Gaussian's mean and standard deviation (Perronnin et al., 2010)."""
    x = normalize_l2(flatten_spatial(feature_maps.pool5)).astype(float)
    weights, means, variances = state["weights"][:, None], state["means"], state["variances"]
    log_p = np.log(weights[:, 0]) - 0.5 * (means**2 / variances + np.log(variances)).sum(1)
    log_p = log_p + x @ (means / variances).T - 0.5 * x**2 @ (1 / variances).T
    posteriors = np.exp(log_p - log_p.max(-1, keepdims=True))
    posteriors = (posteriors / posteriors.sum(-1, keepdims=True)).transpose(0, 2, 1) / x.shape[1]
    s0, s1, s2 = posteriors.sum(-1, keepdims=True), posteriors @ x, posteriors @ x**2  # statistics of order 0 to 2
    mean_gradient = (s1 - means * s0) / np.sqrt(weights * variances)
    std_gradient = (s2 - 2 * means * s1 + (means**2 - variances) * s0) / (np.sqrt(2 * weights) * variances)
    return np.concatenate([mean_gradient, std_gradient], 1).reshape(len(x), -1).astype(np.float32)


def _sample_local_features(feature_maps: FeatureMaps, params: PoolingParams) -> np.ndarray:
    """Return at most `codebook_sample` random positions of pool5, as L2-normalized float32 rows."""
    local_features = feature_maps.pool5.reshape(-1, feature_maps.pool5.shape[-1])
    indices = np.random.default_rng(params.seed).permutation(len(local_features))[: params.codebook_sample]
    return normalize_l2(local_features[indices].astype(np.float32))
