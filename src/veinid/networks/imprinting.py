"""Weight imprinting (Qi et al., 2018): each class's output weights start at the mean embedding of its images.

A random output layer would first send meaningless gradients into features that already separate the hands.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from veinid.networks.augment import mirror_images
from veinid.networks.classifier import Classifier
from veinid.networks.inference import run_in_batches


@torch.no_grad()
def imprint_head(model: Classifier, images: Tensor, labels: Tensor, mirror_count: int, logit_scale: float) -> None:
    """Set the output layer from (n, 1, size, size) `images` and their labels, also for the mirrored classes."""
    membership = F.one_hot(labels).T.float()
    class_sums = []
    for mirror_index in range(mirror_count + 1):
        mirrored = mirror_images(images, torch.full_like(labels, mirror_index))
        embeddings = run_in_batches(model.eval().embed, mirrored)
        class_sums.append(membership @ (embeddings - embeddings.mean(0)))
    # Standardized embeddings have a norm of √width, so a plain linear layer then also gives scaled cosines.
    model.head.weight.copy_(F.normalize(torch.cat(class_sums)) * logit_scale / model.head.in_features**0.5)
