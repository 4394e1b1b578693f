"""The threshold detector of Lefkovits et al.: the largest bright region. It requires a dark, uniform background."""

import cv2
import numpy as np

from veinid.detection.hand import DOWN, Hand, Pose, UnusableImage, make_frame_box
from veinid.detection.image_io import restore_8_bit
from veinid.detection.mask_ops import compute_edge_distance, list_mask_points, remove_fingers

SEGMENTATION_SIZE = 256  # every frame is resized to the area of a square with this side
MIN_AREA_FRACTION = 0.02  # of the frame


def detect_by_threshold(frame: np.ndarray, threshold: float) -> Hand:
    """Return the largest bright region as a hand. `threshold` is 0 at the background's gray level, 1 at the skin's."""
    scale = SEGMENTATION_SIZE / np.sqrt(frame.size)
    resized = cv2.resize(to_8_bits(frame), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    mask = compute_hand_mask(resized, threshold)
    if mask.mean() < MIN_AREA_FRACTION:
        raise UnusableImage("no hand was found")
    edge_distance = compute_edge_distance(mask)
    radius = float(edge_distance.max())
    direction = None if mask.all() else _estimate_direction(mask, radius)
    center = complex(*list_mask_points(edge_distance > 0.9 * radius).mean(0))
    return Hand(Pose(center / scale, radius / scale, direction), mask * 255, make_frame_box(mask) / scale, certainty=1)


def to_8_bits(frame: np.ndarray) -> np.ndarray:
    """Return the 8 most significant bits of each pixel, uint8.

    The bit depth is the smallest even number that holds the frame's values, excluding hot pixels.
    """
    frame = restore_8_bit(frame)
    bit_count = max(int(cv2.medianBlur(frame, 3).max()).bit_length(), 8)
    shift = bit_count + bit_count % 2 - 8
    return np.minimum(frame >> shift, 255).astype(np.uint8)


def compute_hand_mask(image: np.ndarray, threshold: float) -> np.ndarray:
    """Return the largest bright region of a uint8 image with its holes filled, as uint8 0 and 1.

    The mask is all 1 for a close-up, and all 0 for an image without contrast.
    """
    smoothed = cv2.GaussianBlur(image, (0, 0), 1)
    mask = np.zeros(image.shape, np.uint8)
    black_level, white_level = np.percentile(smoothed, [1, 99])
    otsu_mask = cv2.threshold(smoothed, 0, 1, cv2.THRESH_OTSU)[1] > 0
    if white_level - black_level < 4 or otsu_mask.all():
        return mask
    background_level, skin_level = np.median(smoothed[~otsu_mask]), np.median(smoothed[otsu_mask])
    # A background is large and uniformly dark. In a close-up, the dark class is the histogram's long tail of shadows.
    if otsu_mask.mean() > 0.9 or background_level - black_level > 0.25 * (skin_level - black_level):
        return mask + 1
    foreground = (smoothed > background_level + threshold * (skin_level - background_level)).astype(np.uint8)
    contours, _ = cv2.findContours(foreground, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(mask, [max(contours, key=cv2.contourArea)], -1, (1,), cv2.FILLED)


def _estimate_direction(mask: np.ndarray, radius: float) -> complex:
    """Return the unit vector from the wrist to the knuckles, or DOWN if the mask's shape does not determine it."""
    body_points = list_mask_points(remove_fingers(mask))
    border_mask = mask.copy()
    border_mask[1:-1, 1:-1] = 0
    label_count, labels, stats, _ = cv2.connectedComponentsWithStats(border_mask)
    contact_lengths = stats[1:, cv2.CC_STAT_AREA]
    if label_count > 1 and contact_lengths.max() > radius / 2:  # wider than a finger: the arm enters the frame here
        entry_point = list_mask_points(labels == 1 + contact_lengths.argmax()).mean(0)
        distances = np.linalg.norm(body_points - entry_point, axis=1)
        direction = body_points[distances > distances.max() - 2 * radius].mean(0) - entry_point
    else:  # a dark sleeve hides the arm, but the fingers shift the mask's centroid toward them
        direction = list_mask_points(mask).mean(0) - body_points.mean(0)
    length = np.linalg.norm(direction)
    return complex(*direction / length) if length > radius / 6 else DOWN
