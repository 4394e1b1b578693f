"""Intra-class variation of synthetic hands: pose, illumination, focus, noise, skin displacement and vein contrast."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from veinid.datasets.synthetic.backgrounds import draw_background
from veinid.datasets.synthetic.hands import Garment, HandLayers, Posture
from veinid.detection.hand import DOWN, Pose, make_frame_box, to_relative_box
from veinid.detection.resampling import warp_box


@dataclass(frozen=True)
class Sensor:
    """A camera, and the way in which hands are presented to it."""

    size: tuple[int, int]  # width, height
    black_level: int
    white_level: int
    noise_sigma: float  # in gray levels
    radius: float = 0.28  # of the hand, as a fraction of the frame height
    direction: complex = DOWN
    posture: Posture = "fist"
    garments: tuple[Garment, ...] = ()
    has_background: bool = False


SENSORS = {
    "wilches": Sensor((752, 560), 0, 255, 4.5),
    "ncut": Sensor((640, 480), 101, 180, 1.5),
    "open": Sensor((640, 480), 0, 255, 3.0, radius=0.16, direction=1, posture="open", garments=("sleeve",)),
    "office": Sensor(
        (512, 424), 0, 20_000, 80, radius=0.08, posture="loose fist", garments=("sleeve",), has_background=True
    ),
}

# Standard deviations between capture sessions. Their order is the order of the random draws.
CONDITION_DEVIATIONS = {
    "rotation_degrees": 6.0,
    "x": 0.04,
    "y": 0.02,
    "zoom": 0.04,
    "roll": 0.04,
    "exposure": 0.07,
    "light_x": 0.4,
    "light_y": 0.4,
    "focus": 0.15,
    "vein_contrast": 0.08,
    "noise": 0.1,
}
SKIN_DISPLACEMENT_RADII = 0.035  # standard deviation of the skin's displacement over the bones between sessions
VEIN_FADING = 0.3  # standard deviation of the veins' local log contrast, which varies with temperature and grip
WITHIN_SESSION_VARIATION = 0.4  # factor on all of these standard deviations within a session
BACKGROUND_SEED = 5  # every frame has the same background


@dataclass(frozen=True)
class CaptureConditions:
    """Offsets from the nominal capture conditions, and coarse grids of the veins' (x, y) displacement and fading."""

    offsets: dict[str, float]
    displacement: np.ndarray
    fading: np.ndarray

    def sample_variation(self, rng: np.random.Generator, scale: float) -> Self:
        """Return a copy with Gaussian noise added, at `scale` times the standard deviations between sessions."""
        offsets = {
            name: self.offsets[name] + scale * rng.normal(0, sigma) for name, sigma in CONDITION_DEVIATIONS.items()
        }
        displacement_noise = scale * SKIN_DISPLACEMENT_RADII * rng.standard_normal(self.displacement.shape, np.float32)
        fading_noise = scale * VEIN_FADING * rng.standard_normal(self.fading.shape, np.float32)
        return type(self)(offsets, self.displacement + displacement_noise, self.fading + fading_noise)

    def compute_pose(self, sensor: Sensor) -> Pose:
        """Return the pose of the hand in the pixel coordinates of the frame."""
        width, height = sensor.size
        center = complex(width * (0.5 + self.offsets["x"]), height * (0.5 + self.offsets["y"]))
        direction = sensor.direction * np.exp(1j * np.radians(self.offsets["rotation_degrees"]))
        return Pose(center, sensor.radius * height * float(np.exp(self.offsets["zoom"])), complex(direction))


NOMINAL_CONDITIONS = CaptureConditions(
    dict.fromkeys(CONDITION_DEVIATIONS, 0.0), np.zeros((11, 7, 2), np.float32), np.zeros((11, 7), np.float32)
)


def render_frame(
    hand: HandLayers, conditions: CaptureConditions, sensor: Sensor, rng: np.random.Generator
) -> np.ndarray:
    """Return a frame of shape (height, width): uint8, or uint16 if `sensor.white_level` exceeds 255."""
    offsets, canvas, (width, height) = conditions.offsets, hand.canvas, sensor.size
    planes = canvas.blur(np.dstack([_render_intensity(hand, conditions), hand.alpha]), 0.012 * np.exp(offsets["focus"]))

    canvas_center = canvas.corner + canvas.extent / 2
    rolled_width = canvas.extent.real * np.exp(offsets["roll"])
    canvas_in_frame = conditions.compute_pose(sensor).to_box(rolled_width, canvas.extent.imag, canvas_center.imag)
    frame_in_canvas = to_relative_box(make_frame_box(np.empty((height, width))), canvas_in_frame, canvas.size)
    intensity, alpha = cv2.split(warp_box(planes, frame_in_canvas, sensor.size, border=cv2.BORDER_REPLICATE))
    if sensor.has_background:
        intensity += (1 - alpha) * cv2.resize(draw_background(np.random.default_rng(BACKGROUND_SEED)), sensor.size)

    column_gains = 1 + 0.005 * rng.standard_normal(width, np.float32)
    noise_sigma = sensor.noise_sigma * np.exp(offsets["noise"])
    shot_noise = noise_sigma * np.sqrt(intensity) * rng.standard_normal(intensity.shape, np.float32)
    gray_levels = sensor.black_level + (sensor.white_level - sensor.black_level) * intensity * column_gains + shot_noise
    if sensor.white_level > 255:
        return np.clip(np.rint(gray_levels), 0, 0xFFFF).astype(np.uint16)
    return np.clip(np.rint(gray_levels), sensor.black_level, sensor.white_level).astype(np.uint8)


def _render_intensity(hand: HandLayers, conditions: CaptureConditions) -> np.ndarray:
    """Return the intensity of the illuminated hand on its canvas, with its veins displaced and faded."""
    offsets, canvas = conditions.offsets, hand.canvas
    y, x = np.indices(hand.veins.shape, np.float32)
    displacement = canvas.scale * cv2.resize(conditions.displacement, canvas.size, interpolation=cv2.INTER_CUBIC)
    veins = cv2.remap(hand.veins, x + displacement[..., 0], y + displacement[..., 1], cv2.INTER_LINEAR)
    light_distance = np.hypot(canvas.x - offsets["light_x"], canvas.y - offsets["light_y"]).clip(max=3)
    illumination = np.exp(offsets["exposure"] - 0.3 - 0.05 * light_distance**2)
    contrast = np.exp(offsets["vein_contrast"] + cv2.resize(conditions.fading, canvas.size))
    return illumination * hand.intensity * np.exp(-veins * contrast)
