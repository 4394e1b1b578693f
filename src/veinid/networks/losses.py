"""Margin losses: CosFace (Wang et al., 2018) and ArcFace (Deng et al., 2019).

Both train on the logits s cos θ, where θ is the angle between an embedding and the weights of a class. CosFace replaces
the logit of the target class with s (cos θ - m), and ArcFace with s cos(θ + m). The target class must therefore exceed
the others by the margin m.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from veinid.networks.params import TrainParams


class CosineHead(nn.Linear):
    """An output layer whose logits are s cos θ, with `logit_scale` as s."""

    def __init__(self, width: int, class_count: int, logit_scale: float) -> None:
        super().__init__(width, class_count, bias=False)
        self.logit_scale = logit_scale

    def forward(self, embeddings: Tensor) -> Tensor:
        return self.logit_scale * F.linear(F.normalize(embeddings, dim=-1), F.normalize(self.weight))


def apply_margin(logits: Tensor, labels: Tensor, params: TrainParams) -> Tensor:
    """Return the (n, classes) logits with the margin of `params.loss` applied to each row's target class."""
    if params.loss == "softmax":
        return logits
    cosine = logits.gather(1, labels[:, None]) / params.logit_scale
    if params.loss == "cosface":
        margin_cosine = cosine - params.margin
    else:
        angle = cosine.clamp(-1 + 1e-4, 1 - 1e-4).acos()
        margin_cosine = torch.cos((angle + params.margin).clamp(max=math.pi))  # beyond π, the cosine increases again
    return logits.scatter(1, labels[:, None], params.logit_scale * margin_cosine)
