"""The dorsal region of interest (ROI): the back of the hand at a fixed size, upright unless it is a close-up.

It is the input of the quality checks and of the `ridge` matcher.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from veinid.detection.exposure import Exposure
from veinid.detection.flicker import remove_flicker
from veinid.detection.hand import Hand, Pose, to_relative_box
from veinid.detection.mask_ops import blur_masked, compute_edge_distance, to_uint8
from veinid.detection.mosaic import remove_mosaic
from veinid.detection.resampling import crop_box, warp_box

ROI_SIZE = 128
ROI_WIDTH_RADII = 3
SHADING_SIGMA_RATIO = 1.5  # structure this many times wider than a vein is shading
# Both are fitted so that no clean image of the development sets has an occlusion.
OCCLUSION_CONTRAST_RATIO = 1.5  # an occluded pixel is this many times darker or brighter than the local median
MIN_OCCLUSION_PIXELS = 80
FLICKER_EDGE_MARGIN = 8  # ROI pixels along the skin's contour, whose shading is stronger than any flicker


@dataclass(frozen=True)
class Curvature:
    """The Hessian of log brightness at each pixel. Its eigenvalues are `mean` ± |`direction`|."""

    mean: np.ndarray
    direction: np.ndarray

    @classmethod
    def from_image(cls, bandpass_image: np.ndarray) -> Self:
        xx, yy, xy = (cv2.Sobel(bandpass_image, -1, *order, scale=0.25) for order in ((2, 0), (0, 2), (1, 1)))
        return cls((xx + yy) / 2, (xx - yy) / 2 + 1j * xy)


@dataclass(frozen=True)
class DorsalRoi:
    """The ROI of one hand. Every array is (ROI_SIZE, ROI_SIZE)."""

    image: np.ndarray  # float32, exposure-normalized
    edge_distance: np.ndarray  # float32 distance to the skin's contour, 0 outside the skin
    saturation_mask: np.ndarray  # bool
    pose: Pose
    frame_size: tuple[int, int]  # width, height

    @cached_property
    def occlusion_mask(self) -> np.ndarray:
        """Return the boolean mask of opaque occlusions of the skin, such as a caption that the camera overlays.

        It is empty for a close-up: only its lines identify it as a hand, so the quality checks need all of them.
        """
        contrast = (self.image + 8) / (cv2.medianBlur(to_uint8(self.image), 9) + np.float32(8))
        opaque = (contrast > OCCLUSION_CONTRAST_RATIO) | (contrast < 1 / OCCLUSION_CONTRAST_RATIO)
        if self.pose.direction is None or np.count_nonzero(opaque & (self.edge_distance > 4)) < MIN_OCCLUSION_PIXELS:
            return np.zeros_like(opaque)
        # The detector may have excluded the occlusions from the skin mask, so close its gaps.
        closed_skin = cv2.morphologyEx((self.edge_distance > 0).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((9, 9)))
        return cv2.dilate(opaque * cv2.erode(closed_skin, np.ones((7, 7))), np.ones((3, 3))) > 0

    def compute_bandpass_image(self, sigma: float) -> np.ndarray:
        """Return the log brightness, blurred by `sigma`, minus its shading: float32, and 0 outside the skin."""
        skin_mask = self.edge_distance > 1
        log_image = np.log(self.image + 8)
        if self.occlusion_mask.any():
            inpainted = blur_masked(log_image, skin_mask & ~self.occlusion_mask, 3)
            log_image = np.where(self.occlusion_mask, inpainted, log_image)
        smoothed = blur_masked(log_image, skin_mask, sigma)
        shading = blur_masked(smoothed, skin_mask, SHADING_SIGMA_RATIO * sigma)
        return (smoothed - shading) * cv2.dilate(skin_mask.astype(np.uint8), np.ones((3, 3)))


def extract_roi(frame: np.ndarray, hand: Hand) -> DorsalRoi:
    frame = remove_mosaic(frame)
    exposure = Exposure.from_frame(frame, hand)
    box = hand.pose.to_box(ROI_WIDTH_RADII, ROI_WIDTH_RADII)
    is_upsampled = ROI_WIDTH_RADII * hand.pose.radius < ROI_SIZE
    interpolation = cv2.INTER_CUBIC if is_upsampled else cv2.INTER_LINEAR
    image = crop_box(exposure.normalize_frame(frame), box, ROI_SIZE, interpolation).clip(0)
    roi = DorsalRoi(
        image=image,
        edge_distance=compute_edge_distance(extract_skin_mask(hand, box, frame, ROI_SIZE)),
        saturation_mask=image > exposure.saturation_level,
        pose=hand.pose,
        frame_size=frame.shape[::-1],
    )
    interior = (roi.edge_distance > FLICKER_EDGE_MARGIN) & ~roi.occlusion_mask & ~roi.saturation_mask
    corrected_image = remove_flicker(image, interior, box)
    return roi if corrected_image is image else replace(roi, image=corrected_image)


def extract_skin_mask(hand: Hand, box: np.ndarray, frame: np.ndarray, side: int) -> np.ndarray:
    """Return the (side, side) boolean mask of the skin in `box`, clipped exactly at the frame's edges."""
    size = side, side
    skin = warp_box(hand.skin, to_relative_box(box, hand.skin_box, hand.skin.shape[::-1]), size)
    frame_mask = warp_box(np.ones_like(frame, np.uint8), box, size, cv2.INTER_NEAREST) > 0
    return (skin > 127) & frame_mask
