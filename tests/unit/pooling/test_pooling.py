"""Tests of the VGG-16 activations, the poolings, the PCA and the SVM against reference implementations."""

import numpy as np
import pytest
import torch
from helpers import compute_correlation, make_settings
from safetensors.torch import save_file
from scipy.ndimage import maximum_filter
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC
from torchvision import models

from veinid.core.vectors import normalize_l2
from veinid.pooling import baselines, registry
from veinid.pooling.activations import compute_vgg_activations, save_vgg
from veinid.pooling.feature_maps import FeatureMaps
from veinid.pooling.params import CONV_LAYERS, VggParams
from veinid.pooling.pca import fit_pca, project_pca
from veinid.pooling.psp_lmp import compute_keypoint_mask, pool_psp_lmp
from veinid.pooling.svm import compute_decision_values, fit_svm

SETTINGS = make_settings(pooling={"words": 3})


def make_sparse_activations(*shape, seed=0):
    return np.random.default_rng(seed).normal(-0.5, 1, shape).clip(0).astype(np.float16)


def test_compute_vgg_activations_matches_torchvision(tmp_path):
    torchvision_model = models.vgg16()
    save_file(torchvision_model.state_dict(), tmp_path / "all.safetensors")
    save_vgg(VggParams(weights=str(tmp_path / "all.safetensors"), precision="fp32"), tmp_path / "vgg.safetensors")
    image = np.random.default_rng(0).integers(0, 256, (1, 224, 224), np.uint8)
    activations = compute_vgg_activations(image, tmp_path / "vgg.safetensors", make_settings().vgg)
    with torch.no_grad():
        expected = torchvision_model.features[:28](((torch.tensor(image) / 255 - 0.449) / 0.226).expand(1, 3, -1, -1))
    assert np.allclose(activations["conv5_2"], expected.permute(0, 2, 3, 1), atol=0.01 * float(expected.max()))


def test_compute_keypoint_mask_marks_local_maxima():
    pool5 = make_sparse_activations(3, 7, 7, 8).astype(np.float32)
    is_local_max = pool5 == maximum_filter(pool5, (1, 3, 3, 1))
    assert np.array_equal(compute_keypoint_mask(pool5, positive_only=False), is_local_max)
    assert np.array_equal(compute_keypoint_mask(pool5, positive_only=True), is_local_max & (pool5 > 0))


def test_pool_psp_lmp_paired_descriptor_is_diagonal_of_cross_descriptor():
    feature_maps = FeatureMaps(make_sparse_activations(1, 7, 7, 4), make_sparse_activations(1, 7, 7, 4, seed=1))
    mask = compute_keypoint_mask(feature_maps.pool5, positive_only=True)[0]
    expected = [[feature_maps.conv[0, mask[..., m], n].sum(dtype=float) for n in range(4)] for m in range(4)]
    assert np.allclose(pool_psp_lmp(feature_maps, {}, SETTINGS.pooling).reshape(4, 4), expected)
    paired_params = make_settings(pooling={"descriptor": "paired"}).pooling
    assert np.allclose(pool_psp_lmp(feature_maps, {}, paired_params), np.diag(expected))


@pytest.mark.parametrize("name", registry.POOLINGS)
def test_compute_gram_in_chunks_matches_normalized_descriptors(name, monkeypatch):
    monkeypatch.setattr(registry, "ROW_CHUNK_SIZE", 2)
    monkeypatch.setattr(registry, "COLUMN_CHUNK_SIZE", 3)
    pooling, params = registry.POOLINGS[name], SETTINGS.pooling
    activations = {layer: make_sparse_activations(7, 14, 14, 16, seed=seed) for seed, layer in enumerate(CONV_LAYERS)}
    feature_maps = pooling.extract_feature_maps(activations, params)
    state = pooling.fit(feature_maps, params)
    pooled = pooling.pool(feature_maps, state, params)
    descriptors = normalize_l2(np.sign(pooled) * np.sqrt(np.abs(pooled)))
    expected = descriptors @ descriptors.T
    assert np.allclose(pooling.compute_gram(feature_maps, feature_maps[:5], state, params), expected[:, :5], atol=1e-5)
    assert np.allclose(pooling.compute_gram(feature_maps, feature_maps, state, params), expected, atol=1e-5)


