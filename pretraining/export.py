"""Export of a trained network for OpenCV, which runs the shipped networks without torch."""

import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from veinid.core.files import write_atomically


def export_onnx(model: nn.Module, example_input: Tensor, path: Path) -> None:
    """Write `model` in evaluation mode, with a variable batch size."""
    # The dynamo exporter requires another package, and writes source paths into the file.
    with write_atomically(path) as temporary_path, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model.eval(),
            (example_input,),
            temporary_path,
            input_names=["input"],
            dynamic_axes={"input": {0: "n"}},
            opset_version=13,
            dynamo=False,
        )
