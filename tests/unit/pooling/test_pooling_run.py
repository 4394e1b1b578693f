"""Tests of a pooling run: the selection of the component count, and the stored model."""

import numpy as np
import pytest
from helpers import REPOSITORY_ROOT, make_samples_table, make_settings

from veinid.core.files import write_array
from veinid.core.runs import read_run
from veinid.datasets.protocols import split_samples
from veinid.datasets.trials import build_trials
from veinid.evaluation.scores import ScoreTable
from veinid.pooling.classifier import select_component_count
from veinid.pooling.params import CONV_LAYERS, VGG_FILE
from veinid.pooling.run import FittedPooling, PoolingConfig, run_pooling

CHANNEL_COUNT, SIGNAL_CHANNEL_COUNT = 40, 6


def run_max_pooling(output_directory, protocol="sessions", noise_role=None, **svm):
    """Run on activations in which only the strongest few channels depend on the hand, and return the run directory."""
    settings = make_settings(
        split={"protocol": protocol, "test": 0.3, "validation": 0.25},
        pooling={"power": 1.0, "unit_length": False},
        svm={"scaling": "range", "machines": "pairs", "gamma": 0.1} | svm,
    )
    samples = split_samples(make_samples_table(10), settings.split)
    rng, labels = np.random.default_rng(0), np.unique(samples.hand, return_inverse=True)[1]
    descriptors = rng.uniform(0, 1, (len(labels), CHANNEL_COUNT))
    descriptors[:, :SIGNAL_CHANNEL_COUNT] += rng.uniform(0, 10, (labels.max() + 1, SIGNAL_CHANNEL_COUNT))[labels]
    is_noise = (samples.role == noise_role).to_numpy()
    descriptors[is_noise] = rng.uniform(0, 10, (is_noise.sum(), CHANNEL_COUNT))
    for layer in CONV_LAYERS:
        write_array(output_directory / f"{layer}.npy", np.tile(descriptors[:, None, None], (1, 14, 14, 1)))
    (output_directory / VGG_FILE).touch()
    config = PoolingConfig(name="max", vgg=settings.vgg, pooling=settings.pooling, svm=settings.svm)
    run_pooling(config, output_directory, build_trials(samples), {}, output_directory / "run")
    return output_directory / "run"


@pytest.mark.parametrize(("protocol", "expected"), [("sessions", SIGNAL_CHANNEL_COUNT), ("unseen", 20)])
def test_run_pooling_selects_components_and_equals_a_run_with_that_count(tmp_path, protocol, expected):
    # Only the SVM's scaling amplifies the noise components. Cosine scores saturate, so the largest count is taken.
    candidates = [1, SIGNAL_CHANNEL_COUNT, CHANNEL_COUNT if protocol == "sessions" else 20]
    selected_run = run_max_pooling(tmp_path / "selected", protocol, candidates=candidates, whiten=0.0)
    fixed_run = run_max_pooling(tmp_path / "fixed", protocol, components=expected, whiten=0.0)
    assert read_run(selected_run)["components"] == expected
    for file_name in ("val.npz", "test.npz"):
        selected_table, fixed_table = (ScoreTable.load(run / file_name) for run in (selected_run, fixed_run))
        assert np.allclose(selected_table.scores, fixed_table.scores, atol=1e-4)


def test_run_pooling_selects_component_count_from_validation_and_not_from_test_images(tmp_path):
    def evaluate_candidates(noise_role):
        run_directory = run_max_pooling(tmp_path / str(noise_role), noise_role=noise_role, candidates=[1, 6, 40])
        return read_run(run_directory)["component_candidates"]

    assert evaluate_candidates("test") == evaluate_candidates(None) != evaluate_candidates("val")


def test_run_pooling_caps_candidates_at_svm_components(tmp_path):
    run = read_run(run_max_pooling(tmp_path, components=5, candidates=[300, 2, 9]))
    assert [row["components"] for row in run["component_candidates"]] == [2, 5]


@pytest.mark.parametrize(
    ("rank1_values", "expected"),
    [((1, 1, 1), 30), ((1, 1, 0.99), 20), ((0.9, 0.88, 0.86), 20), ((0.9, 0.8, 0.88), 30), ((0.9, 0.86, 0.5), 10)],
)
def test_select_component_count_takes_the_largest_within_a_standard_error(rank1_values, expected):
    rows = [{"components": count, "rank1": rank1} for count, rank1 in zip((10, 20, 30), rank1_values, strict=True)]
    assert select_component_count(rows, probe_count=100) == expected  # at 0.9, the standard error is 0.03


def test_fitted_pooling_of_an_earlier_release_reproduces_its_scores(monkeypatch):
    # VGG-16's weights are too large to store, so release 0.6.0 fitted this run of `wang` to random activations.
    run_directory = REPOSITORY_ROOT / "tests/stored/format-4-pooling"
    activations = dict.fromkeys(CONV_LAYERS, np.load(run_directory / "probe-activations.npy"))
    monkeypatch.setattr("veinid.pooling.activations.compute_vgg_activations", lambda *_: activations)
    scores = FittedPooling.load(run_directory, read_run(run_directory)).compute_scores(np.empty(0))
    assert np.allclose(scores, ScoreTable.load(run_directory / "test.npz").scores, atol=1e-4)
