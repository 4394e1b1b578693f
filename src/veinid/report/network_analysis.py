"""Analysis of a trained network: its first-layer filters, its Grad-CAM heatmaps and its inference time."""

import time
from contextlib import ExitStack
from statistics import median

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from veinid.networks.classifier import Classifier
from veinid.networks.inference import to_input_tensor
from veinid.networks.run import TrainedNetwork

MAX_GRAD_CAM_LAYERS = 6
TIMING_REPEAT_COUNT = 9


def extract_first_filters(model: Classifier) -> np.ndarray | None:
    """Return the first convolution's (filters, height, width) kernels, summed over the input channels.

    Return None for a network without a convolution.
    """
    convolutions = _list_convolutions(model)
    return convolutions[0].weight.sum(1).numpy(force=True) if convolutions else None


def compute_grad_cam(model: Classifier, image: Tensor) -> dict[str, np.ndarray]:
    """Return Grad-CAM heatmaps (Selvaraju et al., 2017) for the top class of one (1, 1, size, size) image.

    The layers are evenly spaced over the depth. Each heatmap is (size, size) with values from 0 to 1. It is computed on
    the activation that a convolution passes to the next convolution, or to the hidden layers.
    """
    layer_inputs: list[Tensor] = []
    with ExitStack() as hooks:
        for layer in (*_list_convolutions(model), model.hidden):
            hooks.enter_context(layer.register_forward_pre_hook(lambda _, inputs: layer_inputs.append(inputs[0])))
        top_score = model(image.float().requires_grad_()).max()
    activations = [(depth, x) for depth, x in enumerate(layer_inputs) if depth and x.ndim == 4 and x.shape[-1] > 1]
    layer_count = min(MAX_GRAD_CAM_LAYERS, len(activations))
    heatmaps = {}
    for index in np.unique(np.linspace(0, len(activations) - 1, layer_count).round().astype(int)).tolist():
        depth, activation = activations[index]
        (gradient,) = torch.autograd.grad(top_score, activation, retain_graph=True, materialize_grads=True)
        channel_weights = gradient.mean((2, 3), keepdim=True)
        heatmap = (channel_weights * activation).sum(1, keepdim=True).relu()
        heatmap = F.interpolate(heatmap, image.shape[2:], mode="bilinear")[0, 0]
        heatmaps[f"conv {depth}"] = (heatmap / heatmap.max().clamp(min=1e-12)).numpy(force=True)
    return heatmaps


def compute_heatmaps(network: TrainedNetwork, image: np.ndarray) -> dict[str, np.ndarray]:
    """Return the Grad-CAM heatmaps of one preprocessed (height, width) uint8 image, by layer name."""
    return compute_grad_cam(network.model, to_input_tensor(image[None], network.config.size, network.model.mean.device))


def measure_inference_seconds(network: TrainedNetwork, image: np.ndarray) -> float:
    """Return the median time to score one preprocessed image."""
    durations = []
    for _ in range(TIMING_REPEAT_COUNT):
        start_time = time.perf_counter()
        network.compute_scores(image[None])
        durations.append(time.perf_counter() - start_time)
    return median(durations)


def _list_convolutions(model: Classifier) -> list[nn.Conv2d]:
    return [layer for layer in model.modules() if isinstance(layer, nn.Conv2d)]
