"""Dropout that takes eight mask values from each random number. On a CPU, PyTorch's takes a sixth of a step."""

import torch
from torch import Tensor, nn


class FastDropout(nn.Dropout):
    """Dropout from one random byte per element. A rate that is not a multiple of 1/256 falls back to PyTorch's."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not x.is_cpu or self.p * 256 % 1 or torch.compiler.is_compiling():
            return super().forward(x)
        random_words = torch.empty(-(-x.numel() // 8), dtype=torch.int64).random_(-(2**63), None)
        keep_mask = random_words.view(torch.uint8).ge_(round(256 * self.p)).as_strided(x.shape, x.stride())
        return x * keep_mask.to(x.dtype).mul_(1 / (1 - self.p))
