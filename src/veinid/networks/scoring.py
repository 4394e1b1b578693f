"""Comparison scores from a trained classifier. The pipeline, `predict` and the ONNX export all run this module."""

from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from veinid.networks.classifier import Classifier


class Scorer(nn.Module):
    """A map from (n, 1, size, size) gray levels to L2-normalized embeddings and (n, reference_count) scores.

    The scores are the class probabilities or, given `reference_embeddings`, the cosine similarities to those. With a
    `shift`, each logit or cosine is the maximum over nine translations of the image, by up to that many pixels.
    """

    enrolled: Tensor | None  # the reference embeddings, under their name in exported files

    def __init__(
        self, model: Classifier, reference_count: int, reference_embeddings: Tensor | None, shift: int = 0
    ) -> None:
        super().__init__()
        self.model, self.reference_count, self.shift = model, reference_count, shift
        self.register_buffer("enrolled", reference_embeddings)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        outputs = [self._embed_and_compare(translated) for translated in self._translate_images(images)]
        embeddings, scores = outputs[0][0], torch.stack([scores for _, scores in outputs]).amax(0)
        return embeddings, scores.softmax(1) if self.enrolled is None else scores

    def _embed_and_compare(self, images: Tensor) -> tuple[Tensor, Tensor]:
        hidden, logits = self.model.embed_and_score(images)
        embeddings = F.normalize(hidden)
        if self.enrolled is None:
            return embeddings, logits[:, : self.reference_count]  # without the mirrored classes
        return embeddings, embeddings @ self.enrolled.T

    def _translate_images(self, images: Tensor) -> list[Tensor]:
        """Return the translations of `images`. The first is the identity."""
        if not self.shift:
            return [images]
        size, offsets = images.shape[-1], (self.shift, 0, 2 * self.shift)
        padded = F.pad(images, (self.shift,) * 4, "replicate")
        return [padded[..., y : y + size, x : x + size] for y, x in product(offsets, offsets)]
