"""Tests of the built-in architectures, their pretrained weights, and the layers that replace PyTorch's."""

import numpy as np
import pytest
import torch
from helpers import make_training_config
from torch import nn
from torchvision import models

from veinid.core.errors import UserError
from veinid.networks import classifier
from veinid.networks.acceleration.dropout import FastDropout
from veinid.networks.backbone import Backbone
from veinid.networks.classifier import build_classifier
from veinid.networks.params import NetworkParams, TrainingConfig, TrainParams
from veinid.networks.specs import NETWORK_SPECS
from veinid.report.network_analysis import compute_grad_cam


def build_softmax_classifier(name, size, weights="none", class_count=3, batch_norm=False, freeze=False):
    network = NetworkParams(model=name, weights=weights, batch_norm=batch_norm, freeze=freeze)
    train = TrainParams(loss="softmax").model_copy(update={"size": size})  # skips the validation of the minimum size
    return build_classifier(TrainingConfig(name=name, train=train, network=network), class_count, weights)


def save_weights(model, directory):
    torch.save(model.state_dict(), directory / "weights.pth")
    return str(directory / "weights.pth")


@pytest.mark.parametrize(("name", "expected_millions"), [("4conv2fc", 102.9), ("6conv2fc", 100.8)])
def test_build_classifier_has_published_parameter_count(name, expected_millions):
    model = build_softmax_classifier(name, 224, class_count=204)
    assert round(sum(parameter.numel() for parameter in model.parameters()) / 1e6, 1) == expected_millions


@pytest.mark.parametrize("name", NETWORK_SPECS)
def test_build_classifier_accepts_min_input_size(name):
    size = NETWORK_SPECS[name].min_input_size
    model = build_softmax_classifier(name, size, class_count=5, batch_norm=True)
    assert model(torch.rand(2, 1, size, size)).shape == (2, 5)


@pytest.mark.parametrize(("name", "size"), [("alexnet", 96), ("alexnet", 224), ("vgg16", 64), ("resnet50", 64)])
def test_build_classifier_matches_torchvision_embeddings(name, size, tmp_path):
    torchvision_model = models.get_model(name).eval()
    model = build_softmax_classifier(name, size, save_weights(torchvision_model, tmp_path)).eval()
    if name == "resnet50":
        torchvision_model.fc = nn.Identity()
    else:
        del torchvision_model.classifier[-1]
    images = torch.randn(2, 1, size, size)
    with torch.no_grad():
        expected = torchvision_model(images.expand(-1, 3, -1, -1))
        assert (model.embed(images) - expected).norm() < 1e-4 * expected.norm()


def test_build_classifier_matches_torchvision_logits_for_squeezenet_relu(tmp_path):
    torchvision_model, images = models.squeezenet1_0(num_classes=3).eval(), torch.randn(2, 1, 64, 64)
    model = build_softmax_classifier("squeezenet_relu", 64, save_weights(torchvision_model, tmp_path)).eval()
    output_layer = torchvision_model.classifier[1]
    model.head.load_state_dict({"weight": output_layer.weight.flatten(1), "bias": output_layer.bias})
    torch.testing.assert_close(model(images), torchvision_model(images.expand(-1, 3, -1, -1)), rtol=1e-3, atol=1e-5)


def test_build_classifier_adds_no_batch_norm_to_frozen_features(tmp_path):
    torchvision_model = models.squeezenet1_0()
    for name, parameter in torchvision_model.named_parameters():
        if name.endswith("bias"):
            nn.init.normal_(parameter)
    weights = save_weights(torchvision_model, tmp_path)
    model = build_softmax_classifier("squeezenet", 64, weights, batch_norm=True, freeze=True)
    images = torch.randn(2, 1, 64, 64)
    expected = torchvision_model.features(images.expand(-1, 3, -1, -1))
    torch.testing.assert_close(model.features(images), expected, rtol=1e-3, atol=1e-3)


def test_build_classifier_leaves_plugin_convolutions_unchanged(monkeypatch):
    def build_plugin_backbone(config):
        # The second convolution is eligible for Winograd's algorithm.
        return Backbone(nn.Sequential(nn.Conv2d(1, 64, 3, padding=1), nn.Conv2d(64, 64, 3, padding=1)), width=64)

    monkeypatch.setitem(classifier.PLUGIN_BUILDERS, "custom", build_plugin_backbone)
    model = build_classifier(make_training_config("custom", {"model": "methods/custom"}, winograd=True), class_count=3)
    assert [type(layer) for layer in model.features] == [nn.Conv2d, nn.Conv2d]


def test_build_classifier_rejects_empty_weights_file(tmp_path):
    torch.save({}, tmp_path / "empty.pth")
    for name in ("squeezenet", "torchvision/squeezenet1_1"):
        with pytest.raises(UserError, match=r"the weights do not match this network.*got no such tensor"):
            build_softmax_classifier(name, 64, str(tmp_path / "empty.pth"))


def test_build_classifier_rejects_weights_of_another_network(tmp_path):
    with pytest.raises(UserError, match=r"networks\.alexnet\.weights: the weights do not match.*got shape \[96,"):
        build_softmax_classifier("alexnet", 64, save_weights(models.squeezenet1_0(), tmp_path))


@pytest.mark.parametrize("rate", [0.25, 0.5])
def test_fast_dropout_drops_independently_and_preserves_the_mean(rate):
    torch.manual_seed(0)
    inputs = torch.ones(9, 7, 51, 51).to(memory_format=torch.channels_last).requires_grad_()
    outputs = FastDropout(rate)(inputs)
    outputs.sum().backward()
    assert outputs.unique().tolist() == pytest.approx([0, 1 / (1 - rate)]) and torch.equal(inputs.grad, outputs)
    keep_mask = (outputs.permute(0, 2, 3, 1).flatten()[:-7] > 0).view(-1, 8).numpy()  # one row per random word
    assert np.allclose(keep_mask.mean(0), 1 - rate, atol=0.012)
    assert np.allclose(np.corrcoef(keep_mask.T), np.eye(8), atol=0.03)
    assert torch.equal(FastDropout(rate).eval()(inputs), inputs)


def test_compute_grad_cam_peaks_at_the_only_nonzero_input():
    model = build_softmax_classifier("4conv2fc", 24, class_count=2).eval().requires_grad_(False)
    for parameter in model.parameters():
        parameter.abs_()
    image = torch.zeros(1, 1, 24, 24)
    image[..., 2:8, 16:22] = 1
    heatmaps = compute_grad_cam(model, image)
    assert list(heatmaps) == ["conv 1", "conv 2", "conv 3", "conv 4"]
    for heatmap in heatmaps.values():
        assert heatmap[2:8, 16:22].max() == 1 and heatmap[14:, :10].max() < 0.01
