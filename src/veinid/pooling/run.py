"""One pooling run: PCA, then an SVM for the hands of the training set or cosine similarity for unseen hands."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import Field
from safetensors.numpy import load_file, save

from veinid.core.files import copy_file, read_array, write_bytes
from veinid.core.params import Section
from veinid.core.runs import write_run
from veinid.core.vectors import normalize_l2
from veinid.datasets.trials import Trial, Trials
from veinid.pooling.classifier import TrialFeatures, compute_scores, evaluate_component_counts, select_component_count
from veinid.pooling.feature_maps import FeatureMaps, FittedState
from veinid.pooling.params import CONV_LAYERS, VGG_FILE, PoolingParams, SvmParams, VggParams
from veinid.pooling.pca import fit_pca, project_pca
from veinid.pooling.registry import POOLINGS, Pooling


class PoolingConfig(Section):
    """The parameters of one pooling run."""

    name: str
    vgg: VggParams
    pooling: PoolingParams
    svm: SvmParams
    options: dict[str, Any] = Field(default_factory=dict)  # the params of a pooling plugin

    @property
    def method(self) -> Pooling:
        pooling = POOLINGS[self.name]
        return pooling(self.options) if callable(pooling) else pooling


@dataclass(frozen=True)
class FittedPooling:
    """A pooling with its fitted state and its references.

    The principal axes are linear combinations of the descriptors of the `basis` images. Their feature maps are stored
    instead, because those are far smaller.
    """

    config: PoolingConfig
    basis: FeatureMaps
    state: FittedState
    references: pd.DataFrame
    vgg_file: Path

    def compute_scores(self, images: np.ndarray) -> np.ndarray:
        """Return (n, references) scores for (n, 224, 224) uint8 images."""
        return compute_scores(self._compute_gram(images), self.state)

    def compute_embeddings(self, images: np.ndarray) -> np.ndarray:
        """Return (n, components) L2-normalized principal components for (n, 224, 224) uint8 images."""
        return normalize_l2(project_pca(self._compute_gram(images), self.state))

    def _compute_gram(self, images: np.ndarray) -> np.ndarray:
        from veinid.pooling.activations import compute_vgg_activations

        pooling, params = self.config.method, self.config.pooling
        activations = compute_vgg_activations(images, self.vgg_file, self.config.vgg)
        return pooling.compute_gram(pooling.extract_feature_maps(activations, params), self.basis, self.state, params)

    def save(self, run_directory: Path, preprocessing: object, candidate_rows: list[dict[str, Any]]) -> None:
        """Write the run directory. `candidate_rows` are the validation metrics of `svm.candidates`."""
        arrays = self.state | {"pool5": self.basis.pool5, "conv": self.basis.conv}
        contiguous_arrays = {name: np.array(array, order="C") for name, array in arrays.items()}
        write_bytes(run_directory / "weights.safetensors", save(contiguous_arrays))
        copy_file(self.vgg_file, run_directory / VGG_FILE)
        write_run(
            run_directory,
            "pooling",
            pretrained=self.config.vgg.weights != "none",
            layer=self.config.method.resolve_conv_layer(self.config.pooling),
            components=self.state["projection"].shape[1],
            component_candidates=candidate_rows,
            recipe=self.config.model_dump(),
            preprocessing=preprocessing,
            references=self.references[["sample", "hand"]].to_dict("list"),
        )

    @classmethod
    def load(cls, run_directory: Path, run: dict[str, Any]) -> Self:
        """Load the pooling in `run_directory`. `run` is the content of its run.json."""
        state = load_file(run_directory / "weights.safetensors")
        basis = FeatureMaps(state.pop("pool5"), state.pop("conv"))
        config = PoolingConfig.model_validate(run["recipe"])
        return cls(config, basis, state, pd.DataFrame(run["references"]), run_directory / VGG_FILE)


def run_pooling(
    config: PoolingConfig, activations_directory: Path, trials: Trials, preprocessing: object, run_directory: Path
) -> None:
    """Fit a pooling, and write both score tables and the model of the test trial into `run_directory`."""
    pooling, params = config.method, config.pooling
    feature_maps = pooling.extract_feature_maps(
        {layer: read_array(activations_directory / f"{layer}.npy") for layer in CONV_LAYERS}, params
    )
    codebook = pooling.fit(feature_maps[trials.train.index.to_numpy()], params)

    # The basis of the test trial includes that of the validation trial, so one Gram matrix serves both.
    test_basis_index = (trials.test.enrolled if trials.is_closed_set else trials.train).index
    other_indices = np.setdiff1d(np.arange(len(feature_maps)), test_basis_index)
    test_basis = feature_maps[test_basis_index.to_numpy()]
    full_gram = np.empty((len(feature_maps), len(test_basis_index)), np.float32)
    full_gram[test_basis_index] = pooling.compute_gram(test_basis, test_basis, codebook, params)
    full_gram[other_indices] = pooling.compute_gram(feature_maps[other_indices], test_basis, codebook, params)

    def fit_trial_pca(trial: Trial) -> TrialFeatures:
        basis_index = (trial.enrolled if trials.is_closed_set else trials.train).index
        gram = full_gram[:, test_basis_index.get_indexer(basis_index)]
        return TrialFeatures(trial, gram, fit_pca(gram[basis_index], config.svm), trials.is_closed_set)

    validation, test = fit_trial_pca(trials.val), fit_trial_pca(trials.test)
    candidate_rows = evaluate_component_counts(validation, config.svm)
    component_count = config.svm.components
    if candidate_rows:
        component_count = select_component_count(candidate_rows, int(trials.val.probes.mated.sum()))
    for role, features in (("val", validation), ("test", test)):
        state = features.fit_classifier(component_count, config.svm)
        features.score_probes(state).save(run_directory / f"{role}.npz")
    model = FittedPooling(
        config, test_basis, codebook | state, test.list_references(), activations_directory / VGG_FILE
    )
    model.save(run_directory, preprocessing, candidate_rows)