def test_encode_fisher_matches_numerical_gradient_of_log_likelihood():
    feature_maps = FeatureMaps(make_sparse_activations(4, 7, 7, 5), make_sparse_activations(4, 7, 7, 0))
    state = baselines.fit_mixture(feature_maps, SETTINGS.pooling)
    x, deviations = normalize_l2(feature_maps.pool5[0].reshape(49, 5).astype(float)), np.sqrt(state["variances"])

    def compute_log_likelihood(perturbation):
        mixture = GaussianMixture(3, covariance_type="diag")
        mixture.weights_, mixture.means_ = state["weights"], state["means"] + perturbation[0] * deviations
        mixture.precisions_cholesky_ = 1 / (deviations * (1 + perturbation[1]))
        return mixture.score(x)

    perturbations = 1e-5 * np.eye(30).reshape(30, 2, 3, 5)
    gradient = np.array([(compute_log_likelihood(h) - compute_log_likelihood(-h)) / 2e-5 for h in perturbations])
    expected = gradient.reshape(2, 3, 5) / np.sqrt(np.multiply.outer([1, 2], state["weights"]))[..., None]
    assert np.allclose(baselines.encode_fisher(feature_maps[:1], state, SETTINGS.pooling), expected.ravel(), atol=1e-3)


def test_pool_scda_and_encode_vlad_match_known_values():
    pool5 = np.zeros((1, 7, 7, 2), np.float16)
    pool5[0, 0, :2], pool5[0, 6, 6] = (3, 4), (50, 0)
    feature_maps = FeatureMaps(pool5, pool5[..., :0])
    assert np.allclose(baselines.pool_scda(feature_maps, {}, SETTINGS.pooling), [0.6, 0.8, 0.6, 0.8])
    codebook = {"words": np.array([[0, 0], [1, 1]], np.float32) * 0.9}
    assert np.allclose(baselines.encode_vlad(feature_maps, codebook, SETTINGS.pooling), [0, 0, -0.5, -1.1])


@pytest.mark.parametrize("whiten", [0.0, 1.0])
def test_fit_pca_matches_scikit_learn(whiten):
    train, test = np.split(np.random.default_rng(0).normal(1, np.linspace(1, 3, 200), (40, 200)), [30])
    pca = fit_pca(train @ train.T, make_settings(svm={"components": 8, "whiten": whiten}).svm)
    actual = normalize_l2(project_pca(test @ train.T, pca))
    expected = normalize_l2(PCA(8, whiten=bool(whiten), svd_solver="full").fit(train).transform(test))
    assert np.allclose(actual @ actual.T, expected @ expected.T)


def test_fit_pca_in_randomized_subspace_finds_leading_components():
    train = np.random.default_rng(0).normal(1, np.arange(1, 401) ** -0.5, (500, 400))
    pca = fit_pca(train @ train.T, make_settings(svm={"components": 20, "whiten": 0.0}).svm)
    actual = normalize_l2(project_pca(train @ train.T, pca))
    expected = normalize_l2(PCA(20, svd_solver="full").fit_transform(train))
    assert np.allclose(actual @ actual.T, expected @ expected.T, atol=1e-4)


def test_fit_svm_one_vs_rest_matches_scikit_learn_with_spread_scaling():
    labels = np.arange(40) % 4
    features = normalize_l2(np.random.default_rng(0).normal(0, 1, (40, 6)) + np.eye(6)[labels])
    scale = np.sqrt(SETTINGS.svm.spread / features[:30].var(0).sum())
    sklearn_svm = OneVsRestClassifier(SVC(C=128, gamma=0.0078)).fit(scale * features[:30], labels[:30])
    decision_values = compute_decision_values(features[30:], fit_svm(features[:30], labels[:30], SETTINGS.svm))
    assert np.allclose(decision_values, sklearn_svm.decision_function(scale * features[30:]), atol=0.01)
    assert compute_correlation(decision_values, np.eye(4)[labels[30:]]) > 0


@pytest.mark.parametrize("class_count", [2, 5])
def test_fit_svm_one_vs_one_matches_libsvm_with_range_scaling(class_count):
    labels = np.arange(60) % class_count
    features = (np.random.default_rng(0).normal(0, 1, (60, 6)) + 2 * np.eye(6)[labels]) * np.arange(1, 7)
    scaled = MinMaxScaler((-1, 1)).fit(features[:40]).transform(features)
    sklearn_svm = SVC(C=128, gamma=0.0078, break_ties=True).fit(scaled[:40], labels[:40])
    svm = fit_svm(features[:40], labels[:40], make_settings(svm={"scaling": "range", "machines": "pairs"}).svm)
    decision_values = compute_decision_values(features[40:], svm)
    assert np.array_equal(decision_values.argmax(1), sklearn_svm.predict(scaled[40:]))
    assert class_count == 2 or np.allclose(decision_values, sklearn_svm.decision_function(scaled[40:]), atol=0.01)
