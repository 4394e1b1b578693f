"""Backbones from any classifier of timm or torchvision, by name."""

import difflib
import inspect
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from statistics import fmean

from torch import Tensor, nn

from veinid.core.errors import UserError
from veinid.networks.backbone import Backbone, BackboneConfig
from veinid.networks.weights import (
    load_pretrained_state,
    require_matching_shapes,
    resolve_weights_file,
    wrap_download_errors,
)

INCEPTION_MODELS = ("googlenet", "inception_v3")  # they have auxiliary heads, and their weights expect -1 to 1
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def build_timm_backbone(name: str, config: BackboneConfig) -> Backbone:
    import timm

    _require_known_model(name.partition(".")[0], timm.list_models(), config)
    timm_config = timm.get_pretrained_cfg(name)
    # A transformer's position embeddings are specific to one input size, and timm resamples pretrained ones.
    size_options = {"img_size": config.size} if timm_config and timm_config.fixed_input_size else {}

    def create_model(**options: object) -> nn.Module:
        return timm.create_model(name, in_chans=1, num_classes=0, **size_options, **options)  # type: ignore[arg-type]

    if config.weights == "imagenet":
        with wrap_download_errors(config.weights_key):
            model = create_model(pretrained=True)
    elif path := resolve_weights_file(name, config.weights, config.weights_key):
        model = create_model(pretrained=True, pretrained_cfg_overlay={"file": str(path), "custom_load": False})
    else:
        model = create_model()
    backbone = Backbone(model, model.head_hidden_size)  # type: ignore[arg-type]
    if config.weights == "none":
        return backbone
    return _adapt_normalization(backbone, model.pretrained_cfg["mean"], model.pretrained_cfg["std"])  # type: ignore


def _adapt_normalization(backbone: Backbone, mean: Sequence[float], std: Sequence[float]) -> Backbone:
    """Return `backbone` for weights that were trained on (x - mean) / std, where x is an ImageNet pixel from 0 to 1.

    The Z-scores of the hands are given the mean and the deviation that ImageNet had after that normalization.
    """
    return replace(
        backbone,
        input_scale=fmean(IMAGENET_STD) / fmean(std),
        input_offset=(fmean(IMAGENET_MEAN) - fmean(mean)) / fmean(std),
    )


class GrayToRgb(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return images.expand(-1, 3, -1, -1)


def build_torchvision_backbone(name: str, config: BackboneConfig) -> Backbone:
    from torchvision import models

    _require_known_model(name, models.list_models(models), config)
    is_vit = inspect.getmodule(models.get_model_builder(name)) is models.vision_transformer
    if is_vit:
        model = models.get_model(name, image_size=config.size)
    elif name in INCEPTION_MODELS:
        model = models.get_model(name, aux_logits=False, init_weights=True)
    else:
        model = models.get_model(name)
    # torchvision has no common name for the output layer, but it is always the last layer with weights.
    *_, (output_layer_name, output_layer) = (
        item for item in model.named_modules() if isinstance(item[1], nn.Linear | nn.Conv2d)
    )
    model.set_submodule(output_layer_name, nn.Identity())

    if config.weights == "imagenet":
        with wrap_download_errors(config.weights_key):
            state = models.get_model_weights(name).DEFAULT.get_state_dict(check_hash=True, weights_only=True)
    else:
        state = load_pretrained_state(name, config.weights, config.weights_key)
    if state is not None:
        if is_vit:
            state = models.vision_transformer.interpolate_embeddings(config.size, model.patch_size, state)
        renamed_state = {_rename_legacy_key(key, name): tensor for key, tensor in state.items()}
        load_weights(model, renamed_state, config.weights_key)
    backbone = Backbone(nn.Sequential(GrayToRgb(), model), output_layer.weight.shape[1])
    if state is None:
        return backbone
    if name in INCEPTION_MODELS:
        return _adapt_normalization(backbone, [0.5], [0.5])
    transforms = models.get_model_weights(name).DEFAULT.transforms()
    return _adapt_normalization(backbone, transforms.mean, transforms.std)


def load_weights(model: nn.Module, state: dict[str, Tensor], weights_key: str) -> None:
    """Load `state` into `model`, and ignore extra entries such as an output layer."""
    model_state = model.state_dict()  # it carries each layer's version, without which MNASNet refuses to load
    expected = {name: tensor for name, tensor in model_state.items() if tensor.is_floating_point()}
    require_matching_shapes(expected, state, weights_key)
    model_state.update({name: state[name] for name in model_state if name in state})
    model.load_state_dict(model_state)


def _rename_legacy_key(key: str, model_name: str) -> str:
    """Return the current name of a state key. DenseNet's published weights have `norm.1` for `norm1`."""
    return re.sub(r"\.(norm|conv)\.([12])\.", r".\1\2.", key) if model_name.startswith("densenet") else key


def _require_known_model(name: str, known_names: Collection[str], config: BackboneConfig) -> None:
    if name not in known_names:
        close_matches = difflib.get_close_matches(name, known_names)
        hint = f". Did you mean {', '.join(close_matches)}?" if close_matches else ""
        raise UserError(f"there is no model {config.model}{hint}")
