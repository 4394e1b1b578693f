"""Initialization of a U-Net from its ONNX export, in which each batch norm is folded into its convolution."""

from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from pretraining.detector.model import UNet


@torch.no_grad()
def load_onnx_weights(model: UNet, path: Path, inputs: Tensor) -> None:
    """Make `model` compute the function of the file at `path`. Its batch norms get the statistics of `inputs`."""
    graph = onnx.load(path).graph
    tensors = {tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in graph.initializer}
    exported_layers = ([tensors[name] for name in node.input[1:]] for node in graph.node if node.op_type == "Conv")
    biases = []

    # The hooks run in the order of execution, which is the order of the file's nodes.
    def load_convolution(convolution: nn.Conv2d, _: tuple[Tensor]) -> None:
        weight, bias = next(exported_layers)
        convolution.weight.copy_(weight)
        if convolution.bias is None:
            biases.append(bias)
        else:
            convolution.bias.copy_(bias)

    def load_batch_norm(norm: nn.BatchNorm2d, activations: tuple[Tensor]) -> None:
        variance, mean = torch.var_mean(activations[0], (0, 2, 3), correction=0)
        state = {"running_mean": mean, "running_var": variance, "weight": (variance + norm.eps).sqrt()}
        norm.load_state_dict(norm.state_dict() | state | {"bias": mean + biases.pop().to(mean.device)})

    def load_layer(layer: nn.Module, activations: tuple[Tensor]) -> None:
        if isinstance(layer, nn.Conv2d):
            load_convolution(layer, activations)
        elif isinstance(layer, nn.BatchNorm2d):
            load_batch_norm(layer, activations)

    with nn.modules.module.register_module_forward_pre_hook(load_layer):
        model.eval()(inputs)
    model.train()
