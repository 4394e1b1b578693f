"""Test images must not affect any fitted parameter or model selection."""

import cv2
import numpy as np
import pytest
from helpers import make_samples_table, make_settings, make_training_config

from veinid.core.files import write_array
from veinid.core.runs import read_run
from veinid.datasets.protocols import split_samples
from veinid.datasets.trials import build_trials
from veinid.evaluation.ensembles import run_ensembles
from veinid.evaluation.fusion import run_fusion
from veinid.networks.run import run_network
from veinid.pooling.params import CONV_LAYERS, VGG_FILE
from veinid.pooling.run import PoolingConfig, run_pooling

SETTINGS = make_settings(pooling={"words": 2})


def run_all_methods(samples, noise_role, output_directory):
    """Run the methods with the images of `noise_role` replaced by noise.

    Return the files that depend on fitting, the ensemble members with the fusion weights, and the test score files.
    """
    rng = np.random.default_rng(0)
    labels = np.unique(samples.hand, return_inverse=True)[1]
    class_patterns = rng.uniform(0, 150, (labels.max() + 1, 28, 28))
    images = (class_patterns[labels] + rng.uniform(0, 100, (len(labels), 28, 28))).round()
    is_noise = (samples.role == noise_role).to_numpy()
    images[is_noise] = rng.integers(0, 256, (is_noise.sum(), 28, 28))
    images = images.astype(np.uint8)

    network_directories = {str(seed): output_directory / f"network-{seed}" for seed in range(3)}
    for seed, run_directory in network_directories.items():
        config = make_training_config(size=16, epochs=2, batch_size=16, seed=int(seed))
        run_network(config, images, build_trials(samples), {}, run_directory, output_directory / "checkpoints")
    run_ensembles(network_directories, SETTINGS.evaluation.logit_scale, output_directory / "ensemble")

    activations = np.array([cv2.resize(image, (14, 14 * 8)).reshape(14, 14, 8) for image in images], np.float16)
    activations_directory = output_directory / "vgg"
    for layer in CONV_LAYERS:
        write_array(activations_directory / f"{layer}.npy", activations)
    (activations_directory / VGG_FILE).touch()
    for name in ("psp_lmp", "fisher", "vlad"):
        config = PoolingConfig(name=name, vgg=SETTINGS.vgg, pooling=SETTINGS.pooling, svm=SETTINGS.svm)
        run_pooling(config, activations_directory, build_trials(samples), {}, output_directory / name)
    fusion_inputs = {name: output_directory / name for name in ("network-0", "vlad")}
    run_fusion(fusion_inputs, SETTINGS.evaluation.fusion_prior, output_directory / "fusion")

    def read_run_files(*file_names):
        paths = [path for name in file_names for path in output_directory.glob(f"*/{name}")]
        return {path.relative_to(output_directory): path.read_bytes() for path in paths}

    selection = read_run(output_directory / "ensemble")["members"], read_run(output_directory / "fusion")["weights"]
    return read_run_files("weights.safetensors", "val.npz", "curve.csv"), selection, read_run_files("test.npz")


@pytest.mark.parametrize("protocol", ["random", "sessions", "unseen"])
def test_methods_use_test_images_only_for_test_scores(tmp_path, protocol):
    samples = split_samples(make_samples_table(5), make_settings(split={"protocol": protocol, "test": 0.2}).split)
    fitted_files, selection, score_files = run_all_methods(samples, None, tmp_path / "clean")
    assert len(fitted_files) == 17 and len(score_files) == 8

    noisy_fitted_files, noisy_selection, noisy_score_files = run_all_methods(samples, "test", tmp_path / "test")
    assert [path for path in fitted_files if fitted_files[path] != noisy_fitted_files[path]] == []
    assert noisy_selection == selection
    assert all(score_files[path] != noisy_score_files[path] for path in score_files)

    # As a positive control, the same comparison detects a change in the training images.
    refitted_files, _, _ = run_all_methods(samples, "train", tmp_path / "train")
    assert all(fitted_files[path] != refitted_files[path] for path in fitted_files)
