"""Input conversion and batched inference."""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch import Tensor

INFERENCE_BATCH_SIZE = 32


def to_input_tensor(images: np.ndarray, size: int, device: torch.device) -> Tensor:
    """Resize (n, side, side) uint8 images to an (n, 1, size, size) uint8 tensor on `device`."""
    resized = np.empty((len(images), 1, size, size), np.uint8)
    for source, target in zip(images, resized, strict=True):
        target[0] = cv2.resize(source, (size, size), interpolation=cv2.INTER_AREA)
    return torch.from_numpy(resized).to(device)


@torch.no_grad()
def run_in_batches(network: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
    """Return the concatenated float32 outputs of `network`, without gradients."""
    return torch.cat([network(batch.float()).float() for batch in images.split(INFERENCE_BATCH_SIZE)])
