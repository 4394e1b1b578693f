"""Operations on (height, width) hand masks, and filters that exclude the background."""

import cv2
import numpy as np


def blur_masked(image: np.ndarray, mask: np.ndarray, sigma: float, kernel_size: int = 0) -> np.ndarray:
    """Return the Gaussian-weighted mean of the masked pixels around each pixel (normalized convolution), float32.

    A `kernel_size` of 0 derives the size from `sigma`.
    """
    kernel_shape = kernel_size, kernel_size
    weights = mask.astype(np.float32)
    weighted_sum = cv2.GaussianBlur(image.astype(np.float32) * weights, kernel_shape, sigma)
    return weighted_sum / np.maximum(cv2.GaussianBlur(weights, kernel_shape, sigma), 1e-6)


def stretch_contrast(image: np.ndarray, mask: np.ndarray, saturated_percent: float) -> np.ndarray:
    """Map the masked pixels onto the uint8 range, saturating `saturated_percent` of them at each end."""
    low, high = np.percentile(image[mask], [saturated_percent, 100 - saturated_percent])
    return to_uint8((image - low) * (255 / max(high - low, 1e-6))) * mask


def to_uint8(image: np.ndarray) -> np.ndarray:
    """Round and clip to uint8, without rescaling."""
    return np.clip(np.rint(image), 0, 255).astype(np.uint8)


def compute_distance_transform(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's Euclidean distance to the nearest pixel outside the mask, float32."""
    distance = cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    # Single-threaded OpenCV is inexact in the last digits, which can shift a crop. Squared distances are integers.
    return np.sqrt(np.rint(np.square(distance, dtype=float))).astype(np.float32)


def compute_edge_distance(mask: np.ndarray) -> np.ndarray:
    """Return the distance transform of `mask`, with the pixels beyond the image counted as outside it."""
    return compute_distance_transform(np.pad(mask, 1))[1:-1, 1:-1]


def remove_fingers(mask: np.ndarray) -> np.ndarray:
    """Return the boolean mask without fingers, thumb and knuckles: its opening by a disk half as wide as the hand."""
    edge_distance = compute_edge_distance(mask)
    radius = float(edge_distance.max())
    return compute_distance_transform(edge_distance < radius / 2) <= radius / 2


def list_mask_points(mask: np.ndarray) -> np.ndarray:
    """Return the x and y of the center of each masked pixel, (pixel_count, 2) float64."""
    return np.argwhere(mask)[:, ::-1] + 0.5
