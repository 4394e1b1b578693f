"""Tests of timm and torchvision models, and of a trained network's scores, embeddings and ONNX export."""

import json

import numpy as np
import onnxruntime
import pytest
import timm
import torch
from helpers import make_samples_table, make_settings, make_training_config
from torchvision import models

from veinid.core.errors import UserError
from veinid.core.runs import read_run
from veinid.datasets.protocols import split_samples
from veinid.datasets.trials import build_trials
from veinid.evaluation.scores import ScoreTable, as_references
from veinid.networks.classifier import build_classifier, check_trainable
from veinid.networks.export import export_onnx
from veinid.networks.inference import to_input_tensor
from veinid.networks.run import TrainedNetwork, run_network
from veinid.networks.training import Trainer
from veinid.report.network_analysis import compute_grad_cam, extract_first_filters

TIMM_MODELS = "mobilenetv3_small_050 efficientnet_b0 convnext_atto densenet121 vit_tiny_patch16_224 resnet10t"
TIMM_MODELS += " regnety_002 ghostnet_050 mobilevit_xxs test_vit2"
TORCHVISION_MODELS = "mobilenet_v3_small efficientnet_b0 convnext_tiny densenet121 vit_b_32 shufflenet_v2_x0_5"
TORCHVISION_MODELS += " googlenet squeezenet1_1 swin_t"


def make_zoo_config(model_name, **network_params):
    settings = make_settings(
        grid={"networks": ["custom"]},
        networks={"custom": {"model": model_name, **network_params}},
        train={"size": 32, "precision": "fp32"},
    )
    return settings.build_training_config("custom")


@pytest.mark.parametrize(
    "model_name",
    [f"timm/{name}" for name in TIMM_MODELS.split()] + [f"torchvision/{name}" for name in TORCHVISION_MODELS.split()],
)
def test_zoo_model_supports_training_and_analysis(model_name):
    images = torch.randint(0, 256, (4, 1, 32, 32), dtype=torch.uint8)
    trainer = Trainer(make_zoo_config(model_name), images, torch.arange(4) % 2)
    initial_filters = extract_first_filters(trainer.model).copy()
    assert np.isfinite(trainer.run_epoch(0))
    assert not np.array_equal(extract_first_filters(trainer.model), initial_filters)
    assert trainer.model(images.float()).shape == (4, 2)
    assert all(heatmap.shape == (32, 32) for heatmap in compute_grad_cam(trainer.model, images[:1]).values())


@pytest.mark.parametrize(
    "model_name", ["timm/mobilenetv3_small_050", "torchvision/mobilenet_v3_small", "torchvision/mnasnet0_5"]
)
def test_zoo_model_with_weights_file_matches_library_features(tmp_path, model_name):
    library, name = model_name.split("/")
    library_model = timm.create_model(name) if library == "timm" else models.get_model(name)
    images = torch.randn(8, 1, 32, 32)
    # With the initial batch norm statistics, the activations would vanish.
    torch.optim.swa_utils.update_bn([images.expand(-1, 3, -1, -1)], library_model)
    torch.save(library_model.state_dict(), tmp_path / "weights.pth")
    config = make_zoo_config(model_name, weights=str(tmp_path / "weights.pth"))
    model = build_classifier(config, 2, config.network.weights).eval()
    output_layer = library_model.classifier if library == "timm" else library_model.classifier[-1]
    expected = library_model.eval()(images.expand(-1, 3, -1, -1))
    assert (output_layer(model.features(images)) - expected).norm() < 1e-3 * (expected - expected.mean(0)).norm()


