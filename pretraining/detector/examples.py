"""Training examples, which are generated anew for every batch."""

from collections import deque
from dataclasses import dataclass, replace

import cv2
import numpy as np

from pretraining.detector.assets import AssetPool
from veinid.datasets.synthetic.drawing import sample_direction, sample_log_uniform, sample_offset
from veinid.datasets.synthetic.scenes import Scene, sample_background_view, simulate_camera
from veinid.detection.detector import (
    HAND_CHANNEL,
    PROPOSAL_NETWORK,
    REFINEMENT_NETWORK,
    DetectorNetwork,
    decode_detections,
    sigmoid,
)
from veinid.detection.hand import DOWN, Pose, make_box
from veinid.detection.refinement import VIEW_WIDTH_RADII
from veinid.detection.resampling import warp_box

REAL_FRACTION = 0.2
MAX_REAL_RADIUS = 36  # in view pixels; the resolution of VeinDeep's fists does not allow more
NEGATIVE_MARGIN = 24  # pixels rendered around a negative view, so that hard negative mining can shift the view
HARD_NEGATIVE_CONFIDENCE = 0.2  # a negative view with a higher confidence is queued as a hard negative
HARD_NEGATIVE_FRACTION = 0.14  # maximum fraction of the examples


@dataclass(frozen=True)
class TrainingExample:
    """A uint8 input view, and the scene that holds its ground truth.

    `has_exact_pose` is True for synthetic hands, and False for poses that are estimated from depth. A negative example
    is the region `box` of the larger `source_scene`.
    """

    view: np.ndarray
    scene: Scene
    has_exact_pose: bool = True
    source_scene: Scene | None = None
    box: np.ndarray | None = None


