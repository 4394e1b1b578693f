"""Write docs/scenes.jpg, synthetic scenes with their detections: python -m pretraining.detector.illustration."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from veinid.datasets.synthetic.backgrounds import draw_background
from veinid.datasets.synthetic.drawing import sample_direction, sample_offset
from veinid.datasets.synthetic.hands import Garment, Posture, draw_hand
from veinid.datasets.synthetic.scenes import Scene, Sprite
from veinid.detection.hand import Hand, Pose, make_frame_box
from veinid.detection.mask_ops import to_uint8
from veinid.detection.results import try_detect_hand
from veinid.detection.roi import extract_skin_mask

SCENE_SIZE, PANEL_SIZE = 480, 240
BLACK, GREEN, ORANGE = (0, 0, 0), (60, 220, 90), (255, 160, 0)
# The hands of each scene, as (posture, garments, radius in pixels).
SCENES: list[list[tuple[Posture, tuple[Garment, ...], int]]] = [
    [("fist", (), 150)],
    [("open", ("sleeve",), 65)],
    [("loose fist", ("watch",), 80)],
    [("loose fist", ("sleeve",), 24)],
    [("fist", (), 330)],
    [("open", (), 55), ("fist", ("sleeve",), 22)],
    [("open", (), 42), ("loose fist", (), 44)],
    [("forearm", ("sleeve",), 70)],
]


def render_scene(rng: np.random.Generator, hands: list[tuple[Posture, tuple[Garment, ...], int]]) -> np.ndarray:
    """Return a (SCENE_SIZE, SCENE_SIZE) uint8 frame of `hands`, side by side on a random background."""
    scene, direction = Scene.from_background(0.7 * draw_background(rng, SCENE_SIZE)), sample_direction(rng)
    for index, (posture, garments, radius) in enumerate(hands):
        lateral_offset = 0.4j * SCENE_SIZE * direction * (index - (len(hands) - 1) / 2)
        pose = Pose(SCENE_SIZE / 2 * (1 + 1j) + lateral_offset + sample_offset(rng, 10), radius, direction)
        scene = scene.with_hand(Sprite.from_layers(draw_hand(rng, posture, garments)), pose)
    return to_uint8(190 * scene.intensity + rng.normal(0, 1.5, scene.intensity.shape))


def draw_detection(frame: np.ndarray) -> np.ndarray:
    """Return an RGB panel of `frame` with the detected contour and direction, or else with a caption."""
    detection, image = try_detect_hand(frame), cv2.cvtColor(frame, cv2.COLOR_GRAY2RGB)
    if isinstance(detection, str):
        _draw_caption(image, detection.partition(" of like")[0])  # the full reason does not fit
    elif detection.pose.direction is None:
        _draw_caption(image, "a close-up")
    else:
        _draw_skin_contour(image, detection)
        pose, tip = detection.pose, detection.pose.centre + detection.pose.radius * detection.pose.direction
        start, end = ((round(point.real), round(point.imag)) for point in (pose.centre, tip))
        cv2.arrowedLine(image, start, end, ORANGE, 4, cv2.LINE_AA, tipLength=0.25)
    panel = cv2.resize(image, (PANEL_SIZE, PANEL_SIZE), interpolation=cv2.INTER_AREA)
    return np.pad(panel, ((2, 2), (2, 2), (0, 0)))


def _draw_skin_contour(image: np.ndarray, hand: Hand) -> None:
    skin_mask = extract_skin_mask(hand, make_frame_box(image), image[..., 0], SCENE_SIZE).astype(np.uint8)
    contours, _ = cv2.findContours(skin_mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    cv2.drawContours(image, contours, -1, GREEN, 3)


def _draw_caption(image: np.ndarray, caption: str) -> None:
    for color, thickness in ((BLACK, 9), (ORANGE, 3)):
        cv2.putText(image, caption, (14, SCENE_SIZE - 20), cv2.FONT_HERSHEY_SIMPLEX, 1.2, color, thickness, cv2.LINE_AA)


if __name__ == "__main__":
    frames = [render_scene(np.random.default_rng([5, seed]), hands) for seed, hands in enumerate(SCENES)]
    panels = [draw_detection(frame) for frame in frames]
    Image.fromarray(np.vstack([np.hstack(panels[:4]), np.hstack(panels[4:])])).save(Path("docs/scenes.jpg"), quality=85)
