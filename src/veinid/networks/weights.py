"""Download of pretrained weights, and their loading under torchvision's names."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from veinid.core.errors import UserError
from veinid.core.paths import WEIGHTS_KEYWORDS
from veinid.networks.specs import HubFile, get_network_spec

if TYPE_CHECKING:
    from torch import Tensor

WEIGHTS_CHOICES_HINT = (
    "The choices are imagenet, none (random initialization), shipped (veinnet's) "
    "or the path of a .safetensors or .pth file"
)
TIMM_TO_TORCHVISION_VGG_NAMES = {
    "pre_logits.fc1": "classifier.0",
    "pre_logits.fc2": "classifier.3",
    "head.fc": "classifier.6",
}


def resolve_weights_file(model_name: str, weights: str, weights_key: str) -> Path | None:
    """Return the local file for a value of `weights`, downloading it for `imagenet`, or None for `none`."""
    if weights == "none":
        return None
    if weights == "shipped":
        if not (path := get_network_spec(model_name).shipped_weights):
            raise UserError(f"{weights_key}: only veinnet has shipped weights, and {model_name} has none")
        return path
    if weights not in WEIGHTS_KEYWORDS:
        if not Path(weights).is_file():
            raise UserError(f"{weights_key}: there is no file {weights}. {WEIGHTS_CHOICES_HINT}")
        return Path(weights)
    if not (source := get_network_spec(model_name).imagenet_weights):
        raise UserError(f"{weights_key}: {model_name} has no ImageNet weights; use none or the path of a file")
    with wrap_download_errors(weights_key):
        return _download(source)


@contextmanager
def wrap_download_errors(weights_key: str) -> Iterator[None]:
    """Convert any exception of a download into a UserError that names `weights_key`."""
    try:
        yield
    except Exception as error:  # each HTTP client has different exception types
        cause = " ".join(str(error).split())
        raise UserError(
            f"{weights_key}: the ImageNet weights could not be downloaded ({cause}). {WEIGHTS_CHOICES_HINT}. "
            "Downloads are cached in your home directory, or in the directories that HF_HOME and TORCH_HOME name"
        ) from error


def _download(source: HubFile | str) -> Path:
    if isinstance(source, HubFile):
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(source.repository, "model.safetensors", revision=source.revision))
    import torch.hub

    torch.hub.load_state_dict_from_url(source, check_hash=True, weights_only=True)
    return Path(torch.hub.get_dir(), "checkpoints", source.rpartition("/")[2])


def load_pretrained_state(model_name: str, weights: str, weights_key: str) -> dict[str, Tensor] | None:
    """Return the state dict for a value of `weights`, under torchvision's names, or None for `none`."""
    import torch
    from safetensors.torch import load_file

    if (path := resolve_weights_file(model_name, weights, weights_key)) is None:
        return None
    try:
        state = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
        state = dict(state)
    except Exception as error:
        raise UserError(f"{weights_key}: {path} is not a weights file ({type(error).__name__})") from error
    for timm_name, torchvision_name in TIMM_TO_TORCHVISION_VGG_NAMES.items():
        if model_name == "vgg16" and f"{timm_name}.weight" in state:  # timm stores VGG's dense layers as convolutions
            state[f"{torchvision_name}.weight"] = state.pop(f"{timm_name}.weight").flatten(1)
            state[f"{torchvision_name}.bias"] = state.pop(f"{timm_name}.bias")
    return state


def require_matching_shapes(expected: Mapping[str, Tensor], state: Mapping[str, Tensor], weights_key: str) -> None:
    """Raise UserError unless `state` has every tensor of `expected`, with the same shape."""
    for name, tensor in expected.items():
        if name not in state or state[name].shape != tensor.shape:
            actual = f"shape {list(state[name].shape)}" if name in state else "no such tensor"
            raise UserError(
                f"{weights_key}: the weights do not match this network: "
                f"expected {name} of shape {list(tensor.shape)}, got {actual}"
            )
