"""The hands, distractors and backgrounds from which training examples are composited."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from pretraining.detector.veindeep import MISLABELED_FRAMES, LabeledFrame
from veinid.core.progress import iter_with_progress
from veinid.datasets.synthetic.backgrounds import draw_background
from veinid.datasets.synthetic.foliage import draw_foliage
from veinid.datasets.synthetic.hands import Garment, HandLayers, Posture, draw_distractor, draw_hand
from veinid.datasets.synthetic.scenes import Sprite
from veinid.detection.resampling import Pyramid

POSTURES: tuple[Posture, ...] = ("fist", "fist", "fist", "fist", "loose fist", "loose fist", "open", "open", "open")
GARMENT_PROBABILITIES: dict[Garment, float] = {"watch": 0.2, "sleeve": 0.4}
FOLIAGE_FRACTION = 0.4  # of the synthetic backgrounds
PIXELS_PER_RADIUS = 44  # resolution of a synthetic hand
MIN_CLOSE_UP_VEIN_STRENGTH = 0.25  # a close-up with weaker veins is indistinguishable from a plain background


class AssetPool:
    """A pool of `count` synthetic hands and `count` backgrounds, with distractors and assets from VeinDeep frames."""

    def __init__(self, rng: np.random.Generator, real_frame_files: list[Path], count: int) -> None:
        vein_strengths = rng.uniform(0.2, 1.55, count) ** 2  # from barely visible to high contrast
        postures = iter_with_progress([POSTURES[index % len(POSTURES)] for index in range(count)], "draw hands")
        self.hands = [
            _generate_hand_sprite(rng, posture, strength)
            for posture, strength in zip(postures, vein_strengths, strict=True)
        ]
        self.close_up_hands = [
            hand
            for hand, strength in zip(self.hands, vein_strengths, strict=True)
            if strength > MIN_CLOSE_UP_VEIN_STRENGTH
        ]
        self.distractors = [_generate_hand_sprite(rng, "forearm", strength) for strength in vein_strengths[::6]]
        self.distractors += [_make_sprite(rng, draw_distractor(rng, PIXELS_PER_RADIUS)) for _ in vein_strengths[::3]]
        self.backgrounds = [
            Pyramid(draw_foliage(rng) if rng.random() < FOLIAGE_FRACTION else draw_background(rng))
            for _ in iter_with_progress(range(count), "draw backgrounds")
        ]

        frames = [LabeledFrame.read(path) for path in real_frame_files if path.name not in MISLABELED_FRAMES]
        self.real_frames = [_make_real_sprite(frame, alpha=np.ones_like(frame.arm_mask)) for frame in frames]
        self.real_hands = [_make_real_sprite(frame, alpha=frame.arm_mask) for frame in frames]
        self.real_backgrounds = [Pyramid(_remove_fist(frame)) for frame in frames]


def _generate_hand_sprite(rng: np.random.Generator, posture: Posture, vein_strength: float) -> Sprite:
    garments = tuple(garment for garment, probability in GARMENT_PROBABILITIES.items() if rng.random() < probability)
    layers = draw_hand(rng, posture, garments, PIXELS_PER_RADIUS)
    return _make_sprite(rng, replace(layers, veins=layers.veins * np.float32(vein_strength)))


def _make_sprite(rng: np.random.Generator, layers: HandLayers) -> Sprite:
    if rng.random() < 0.4:  # simulates segmentation by a threshold, which removes the darkest regions
        foreground = cv2.blur(layers.intensity, (3, 3)) > rng.uniform(0.03, 0.3)
        layers = replace(layers, alpha=layers.alpha * foreground, skin=layers.skin * foreground)
    return Sprite.from_layers(layers)


def _make_real_sprite(frame: LabeledFrame, alpha: np.ndarray) -> Sprite:
    planes = [np.pad(plane, 1) for plane in (frame.intensity, alpha, *frame.compute_skin_labels())]
    return Sprite.from_planes(replace(frame.pose, centre=frame.pose.centre + 1 + 1j), *planes)


def _remove_fist(frame: LabeledFrame) -> np.ndarray:
    """Return the intensity with the fist filled by the frame's median, float32 with a gamma of 0.7."""
    fist_mask = frame.arm_mask & (frame.compute_axial_offsets() > -1.2)
    fill_mask = cv2.dilate(fist_mask.astype(np.uint8), np.ones((7, 7)))
    return np.where(fill_mask, np.median(frame.intensity), frame.intensity).astype(np.float32) ** 0.7
