"""The architecture of veinnet: a small residual network whose embedding is its last feature map, flattened.

It has no dense layer and no global pooling, so the embedding keeps the position of each vein.
"""

import math

import torch
from torch import Tensor, nn

from veinid.networks.backbone import Backbone, BackboneConfig
from veinid.networks.weights import load_pretrained_state, require_matching_shapes

STRIDE = 8
WIDTHS = (16, 32, 64)  # channels at strides of 2, 4 and 8
EMBEDDING_CHANNELS = 8


class ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = _build_conv_norm(channels, channels)
        self.second = _build_conv_norm(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        return (x + self.second(self.first(x).relu_())).relu_()


def _build_features() -> nn.Sequential:
    """Return a map from (n, 1, size, size) images, at any gain and offset, to (n, channels, size / 8, size / 8)."""
    fine, middle, coarse = WIDTHS
    return nn.Sequential(
        nn.InstanceNorm2d(1),
        _build_conv_norm(1, fine, kernel_size=7, stride=2),
        nn.ReLU(True),
        _build_conv_norm(fine, middle, stride=2),
        nn.ReLU(True),
        ResidualBlock(middle),
        _build_conv_norm(middle, coarse, stride=2),
        nn.ReLU(True),
        ResidualBlock(coarse),
        nn.Conv2d(coarse, EMBEDDING_CHANNELS, 1, bias=False),
    )


def build_veinnet_backbone(config: BackboneConfig) -> Backbone:
    """Return the features, followed by a batch norm that subtracts what the training hands have in common."""
    features = _build_features()
    if (state := load_pretrained_state(config.model, config.weights, config.weights_key)) is not None:
        require_matching_shapes(features.state_dict(), state, config.weights_key)
        features.load_state_dict(state, strict=False)
    width = EMBEDDING_CHANNELS * math.ceil(config.size / STRIDE) ** 2
    hidden = nn.Sequential(nn.Flatten(), nn.BatchNorm1d(width, affine=False))
    return Backbone(features.to(memory_format=torch.channels_last), width, hidden)


def _build_conv_norm(in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels))
