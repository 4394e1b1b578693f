"""Export of a trained network to ONNX."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import torch

from veinid.core.errors import UserError
from veinid.core.files import write_atomically
from veinid.networks.run import TrainedNetwork


def export_onnx(network: TrainedNetwork, preprocessing: object, path: Path) -> None:
    """Write an ONNX model with the input `images` and the outputs `embeddings` and `scores`.

    Its metadata holds `hands`, the hand of each score column, and `preprocessing`, both as JSON.
    """
    if not find_spec("onnxscript"):
        raise UserError("exporting to ONNX needs onnxscript. Install it with: pip install onnxscript")
    example_images = torch.zeros(2, 1, network.config.size, network.config.size)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            network.scorer.cpu().to(memory_format=torch.contiguous_format),
            (example_images,),
            input_names=["images"],
            output_names=["embeddings", "scores"],
            dynamic_shapes=({0: torch.export.Dim("n")},),
            verbose=False,
        )
    assert program  # only the legacy exporter returns None
    metadata = {"hands": list(network.references.hand), "preprocessing": preprocessing}
    program.model.metadata_props.update({key: json.dumps(value) for key, value in metadata.items()})
    with write_atomically(path) as temporary_path:
        program.save(temporary_path, external_data=False)
