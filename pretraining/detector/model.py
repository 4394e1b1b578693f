"""The detector's architecture: a small U-Net of standard convolutions, which are the fastest in OpenCV."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from veinid.detection.detector import HAND_CHANNEL, SKIN_CHANNELS, DetectorNetwork

WIDTHS = {4: 32, 8: 48, 16: 64, 32: 80}  # channel count at each stride


def _make_conv_block(in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1) -> nn.Sequential:
    padding = (kernel_size - stride + 1) // 2
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


class UNet(nn.Module):
    """A map from (batch, 2, height, width) inputs to (batch, channels, rows, columns) outputs at `network.stride`."""

    def __init__(self, network: DetectorNetwork) -> None:
        super().__init__()
        width_pairs = list(pairwise(WIDTHS.values()))  # at a fine stride and at the next coarser one
        stem = nn.Sequential(
            _make_conv_block(2, WIDTHS[4], kernel_size=6, stride=4), _make_conv_block(WIDTHS[4], WIDTHS[4])
        )
        encoder_stages = [
            nn.Sequential(_make_conv_block(fine, coarse, stride=2), _make_conv_block(coarse, coarse))
            for fine, coarse in width_pairs
        ]
        encoder_stages[-1].append(_make_conv_block(WIDTHS[32], WIDTHS[32]))
        self.down = nn.ModuleList([stem, *encoder_stages])
        decoder_widths = [pair for stride, pair in zip(WIDTHS, width_pairs, strict=False) if stride >= network.stride]
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in reversed(decoder_widths))
        self.up = nn.ModuleList(_make_conv_block(fine, fine) for fine, _ in reversed(decoder_widths))
        self.head = nn.Conv2d(WIDTHS[network.stride], SKIN_CHANNELS.start + network.stride**2, 1)
        with torch.no_grad():
            self.head.weight *= 0.1
            self.head.get_parameter("bias")[HAND_CHANNEL] = -4  # a low prior, because few cells are positive

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for stage in self.down:
            skips.append(x := stage(x))
        for projection, block, skip in zip(self.narrow, self.up, reversed(skips[:-1]), strict=False):
            x = block(skip + F.interpolate(projection(x), scale_factor=2.0))
        return self.head(x)
