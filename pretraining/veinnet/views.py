"""Views of synthetic identities, which imitate the variant `bandpass` of real hands.

A batch has the shape (2 views, groups, identities per group). Each random quantity is drawn per group, per identity or
per view. The identities of a group share a sensor, a hand's shape and a part of their veins, so they are hard negatives
for each other. The constants were set by comparing views with the development halves of Wilches and the open hands.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from pretraining.params import ViewParams
from pretraining.veinnet.assets import ASSET_RADII, MAX_INTENSITY
from pretraining.veinnet.random_fields import (
    blur,
    blur_masked,
    sample_bernoulli,
    sample_field,
    sample_log_uniform,
    sample_normal,
    sample_uniform,
)
from veinid.detection.params import HandParams
from veinid.matching.veinnet import INPUT_SIZE
from veinid.preprocessing.bandpass import CONTRAST_FLOOR, GRAY_LEVELS_PER_DEVIATION
from veinid.preprocessing.params import CROP_SIZE, BandpassParams

VIEWS_PER_IDENTITY = 2
MIN_VEIN_CONTRAST, MAX_VEIN_CONTRAST = 0.03, 0.24  # in log intensity, of the noisiest and the cleanest sensor


@dataclass(frozen=True)
class SamplingGrid:
    """The position of each pixel of a view in the assets, in hand radii."""

    x: Tensor
    y: Tensor

    def sample(self, assets: Tensor) -> Tensor:
        """Map (groups, identities, channels, side, side) uint8 to (channels, *batch shape, size, size) in 0–1."""
        grid = torch.stack([self.x, self.y], -1).flatten(0, 2) / (ASSET_RADII / 2)
        inputs = (assets / 255).flatten(0, 1).repeat(VIEWS_PER_IDENTITY, 1, 1, 1)
        sampled = F.grid_sample(inputs, grid, padding_mode="border", align_corners=False)
        return sampled.unflatten(0, self.x.shape[:3]).movedim(3, 0)


class ViewGenerator:
    """A generator of batches from the (n, side, side) `vein_patterns` and the (n, 2, side, side) `hands`."""

    def __init__(self, vein_patterns: Tensor, hands: Tensor, params: ViewParams) -> None:
        self.vein_patterns, self.hands, self.params = vein_patterns, hands, params
        self.per_group = (params.groups, 1)
        self.per_identity = (params.groups, params.group_size)
        self.per_view = (VIEWS_PER_IDENTITY, *self.per_identity)

    def generate_batch(self) -> Tensor:
        """Return (2, groups, group_size, INPUT_SIZE, INPUT_SIZE) float32 gray levels."""
        jitter = self.params.pose_jitter * sample_log_uniform(self.per_identity, 0.5, 1.6)
        grid = self._sample_pose(jitter)
        intensity, skin = grid.sample(self._select_hands())
        outline = self._perturb_outline(skin)
        absorbance = self._render_veins(grid, jitter) - self._render_shading(intensity, skin, outline)
        is_covered = sample_bernoulli(self.per_view, 0.15) & (  # by a sleeve or a bracelet
            grid.y + sample_normal(self.per_view, 0.2) * grid.x < -sample_uniform(self.per_view, 0.6, 1.3)
        )
        return apply_bandpass(self._simulate_sensor(absorbance, outline), outline * ~is_covered)

    def _sample_pose(self, jitter: Tensor) -> SamplingGrid:
        """Return the default crop, with the error of a detected pose and an elastic deformation."""
        crop, per_view = HandParams(), self.per_view
        positions = (torch.arange(INPUT_SIZE) + 0.5) / INPUT_SIZE - 0.5
        x, y = positions * crop.width, positions[:, None] * crop.length + crop.offset
        angle, log_scale = jitter * sample_normal(per_view, 0.035), sample_normal(per_view, 0.025)

        def perturb(coordinates: Tensor) -> Tensor:
            scale = (jitter * (log_scale + sample_normal(per_view, 0.015))).exp()
            return scale * coordinates + jitter * (sample_normal(per_view, 0.04) + 0.012 * sample_field(per_view, 4))

        x, y = perturb(angle.cos() * x - angle.sin() * y), perturb(angle.sin() * x + angle.cos() * y)
        zoom = sample_uniform(self.per_group, 0.92, 1.15)
        side = torch.where(sample_bernoulli(self.per_group, 0.5), 1, -1)  # left or right hands
        return SamplingGrid(side * zoom * x, zoom * y + sample_normal(self.per_group, 0.08))

    def _select_hands(self) -> Tensor:
        shared, individual = (torch.randint(len(self.hands), shape) for shape in (self.per_group, self.per_identity))
        return self.hands[
            torch.where(torch.rand(self.per_group) < self.params.shared_hand_probability, shared, individual)
        ]

    def _perturb_outline(self, skin: Tensor) -> Tensor:
        """Return the skin mask with the errors of a segmentation, as 0 or 1."""
        errors = 0.05 * sample_field(self.per_view, 6) + 0.12 * sample_field(self.per_group, 4)
        return (blur(skin, 2.0) + errors > sample_uniform(self.per_view, 0.5, 0.7)).float()

    def _render_veins(self, grid: SamplingGrid, jitter: Tensor) -> Tensor:
        """Return the absorbance of the veins: the identity's own, in places its group's, and faint deep ones."""
        per_group, per_identity, per_view = self.per_group, self.per_identity, self.per_view

        def displace(coordinates: Tensor) -> Tensor:
            sliding = 0.015 * sample_field(per_view, 5) + sample_normal(per_view, 0.015)  # of the skin over the bones
            return coordinates + jitter * sliding + 0.07 * sample_field(per_group, 3)

        indices = [torch.randint(len(self.vein_patterns), shape) for shape in (per_identity, per_group, per_identity)]
        patterns = self.vein_patterns[torch.stack(torch.broadcast_tensors(*indices), -1)]
        individual, shared, deep = SamplingGrid(displace(grid.x), displace(grid.y)).sample(patterns)
        shared_weight = (2 * sample_field(per_identity, 3) + sample_uniform(per_group, -5, 0.5)).sigmoid()
        veins = individual.lerp(shared, shared_weight) + sample_uniform(per_identity, 0, 0.35) * deep
        veins += sample_uniform(per_group, 0, 0.5) * blur(shared, 1.4)
        defocus = (sample_uniform(per_identity, -0.5, 0.7) + sample_normal(per_view, 0.25)).clamp(0, 1)
        fading = sample_log_uniform(per_view, 0.1, 0.55) * sample_field(per_view, 5)
        return veins.lerp(1.3 * blur(veins, 1.4), defocus) * (0.35 * sample_field(per_identity, 5) + fading).exp()

    def _render_shading(self, intensity: Tensor, skin: Tensor, outline: Tensor) -> Tensor:
        """Return the log intensity of the hand's shape, its dark rim and its tendons, in units of vein contrast."""
        per_group, per_view = self.per_group, self.per_view
        shape = blur_masked((MAX_INTENSITY * intensity).clamp(min=0.05).log(), skin, 1.0)
        rim = 1 - blur_masked(outline, torch.ones(INPUT_SIZE, INPUT_SIZE), 4.0)
        rim_depth = sample_log_uniform(per_group, 2, 14) * sample_log_uniform(per_view, 0.6, 1.6)
        rim_variation = (0.5 * sample_field(per_group, 4) + 0.3 * sample_field(per_view, 3)).exp()
        tendons = sum(
            sample_uniform(level, 0, amplitude) * sample_field(level, 9, 6)
            for level, amplitude in ((per_group, 0.5), (self.per_identity, 0.3), (per_view, 0.25))
        )
        return sample_uniform(per_view, 0.5, 4) * shape - rim * rim_depth * rim_variation + tendons

    def _simulate_sensor(self, absorbance: Tensor, outline: Tensor) -> Tensor:
        """Return the intensity with noise, skin texture, uneven illumination and, at times, saturation."""
        per_identity, per_view = self.per_identity, self.per_view
        sensor_quality = sample_uniform(self.per_group, 0, 1)
        contrast = MIN_VEIN_CONTRAST * (MAX_VEIN_CONTRAST / MIN_VEIN_CONTRAST) ** sensor_quality
        contrast = contrast * (sample_normal(per_identity, 0.3) + sample_normal(per_view, 0.2)).exp()
        noise_level = self.params.max_noise * (self.params.min_noise / self.params.max_noise) ** sensor_quality
        noise_level = noise_level * (sample_normal(per_view, 0.45) + 0.3 * sample_field(per_view, 3)).exp()
        noise = noise_level * torch.randn_like(absorbance)
        noise += sample_uniform(per_view, 0, 0.06) * sample_field(per_view, 22, 12)
        texture = sample_uniform(per_identity, 0, 0.05) * sample_field(per_identity, 30, 20)
        log_intensity = contrast * (noise + texture - absorbance) + 0.05 * sample_field(per_view, 3)
        skin_area = outline.sum((-2, -1), keepdim=True).clamp(min=1)
        skin_mean = (log_intensity * outline).sum((-2, -1), keepdim=True) / skin_area
        white_level = skin_mean + contrast * sample_uniform(per_view, 0.5, 1.5) + 0.02
        return log_intensity.minimum(white_level.where(sample_bernoulli(per_view, 0.08), torch.inf)).exp()


def apply_bandpass(images: Tensor, masks: Tensor) -> Tensor:
    """Approximate `preprocessing.bandpass` on a batch at the network's size, with a twelfth of the pixels."""
    params, scale = BandpassParams(), INPUT_SIZE / CROP_SIZE
    fine = 0.6  # params.fine, widened by the downsampling
    band = blur_masked(images, masks, fine) / blur_masked(images, masks, scale * params.coarse).clamp(min=1e-3) - 1
    interior = blur(F.pad(masks[..., 1:-1, 1:-1], (1, 1, 1, 1)), scale * params.coarse)  # for a distance transform
    edge_weight = ((interior - 0.75) / 0.2).clamp(0, 1) * masks
    local_contrast = (blur_masked(band**2, edge_weight, scale * params.contrast) + CONTRAST_FLOOR**2).sqrt()
    return (128 + GRAY_LEVELS_PER_DEVIATION * edge_weight * band / local_contrast).clamp(0, 255)
