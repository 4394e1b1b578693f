"""Multiclass RBF support vector machines: one-vs-rest, or one-vs-one as in LIBSVM."""

import numpy as np
from scipy.sparse import csr_array

from veinid.core.vectors import normalize_l2
from veinid.pooling.feature_maps import FittedState
from veinid.pooling.params import SvmParams


def fit_svm(features: np.ndarray, labels: np.ndarray, params: SvmParams) -> FittedState:
    """Return the SVM for `compute_decision_values`, from (n, components) features and their (n,) labels.

    The paper's γ presumes a feature scale that it does not state. The scaling `spread` makes unit vectors and scales
    them to that total variance. `range` maps each feature to ±1, as LIBSVM's svm-scale does. That whitens principal
    components whatever `params.whiten` is: the last one gets the same range as the first.
    """
    if params.scaling == "range":
        half_range = np.ptp(features, axis=0) / 2
        midpoint = features.min(0) + half_range
        svm = {"middle": midpoint, "half_range": half_range.clip(1e-12), "gamma": np.array(params.gamma)}
    else:
        svm = {"gamma": np.array(params.gamma * params.spread / normalize_l2(features).var(0).sum())}
    svm["support"] = _scale_features(features, svm)
    fit_multiclass = _fit_one_vs_one if params.machines == "pairs" else _fit_one_vs_rest
    return svm | fit_multiclass(_compute_rbf_kernel(features, svm), labels, params.c)


def compute_decision_values(features: np.ndarray, svm: FittedState) -> np.ndarray:
    """Return (n, classes) decision values, with the classes in sorted order."""
    kernel = _compute_rbf_kernel(features, svm)
    return _count_votes(kernel, svm) if "pair_duals" in svm else kernel @ svm["duals"] + svm["intercepts"]


def _fit_one_vs_rest(kernel: np.ndarray, labels: np.ndarray, c: float) -> FittedState:
    from sklearn import config_context
    from sklearn.svm import SVC

    classes = np.unique(labels)
    duals, intercepts = np.zeros((len(labels), len(classes))), np.zeros(len(classes))
    for column, label in enumerate(classes):
        with config_context(assume_finite=True):  # otherwise each fit first scans the whole kernel
            svc = SVC(C=c, kernel="precomputed").fit(kernel, labels == label)
        duals[svc.support_, column], intercepts[column] = svc.dual_coef_[0], svc.intercept_[0]
    return {"duals": duals, "intercepts": intercepts}


def _fit_one_vs_one(kernel: np.ndarray, labels: np.ndarray, c: float) -> FittedState:
    """Return the (n, classes) dual coefficients, the (classes, classes) intercepts, and each sample's class index.

    A sample has one coefficient against each other class. The key of the class indices is "own".
    """
    from sklearn.svm import SVC

    svc = SVC(C=c, kernel="precomputed").fit(kernel, labels)
    classes, class_indices = np.unique(labels, return_inverse=True)
    duals, intercepts = np.zeros((len(labels), len(classes))), np.zeros((len(classes), len(classes)))
    for sample_index, coefficients in zip(svc.support_, np.abs(svc.dual_coef_.T), strict=True):
        duals[sample_index] = np.insert(coefficients, class_indices[sample_index], 0)
    sign = -1 if len(classes) == 2 else 1  # scikit-learn negates the decision function of a binary problem
    intercepts[np.triu_indices(len(classes), 1)] = sign * svc.intercept_
    return {"pair_duals": duals, "pair_intercepts": intercepts - intercepts.T, "own": class_indices}


def _count_votes(kernel: np.ndarray, svm: FittedState) -> np.ndarray:
    """Return the one-vs-one votes of each class. Its summed margins, mapped into ±1/3 of a vote, break ties."""
    class_membership = csr_array(np.eye(len(svm["pair_intercepts"]))[svm["own"]].T)
    scores = []
    for kernel_row in kernel:
        # Entry (i, j) sums over the support vectors of class i in its SVM against class j.
        pair_sums = class_membership @ (kernel_row[:, None] * svm["pair_duals"])
        decisions = pair_sums - pair_sums.T + svm["pair_intercepts"]
        margin_sums = decisions.sum(1)
        scores.append((decisions > 0).sum(1) + margin_sums / (3 * (np.abs(margin_sums) + 1)))
    return np.array(scores)


def _scale_features(features: np.ndarray, svm: FittedState) -> np.ndarray:
    return (features - svm["middle"]) / svm["half_range"] if "middle" in svm else normalize_l2(features)


def _compute_rbf_kernel(features: np.ndarray, svm: FittedState) -> np.ndarray:
    scaled_features, support = _scale_features(features, svm), svm["support"]
    exponent = 2 * svm["gamma"] * scaled_features @ support.T
    exponent -= svm["gamma"] * np.vecdot(scaled_features, scaled_features)[:, None]
    exponent -= svm["gamma"] * np.vecdot(support, support)
    return np.exp(exponent, out=exponent)
