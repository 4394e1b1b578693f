"""Resampling of a box of an image. By default, samples outside the image are 0."""

import cv2
import numpy as np


def warp_box(
    image: np.ndarray,
    box: np.ndarray,
    size: tuple[int, int],
    interpolation: int = cv2.INTER_LINEAR,
    border: int = cv2.BORDER_CONSTANT,
) -> np.ndarray:
    """Return `box` as an image whose (width, height) is `size`, sampled at pixel centers without antialiasing."""
    step = box[:, :2] / size
    first_sample = box[:, 2] + step.sum(1) / 2 - 0.5  # OpenCV's origin is the center of the first pixel
    matrix = np.column_stack([step, first_sample])
    return cv2.warpAffine(image, matrix, size, flags=interpolation | cv2.WARP_INVERSE_MAP, borderMode=border)


def crop_box(image: np.ndarray, box: np.ndarray, side: int, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    """Return `box` as a (side, side) image, sampled at full resolution and then area-averaged to prevent aliasing."""
    supersampled_side = side * int(np.ceil(np.linalg.norm(box[:, :2], axis=0).max() / side))
    supersampled = warp_box(image, box, (supersampled_side, supersampled_side), interpolation)
    return cv2.resize(supersampled, (side, side), interpolation=cv2.INTER_AREA)


class Pyramid:
    """An image pyramid whose levels, each half the size of the previous one, are built on demand."""

    def __init__(self, image: np.ndarray) -> None:
        self.levels = [image]

    def sample_box(self, box: np.ndarray, size: tuple[int, int], border: int = cv2.BORDER_CONSTANT) -> np.ndarray:
        """Return `warp_box` of the level nearest in scale. It is faster than `crop_box`, and aliases slightly more."""
        pixels_per_sample = np.hypot(*box[:, 0]) / size[0]
        target_level = max(int(np.log2(pixels_per_sample) + 0.35), 0)
        while len(self.levels) <= target_level and min(self.levels[-1].shape[:2]) > 1:
            height, width = (length // 2 for length in self.levels[-1].shape[:2])
            even_sized = self.levels[-1][: 2 * height, : 2 * width]
            self.levels.append(cv2.resize(even_sized, (width, height), interpolation=cv2.INTER_AREA))
        level = min(target_level, len(self.levels) - 1)
        return warp_box(self.levels[level], box / 2**level, size, border=border)