@pytest.mark.parametrize(
    ("model_name", "has_weights", "expected_mean", "expected_std"),
    [
        ("timm/mobilevit_xxs", True, 0.449, 0.226),  # trained on values from 0 to 1
        ("timm/test_resnet", True, -0.102, 0.452),  # trained on values from -1 to 1
        ("torchvision/googlenet", True, -0.102, 0.452),
        ("torchvision/shufflenet_v2_x0_5", True, 0, 1),
        ("timm/test_resnet", False, 0, 1),
    ],
)
def test_zoo_model_receives_the_normalization_of_its_weights(
    tmp_path, model_name, has_weights, expected_mean, expected_std
):
    library, name = model_name.split("/")
    options = {"init_weights": False} if name == "googlenet" else {}
    library_model = timm.create_model(name) if library == "timm" else models.get_model(name, **options)
    torch.save(library_model.state_dict(), tmp_path / "weights.pth")
    config = make_zoo_config(model_name, weights=str(tmp_path / "weights.pth") if has_weights else "none")
    images = torch.randint(40, 140, (4, 1, 32, 32), dtype=torch.uint8)
    model, inputs = Trainer(config, images, torch.arange(4) % 2).model.eval(), []
    model.features.register_forward_pre_hook(lambda _, arguments: inputs.extend(arguments))
    model(images.float())
    assert (inputs[0].mean().item(), inputs[0].std().item()) == pytest.approx((expected_mean, expected_std), abs=1e-3)


def test_trained_network_loads_the_normalization_that_its_run_stored(tmp_path):
    # Releases up to 0.6 stored the plain Z-score for every model.
    config = make_zoo_config("timm/test_resnet", weights="imagenet")
    model, images = build_classifier(config, 2).eval(), np.random.default_rng(0).integers(0, 256, (2, 32, 32), np.uint8)
    model.load_state_dict({"mean": torch.tensor(100.0), "std": torch.tensor(50.0)}, strict=False)
    TrainedNetwork(config, model, as_references(np.array(["a", "b"])), None).save(tmp_path, {})
    expected = torch.nn.functional.normalize(model.neck(model.features((torch.tensor(images)[:, None] - 100.0) / 50)))
    actual = TrainedNetwork.load(tmp_path, read_run(tmp_path)).compute_embeddings(images)
    assert np.allclose(actual, expected.detach(), atol=1e-5)


def test_zoo_model_with_imagenet_weights_matches_built_in_resnet():
    images = torch.randn(2, 1, 64, 64)
    timm_embeddings, built_in_embeddings = (
        build_classifier(make_zoo_config(name, size_scale=2), 2, "imagenet").eval().embed(images)
        for name in ("timm/resnet50.tv_in1k", "resnet50")
    )
    assert (timm_embeddings - built_in_embeddings).norm() < 1e-4 * timm_embeddings.norm()


@pytest.mark.parametrize(
    ("model_name", "network_params", "message"),
    [
        ("timm/resnet19", {}, "there is no model timm/resnet19. Did you mean"),
        ("torchvision/fcn_resnet50", {}, "there is no model"),
        ("torchvision/inception_v3", {}, "cannot train on grayscale images of 32 pixels"),
        ("torchvision/resnet18", {"weights": "missing.pth"}, "there is no file missing.pth"),
    ],
)
def test_check_trainable_rejects_unusable_model(model_name, network_params, message):
    with pytest.raises(UserError, match=rf"^networks\.custom.*{message}"):
        check_trainable(make_zoo_config(model_name, **network_params))


@pytest.mark.parametrize(
    ("protocol", "network"),
    [("sessions", {}), ("unseen", {"model": "veinnet", "weights": "shipped", "batch_norm": False, "shift": 2})],
)
def test_export_onnx_matches_pipeline_scores_and_embeddings(tmp_path, protocol, network):
    samples = split_samples(make_samples_table(5), make_settings(split={"protocol": protocol, "test": 0.4}).split)
    images, trials = np.random.default_rng(0).integers(0, 256, (len(samples), 28, 28), np.uint8), build_trials(samples)
    config = make_training_config(network=network, size=16, epochs=1, loss="arcface", augment={"twins": 1})
    run_network(config, images, trials, {}, tmp_path, tmp_path)
    network, table = TrainedNetwork.load(tmp_path, read_run(tmp_path)), ScoreTable.load(tmp_path / "test.npz")
    export_onnx(network, {}, tmp_path / "model.onnx")

    session, probes = onnxruntime.InferenceSession(tmp_path / "model.onnx"), images[trials.test.probes.index]
    embeddings, scores = session.run(None, {"images": to_input_tensor(probes, 16, "cpu").float().numpy()})
    assert np.allclose(scores, table.scores, atol=1e-4)
    assert np.allclose(embeddings, network.compute_embeddings(probes), atol=1e-4)
    assert json.loads(session.get_modelmeta().custom_metadata_map["hands"]) == list(table.references.hand)
