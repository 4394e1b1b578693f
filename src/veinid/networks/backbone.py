"""The input and the output of every backbone builder."""

from dataclasses import dataclass, field
from typing import Any

from torch import nn

from veinid.networks.params import LayerParams


@dataclass(frozen=True)
class BackboneConfig:
    """The parameters of a backbone. `weights_key` is the key of `weights` in params.yaml, for error messages."""

    model: str
    size: int
    weights: str = "none"
    weights_key: str = "weights"
    batch_norm: bool = False
    plugin_params: dict[str, Any] = field(default_factory=dict)
    layers: LayerParams | None = None
    he_init: bool = True


@dataclass(frozen=True)
class Backbone:
    """A network without its output layer.

    `features` and then `hidden` map (n, 1, size, size) Z-scores to the (n, width) last hidden layer. With
    `has_spatial_logits`, the output layer is applied at each position of the feature map, and those logits are
    rectified and averaged. Pretrained weights may expect another normalization, which the classifier then applies:
    `input_scale` × Z-score + `input_offset`.
    """

    features: nn.Module
    width: int
    hidden: nn.Sequential = field(default_factory=nn.Sequential)
    has_spatial_logits: bool = False
    input_scale: float = 1.0
    input_offset: float = 0.0
