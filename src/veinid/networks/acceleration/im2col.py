"""A single-channel convolution as a matrix product. cuDNN's 16-bit kernels would pad that channel to eight."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

KERNEL_SIZE_MULTIPLE = 4  # gives matrix rows of the alignment that tensor cores require


class Im2colConv2d(nn.Conv2d):
    """A convolution that uses im2col under CUDA autocast. It requires square filters, zero padding and no dilation."""

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cuda and torch.is_autocast_enabled("cuda"):
            return self.apply_im2col(x.to(torch.get_autocast_dtype("cuda")))
        return super().forward(x)

    def apply_im2col(self, x: Tensor) -> Tensor:
        """Convolve (n, 1, height, width) to (n, out_channels, rows, columns), in channels-last memory format."""
        filter_padding = -self.kernel_size[0] % KERNEL_SIZE_MULTIPLE  # rows and columns of zeros
        patch_size, stride, padding = self.kernel_size[0] + filter_padding, self.stride[0], int(self.padding[0])
        padded = F.pad(x[:, 0], (padding, padding + filter_padding) * 2)
        patches = padded.unfold(1, patch_size, stride).unfold(2, patch_size, stride).flatten(3)
        filters = F.pad(self.weight[:, 0], (0, filter_padding) * 2).flatten(1)
        return F.linear(patches, filters, self.bias).permute(0, 3, 1, 2)
