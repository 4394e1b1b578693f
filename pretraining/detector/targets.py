"""The training targets of each output cell, and the losses."""

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from pretraining.detector.examples import TrainingExample
from veinid.detection.detector import (
    ANCHOR_RADIUS,
    CLOSE_UP_CHANNEL,
    DIRECTION_CHANNELS,
    HAND_CHANNEL,
    OFFSET_CHANNELS,
    RADIUS_CHANNEL,
    REFINEMENT_NETWORK,
    SKIN_CHANNELS,
    DetectorNetwork,
    preprocess_view,
)

# Distances from a hand's center, in radii.
POSITIVE_RADIUS = 0.5  # nearer cells are positives
IGNORE_RADIUS = 0.95  # other cells within this are excluded from the hand loss
ESTIMATED_POSE_TOLERANCE = 0.15  # pose error without loss, for a label that is estimated from depth


def build_targets(example: TrainingExample, network: DetectorNetwork) -> dict[str, np.ndarray]:
    """Return the network's input, its targets and the weights of each loss, all float32.

    `target` has the output channels that precede SKIN_CHANNELS, (channels, rows, columns). `hand_weight` and
    `pose_weight` are (rows, columns). `skin` and `skin_weight` are (1, height, width).
    """
    cell_centers, scene = network.compute_cell_centers(), example.scene
    target = np.zeros((SKIN_CHANNELS.start, *cell_centers.shape), np.float32)
    hand_weight, pose_weight = np.ones(cell_centers.shape, np.float32), np.zeros(cell_centers.shape, np.float32)
    skin_fraction = scene.skin.mean()
    is_close_up = False
    # A view that a forearm fills is not a close-up but is indistinguishable from one, so it has no label.
    has_close_up_label = network == REFINEMENT_NETWORK and skin_fraction < 0.7
    for pose in scene.poses:
        assert pose.direction is not None
        offsets = (pose.centre - cell_centers) / pose.radius
        distances = np.abs(offsets)
        positive_mask = distances < max(POSITIVE_RADIUS, 0.75 * network.stride / pose.radius)
        ignore_mask = distances < max(IGNORE_RADIUS, 1.3 * network.stride / pose.radius)
        hand_weight[ignore_mask & ~positive_mask] = 0
        if network == REFINEMENT_NETWORK and pose.radius > 42:
            is_close_up = skin_fraction > 0.85
            has_close_up_label = is_close_up or skin_fraction < 0.75
            hand_weight[ignore_mask] = 0
        elif positive_mask.any() and scene.skin[_find_nearest_pixel(pose.centre, scene.skin.shape)] > 0.5:
            target[HAND_CHANNEL][positive_mask] = 1
            hand_weight[positive_mask] = 12 / positive_mask.sum()
            voting_mask = distances < max(0.75, network.stride / pose.radius)
            pose_weight[voting_mask] = 1 / voting_mask.sum()
            target[OFFSET_CHANNELS, voting_mask] = offsets.real[voting_mask], offsets.imag[voting_mask]
            target[RADIUS_CHANNEL, voting_mask] = np.log(pose.radius / ANCHOR_RADIUS)
            target[DIRECTION_CHANNELS, voting_mask] = [[pose.direction.real], [pose.direction.imag]]
        else:  # occluded, or outside the frame
            hand_weight[ignore_mask] = 0
    target[CLOSE_UP_CHANNEL] = is_close_up
    return {
        "input": preprocess_view(example.view),
        "target": target,
        "hand_weight": hand_weight,
        "pose_weight": pose_weight,
        "pose_tolerance": np.full((1, 1, 1), 0 if example.has_exact_pose else ESTIMATED_POSE_TOLERANCE, np.float32),
        "close_up_weight": np.full(1, has_close_up_label, np.float32),
        "skin": scene.skin[None],
        "skin_weight": 1 - scene.ignore_mask[None],
    }


def compute_losses(output: Tensor, batch: dict[str, Tensor], network: DetectorNetwork) -> dict[str, Tensor]:
    """Return the scalar loss terms by name, weighted for summing. `batch` is collated from `build_targets`."""
    target, batch_size = batch["target"], len(output)
    cross_entropy = F.binary_cross_entropy_with_logits

    # The focal loss (Lin et al., 2017) prevents the many easy cells from dominating the few hard ones.
    focal_weight = (output[:, HAND_CHANNEL].sigmoid() - target[:, HAND_CHANNEL]).abs()
    cell_losses = cross_entropy(output[:, HAND_CHANNEL], target[:, HAND_CHANNEL], reduction="none")
    hand_losses = cell_losses * focal_weight * batch["hand_weight"]

    pose_channels = slice(OFFSET_CHANNELS.start, DIRECTION_CHANNELS.stop)
    pose_errors = ((output[:, pose_channels] - target[:, pose_channels]).abs() - batch["pose_tolerance"]).relu()
    pose_errors = pose_errors * output.new_tensor([1, 1, 2, 1, 1])[:, None, None]  # the radius has double weight

    close_up_logits = output[:, CLOSE_UP_CHANNEL].mean((1, 2))
    close_up_loss = cross_entropy(close_up_logits, target[:, CLOSE_UP_CHANNEL, 0, 0], batch["close_up_weight"][:, 0])

    skin_logits = F.pixel_shuffle(output[:, SKIN_CHANNELS], network.stride)
    skin_loss = cross_entropy(skin_logits, batch["skin"], batch["skin_weight"])
    return {
        "hand": hand_losses.sum() / batch_size / 6,
        "pose": (pose_errors.sum(1) * batch["pose_weight"]).sum() / batch_size,
        "close-up": close_up_loss,
        "skin": skin_loss * (6 if network == REFINEMENT_NETWORK else 3),
    }


def _find_nearest_pixel(point: complex, shape: tuple[int, ...]) -> tuple[int, int]:
    """Return the (row, column) of `point`, clamped to `shape`."""
    return min(max(int(point.imag), 0), shape[0] - 1), min(max(int(point.real), 0), shape[1] - 1)
