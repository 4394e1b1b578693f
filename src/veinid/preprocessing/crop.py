"""The square crop of a hand, which is the input of every variant."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from veinid.detection.exposure import Exposure
from veinid.detection.hand import DOWN, Hand, Pose
from veinid.detection.mask_ops import compute_edge_distance, list_mask_points, remove_fingers, to_uint8
from veinid.detection.params import HandParams
from veinid.detection.resampling import crop_box
from veinid.detection.roi import extract_skin_mask
from veinid.detection.thresholding import to_8_bits
from veinid.preprocessing.params import CROP_SIZE


@dataclass(frozen=True)
class Crop:
    """A uint8 image of a hand and its boolean skin mask, both (CROP_SIZE, CROP_SIZE)."""

    image: np.ndarray
    mask: np.ndarray


def crop_hand(frame: np.ndarray, hand: Hand, params: HandParams) -> Crop:
    """Return the crop of `hand` that `params` specifies. Its image is 0 outside the skin."""
    box = _compute_crop_box(hand, params)
    if params.finder == "threshold":  # as in Lefkovits et al., the sensor's gray levels are not normalized
        soft_mask = cv2.resize(cv2.GaussianBlur(hand.skin, (0, 0), 1), frame.shape[::-1])
        image = crop_box(to_8_bits(frame), box, CROP_SIZE)
        mask = crop_box(soft_mask, box, CROP_SIZE) > 127
    else:
        normalized_frame = Exposure.from_frame(frame, hand).normalize_frame(frame)
        image = to_uint8(crop_box(normalized_frame, box, CROP_SIZE))
        mask = extract_skin_mask(hand, box, frame, CROP_SIZE)
    return Crop(image * mask, mask)


def _compute_crop_box(hand: Hand, params: HandParams) -> np.ndarray:
    if hand.pose.direction is None:  # a close-up is not cropped further
        return hand.skin_box
    pose = hand.pose if params.upright else replace(hand.pose, direction=DOWN)
    if params.crop == "pose":
        return pose.to_box(params.width, params.length, params.offset)
    return _compute_skin_bounding_box(hand, pose, params)


def _compute_skin_bounding_box(hand: Hand, pose: Pose, params: HandParams) -> np.ndarray:
    """Return the skin's padded bounding box along the axes of `pose`. `crop: back` excludes fingers and forearm."""
    is_dorsum_only = params.crop == "back"
    mask = hand.skin > 127
    mask_to_frame = hand.skin_box[:, :2] / mask.shape[::-1]
    pixel_size = float(np.hypot(*mask_to_frame[:, 0]))  # of a mask pixel, in frame pixels
    unit_x = pose.x_axis / pose.radius
    rotation = np.array([[unit_x.real, -unit_x.imag], [unit_x.imag, unit_x.real]])

    mask_points = list_mask_points(remove_fingers(mask) if is_dorsum_only else mask)
    frame_points = mask_points @ mask_to_frame.T + hand.skin_box[:, 2]
    points = frame_points @ rotation  # y increases toward the knuckles
    if is_dorsum_only:
        dorsum_length = params.back_length * pixel_size * float(compute_edge_distance(mask).max())
        points = points[points[:, 1] > points[:, 1].max() - dorsum_length]
    side_lengths = (np.ptp(points, axis=0) + pixel_size) * params.padding
    corner = (points.min(0) + points.max(0) - side_lengths) / 2
    return np.column_stack([rotation * side_lengths, rotation @ corner])