class ExampleGenerator:
    """A source of random examples for one network, with a queue of hard negatives."""

    def __init__(self, assets: AssetPool, network: DetectorNetwork, rng: np.random.Generator) -> None:
        self.assets, self.network, self.rng = assets, network, rng
        self.hard_negatives: deque[tuple[Scene, np.ndarray]] = deque(maxlen=2000)

    def generate_example(self) -> TrainingExample:
        rng = self.rng
        if self.network == PROPOSAL_NETWORK:
            if rng.random() < 0.8:
                return self._generate_positive(_sample_proposal_pose(rng))
            return self._generate_negative(_sample_proposal_pose(rng))
        if self.hard_negatives and rng.random() < HARD_NEGATIVE_FRACTION:
            return self._render_negative(*self.hard_negatives.popleft())
        selector = rng.random()
        if selector < 0.17:
            return self._generate_close_up()
        if selector < 0.65:
            return self._generate_positive(_sample_refinement_pose(rng))
        return self._generate_negative(_sample_refinement_pose(rng))

    def collect_hard_negatives(self, examples: list[TrainingExample], outputs: np.ndarray) -> None:
        """Queue a view centered on each false positive of the refinement network.

        At inference, refinement converges on the most hand-like region, so that is the view that it must reject.
        """
        if self.network != REFINEMENT_NETWORK:
            return
        for example, output in zip(examples, outputs, strict=True):
            if example.source_scene is None or example.box is None:
                continue
            if sigmoid(output[HAND_CHANNEL].max()) > HARD_NEGATIVE_CONFIDENCE:
                confidence, pose = next(decode_detections(REFINEMENT_NETWORK, output, example.box))
                if confidence > HARD_NEGATIVE_CONFIDENCE and 10 < pose.radius < 60:
                    self.hard_negatives.append((example.source_scene, pose.to_box(VIEW_WIDTH_RADII, VIEW_WIDTH_RADII)))

    def _generate_positive(self, pose: Pose) -> TrainingExample:
        rng = self.rng
        is_real = rng.random() < REAL_FRACTION and pose.radius < MAX_REAL_RADIUS
        scene = Scene.from_background(self._sample_background(self.network.input_size, uniform_probability=0.3))
        background = scene.intensity
        if rng.random() < 0.15:
            scene = self._add_distractor(scene, replace(pose, centre=pose.centre + sample_offset(rng, 2 * pose.radius)))
        if rng.random() < 0.1:  # a second hand beside the first
            center = pose.centre + pose.x_axis * complex(rng.choice([-1, 1]) * rng.uniform(2.4, 6), rng.normal())
            radius = pose.radius * sample_log_uniform(rng, 0.6, 1.2)
            scene = self._add_hand(scene, Pose(center, radius, sample_direction(rng)))
        scene = self._add_hand(scene, pose, is_real)
        if rng.random() < 0.2:  # a composited hand, whose arm is truncated
            scene = scene.mask_outside(pose.to_box(60, 60, forward=30 - rng.uniform(0.7, 2.2)), background)
        scene = self._add_frame_edges(scene, pose)
        view = simulate_camera(rng, scene.intensity, noise=rng.choice([0.3, 1]))
        return TrainingExample(view, scene, has_exact_pose=not is_real)

    def _generate_close_up(self) -> TrainingExample:
        """Return a close-up, or as its negative a hand that does not quite fill the view."""
        rng, view_center = self.rng, complex(*self.network.input_size) / 2
        radius = sample_log_uniform(rng, 43, 95)
        pose = Pose(view_center, radius, sample_direction(rng) if rng.random() < 0.4 else DOWN)
        pose = replace(pose, centre=view_center + pose.x_axis * (0.15j + sample_offset(rng, 0.17)))
        width_scale = rng.choice([-1, 1]) * sample_log_uniform(rng, 0.8, 1.3)
        background = self._sample_background(self.network.input_size, uniform_probability=0.6)
        scene = Scene.from_background(background + np.float32(rng.choice([0, 1.1], p=[0.7, 0.3])))
        scene = scene.with_hand(self._choose_asset(self.assets.close_up_hands), pose, rng.uniform(0.7, 1), width_scale)
        intensity = cv2.GaussianBlur(scene.intensity, (0, 0), sample_log_uniform(rng, 0.4, 1.8))
        return TrainingExample(simulate_camera(rng, intensity, noise=rng.choice([0.2, 0.5, 1])), scene)

    def _generate_negative(self, pose: Pose) -> TrainingExample:
        """Return a view of a distractor at `pose`, of part of a hand, or of background only."""
        rng, selector = self.rng, self.rng.random()
        width, height = self.network.input_size
        margin = NEGATIVE_MARGIN if self.network == REFINEMENT_NETWORK else 0
        pose = replace(pose, centre=pose.centre + margin * (1 + 1j))
        scene_size = width + 2 * margin, height + 2 * margin
        uniform_probability = 0.35 if selector > 0.35 else 0
        scene = Scene.from_background(self._sample_background(scene_size, uniform_probability))
        if 0.35 < selector < 0.7:
            scene = self._add_frame_edges(self._add_distractor(scene, pose), pose)
        elif selector >= 0.7:
            scene = self._add_partial_hand(scene, pose)
        elif rng.random() < 0.3:
            scene = self._add_frame_edges(scene, pose)
        return self._render_negative(scene, make_box(complex(*scene.intensity.shape[::-1]) / 2, width, DOWN * height))

    def _add_partial_hand(self, scene: Scene, pose: Pose) -> Scene:
        """Add a hand of which the frame contains only the arm, the fingers, or skin without a contour."""
        rng = self.rng
        visible_part = rng.choice(["arm", "fingers", "skin"], p=[0.55, 0.1, 0.35])
        if visible_part == "skin":
            hand_pose = replace(pose, radius=pose.radius * rng.uniform(1, 1.7))
            box = hand_pose.to_box(rng.uniform(1.1, 2), rng.uniform(1.1, 1.9), forward=-0.25)
            return self._add_hand(scene, hand_pose).mask_outside(box, self._sample_padding(scene))
        axial_offset = rng.uniform(1.8, 4.2) if visible_part == "arm" else -rng.uniform(2, 3)
        rotation = np.exp(1j * rng.normal(0, 0.3)) * rng.choice([1, -1], p=[0.65, 0.35])
        direction = rotation * (pose.direction or DOWN)
        center = pose.centre + axial_offset * pose.radius * direction
        hand_pose = Pose(center, pose.radius * sample_log_uniform(rng, 0.9, 1.4), direction)
        length = sample_log_uniform(rng, 2, 9)
        forward = -(rng.uniform(0.6, 1.5) + length / 2) if visible_part == "arm" else 1.2 + length / 2
        box = hand_pose.to_box(sample_log_uniform(rng, 2.5, 12), length, forward)
        scene_with_hand = self._add_hand(scene, hand_pose, is_real=rng.random() < 0.25)
        return scene_with_hand.mask_outside(box, self._sample_padding(scene))

    def _render_negative(self, source_scene: Scene, box: np.ndarray) -> TrainingExample:
        intensity = warp_box(source_scene.intensity, box, self.network.input_size)
        skin = warp_box(source_scene.skin + source_scene.ignore_mask, box, self.network.input_size)
        # Skin in a negative belongs to no hand, so the skin loss ignores the whole view.
        scene = Scene(intensity, skin, ignore_mask=np.ones_like(intensity))
        view = simulate_camera(self.rng, intensity, noise=self.rng.choice([0.3, 1]))
        return TrainingExample(view, scene, source_scene=source_scene, box=box)

    def _sample_background(self, size: tuple[int, int], uniform_probability: float) -> np.ndarray:
        """Return a uniform, real or synthetic float32 background whose (width, height) is `size`."""
        rng = self.rng
        if rng.random() < uniform_probability:
            gray_level = rng.uniform(0, 0.03) if rng.random() < 0.6 else rng.uniform(0, 1.5)
            return np.full(size[::-1], gray_level, np.float32)
        if rng.random() < 0.25:
            real_background = self._choose_asset(self.assets.real_backgrounds)
            view = sample_background_view(rng, real_background, size, min_fraction=0.12)
            return view * np.float32(sample_log_uniform(rng, 0.1, 0.9) / (view.mean() + 1e-3))
        view = sample_background_view(rng, self._choose_asset(self.assets.backgrounds), size)
        return view * np.float32(rng.uniform(0.4, 1.6))

    def _add_hand(self, scene: Scene, pose: Pose, is_real: bool = False) -> Scene:
        rng, assets = self.rng, self.assets
        sprites = (assets.real_frames if rng.random() < 0.5 else assets.real_hands) if is_real else assets.hands
        # Roll changes the width but not the labeled radius, so the network learns size from length as well as width.
        width_scale = rng.choice([-1, 1]) * sample_log_uniform(rng, 0.85, 1.22)
        return scene.with_hand(self._choose_asset(sprites), pose, sample_log_uniform(rng, 0.6, 1.1), width_scale)

    def _add_distractor(self, scene: Scene, pose: Pose) -> Scene:
        distractor = self._choose_asset(self.assets.distractors)
        composite = scene.with_hand(distractor, pose, sample_log_uniform(self.rng, 0.5, 1.1))
        return replace(scene, intensity=composite.intensity, ignore_mask=np.maximum(scene.ignore_mask, composite.skin))

    def _add_frame_edges(self, scene: Scene, pose: Pose) -> Scene:
        """Simulate up to two frame boundaries near `pose`, beyond which is black, a border or a larger scene."""
        rng, is_large = self.rng, pose.radius > 15
        for probability in (0.5 if is_large else 0.3, 0.1):
            if rng.random() < probability:
                # Distances from the hand's center to each edge, in radii; the wrist is at the top.
                left, right, top, bottom = (sample_log_uniform(rng, low, 4.5) for low in (0.95, 0.95, 0.8, 1.3))
                if rng.random() < 0.5:
                    top = rng.uniform(0.65, 1.9)
                x_axis = pose.x_axis * np.exp(1j * rng.normal(0, 0.2))
                center = pose.centre + x_axis * complex(right - left, bottom - top) / 2
                box = make_box(center, x_axis * (left + right), DOWN * x_axis * (bottom + top))
                padding = self._sample_padding(scene, background_probability=0.3 if is_large else 0.8)
                scene = scene.mask_outside(box, padding)
        return scene

    def _sample_padding(self, scene: Scene, background_probability: float = 0.15) -> np.ndarray | float:
        """Return the intensity outside a simulated frame: a background of the scene's size, or a constant."""
        if self.rng.random() < background_probability:
            height, width = scene.intensity.shape
            return self._sample_background((width, height), uniform_probability=0)
        return float(self.rng.choice([0, 0, 0, 1.5, self.rng.uniform(0, 1.5)]))

    def _choose_asset[T](self, assets: list[T]) -> T:
        return assets[self.rng.integers(len(assets))]


def _sample_proposal_pose(rng: np.random.Generator) -> Pose:
    """Return a pose of random size and direction, anywhere in the proposal network's view."""
    width, height = PROPOSAL_NETWORK.input_size
    radius = sample_log_uniform(rng, 4.5, 66)
    margin = min(radius, 0.43 * height)
    center = complex(rng.uniform(margin, width - margin), rng.uniform(margin, height - margin))
    return Pose(center, radius, sample_direction(rng))


def _sample_refinement_pose(rng: np.random.Generator) -> Pose:
    """Return a centered, upright pose with the error of an earlier estimate: small, large, or rarely any rotation."""
    error_scale, side = rng.choice([0.35, 1]), REFINEMENT_NETWORK.input_size[0]
    radius = side / VIEW_WIDTH_RADII * np.exp(rng.normal(0, 0.2 * error_scale))
    direction = sample_direction(rng) if rng.random() < 0.08 else DOWN * np.exp(1j * rng.normal(0, 0.33 * error_scale))
    return Pose(side / 2 * (1 + 1j) + sample_offset(rng, 0.25 * error_scale * radius), radius, direction)
