"""Compositing of hands over backgrounds, and simulation of the camera and its post-processing."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from veinid.datasets.synthetic.drawing import Canvas, sample_direction, sample_log_uniform, sample_path
from veinid.datasets.synthetic.hands import HandLayers
from veinid.detection.hand import Pose, make_box, make_frame_box, to_relative_box
from veinid.detection.mask_ops import to_uint8
from veinid.detection.resampling import Pyramid

MAX_INTENSITY = 4  # the largest intensity that a sprite can store, relative to skin


@dataclass(frozen=True)
class Sprite:
    """An image of a hand for compositing into scenes. `pose` is in the pixel coordinates of that image.

    The image has four uint8 planes: the square root of the intensity, the alpha, the skin mask, and the ignore mask,
    which marks the pixels whose skin label is unknown.
    """

    pyramid: Pyramid
    pose: Pose

    @classmethod
    def from_planes(
        cls, pose: Pose, intensity: np.ndarray, alpha: np.ndarray, skin: np.ndarray, ignore_mask: np.ndarray
    ) -> Self:
        planes = [np.sqrt(np.maximum(intensity, 0) / MAX_INTENSITY) * alpha, alpha, skin, ignore_mask]
        return cls(Pyramid(cv2.merge([to_uint8(255 * plane.astype(np.float32)) for plane in planes])), pose)

    @classmethod
    def from_layers(cls, hand: HandLayers) -> Self:
        pose = Pose(-hand.canvas.corner * hand.canvas.scale, hand.canvas.scale, 1j)
        return cls.from_planes(pose, hand.intensity * np.exp(-hand.veins), hand.alpha, hand.skin, 0 * hand.skin)

    def render_at(self, pose: Pose, frame: np.ndarray, width_scale: float = 1) -> list[np.ndarray]:
        """Return the intensity, alpha, skin mask and ignore mask at `pose`, as float32 in the shape of `frame`.

        A `width_scale` below 1 foreshortens the hand as a roll does, and a negative value mirrors it.
        """
        x_axis = self.pose.x_axis
        radii_to_sprite = make_box(self.pose.centre, x_axis / width_scale, 1j * x_axis)
        frame_in_radii = to_relative_box(make_frame_box(frame), pose.to_box(1, 1), (1, 1))
        frame_in_sprite = radii_to_sprite @ np.vstack([frame_in_radii, [0, 0, 1]])
        # Replicating the border extends the arm to the edge of the frame.
        planes = self.pyramid.sample_box(frame_in_sprite, frame.shape[::-1], cv2.BORDER_REPLICATE)
        sqrt_intensity, *masks = (plane * np.float32(1 / 255) for plane in cv2.split(planes))
        return [MAX_INTENSITY * sqrt_intensity**2, *masks]


@dataclass(frozen=True)
class Scene:
    """The float32 maps of a frame, of shape (height, width), and the poses of its hands."""

    intensity: np.ndarray
    skin: np.ndarray
    ignore_mask: np.ndarray
    poses: tuple[Pose, ...] = ()

    @classmethod
    def from_background(cls, background: np.ndarray) -> Self:
        return cls(background, np.zeros_like(background), np.zeros_like(background))

    def with_hand(self, hand: Sprite, pose: Pose, gain: float = 1, width_scale: float = 1) -> Self:
        """Return a copy with `hand` composited at `pose`, and its intensity multiplied by `gain`."""
        intensity, alpha, skin, ignore_mask = hand.render_at(pose, self.intensity, width_scale)
        transparency = 1 - alpha
        return type(self)(
            self.intensity * transparency + gain * intensity,
            self.skin * transparency + skin,
            self.ignore_mask * transparency + ignore_mask,
            (*self.poses, pose),
        )

    def mask_outside(self, box: np.ndarray, fill: np.ndarray | float) -> Self:
        """Return a copy with everything outside `box` replaced by `fill`.

        This simulates a border, letterboxing, the edge of the frame, or one image pasted onto another.
        """
        corners = [1, 1j] @ box @ [[0, 1, 1, 0], [0, 0, 1, 1], [1, 1, 1, 1]]
        box_mask = Canvas(0, complex(*self.intensity.shape[::-1]), 1).draw_polygon(corners)
        intensity = np.where(box_mask, self.intensity, fill).astype(np.float32)
        return replace(self, intensity=intensity, skin=self.skin * box_mask, ignore_mask=self.ignore_mask * box_mask)


def simulate_camera(rng: np.random.Generator, intensity: np.ndarray, noise: float = 1) -> np.ndarray:
    """Return `intensity` as a uint8 frame, with random illumination, occlusions, defocus, gamma, exposure and noise.

    `noise` multiplies the amplitude of the noise.
    """
    height, width = intensity.shape
    log_illumination = rng.normal(0, sample_log_uniform(rng, 0.015, 0.3), (3, 3)).astype(np.float32)
    intensity = intensity * np.exp(cv2.resize(log_illumination, (width, height), interpolation=cv2.INTER_CUBIC))
    if rng.random() < 0.12:
        occlusion_mask = _draw_occlusion_mask(rng, intensity.shape)
        occlusion_intensity, opacity = float(rng.choice([0, 0, 1.5])), min(rng.uniform(0.1, 1.5), 1)
        intensity = intensity + occlusion_mask * (occlusion_intensity - intensity) * opacity
    if rng.random() < 0.5:
        intensity = cv2.GaussianBlur(intensity, (5, 5), sample_log_uniform(rng, 0.4, 1.3))
    gray_levels = cv2.pow(intensity + 1e-4, sample_log_uniform(rng, 0.5, 1.7)) * rng.uniform(110, 245)
    uniform_noise = rng.random(intensity.shape, np.float32) - 0.5
    frame = to_uint8(gray_levels + noise * sample_log_uniform(rng, 1, 22) * uniform_noise)
    if rng.random() < 0.04:
        frame = cv2.equalizeHist(frame)
    elif rng.random() < 0.06:
        frame = cv2.createCLAHE(rng.uniform(1, 6), (3, 3)).apply(frame)
    return frame


def _draw_occlusion_mask(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Return the mask of a caption or of smears on the lens, as float32 from 0 to 1."""
    canvas = Canvas(0, complex(*shape[::-1]) / shape[0], 2 * shape[0])
    mask, line_width = canvas.create_mask(), sample_log_uniform(rng, 0.004, 0.025)
    if rng.random() < 0.5:
        origin = (np.array(canvas.size) * rng.uniform([0, 0.2], [0.4, 0.8])).astype(int)
        height = 7 * line_width * canvas.scale
        text = "".join(map(chr, rng.integers(48, 91, 30)))
        cv2.putText(mask, text, tuple(origin), cv2.FONT_HERSHEY_SIMPLEX, height / 22, (1,), max(round(height / 8), 1))
    else:
        for start, end in rng.random((rng.integers(1, 7), 2, 2)) @ [canvas.extent.real, 1j]:
            canvas.draw_line(sample_path(rng, start, end, 0.15), line_width, mask)
    return cv2.resize(mask.astype(np.float32), shape[::-1], interpolation=cv2.INTER_AREA)


def sample_background_view(
    rng: np.random.Generator, background: Pyramid, size: tuple[int, int], min_fraction: float = 0.25
) -> np.ndarray:
    """Return a randomly rotated crop of at least `min_fraction` of the background's width, resampled to `size`."""
    side_length = min(background.levels[0].shape)
    crop_width = side_length * sample_log_uniform(rng, min_fraction, 2)
    x_axis = crop_width * (sample_direction(rng) if rng.random() < 0.6 else 1j ** rng.integers(4))
    box = make_box(side_length * complex(*rng.uniform(0.25, 0.75, 2)), x_axis, 1j * x_axis * size[1] / size[0])
    return background.sample_box(box, size, cv2.BORDER_REFLECT)
