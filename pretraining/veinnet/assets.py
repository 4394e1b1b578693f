"""Synthetic vein patterns and hands without veins, from which the views are composed."""

import cv2
import numpy as np

from pretraining.params import OUTPUT_DIRECTORY, AssetParams, read_section
from veinid.core.errors import exit_on_user_error
from veinid.core.files import write_array
from veinid.core.progress import iter_with_progress
from veinid.datasets.synthetic.anatomy import Skeleton
from veinid.datasets.synthetic.drawing import Canvas
from veinid.datasets.synthetic.hands import Garment, Posture, draw_hand
from veinid.datasets.synthetic.veins import draw_veins
from veinid.datasets.synthetic.venous_network import generate_venous_network
from veinid.detection.mask_ops import to_uint8

VEIN_PATTERNS_FILE = OUTPUT_DIRECTORY / "vein_patterns.npy"
HANDS_FILE = OUTPUT_DIRECTORY / "hands.npy"
ASSET_RADII = 3.2  # side of the square around the center of the dorsum that an asset covers
ASSET_SIZE = 96
DRAWING_SCALE = 60  # pixels per hand radius
POSTURES: tuple[Posture, ...] = ("fist", "fist", "open", "open", "loose fist")
GARMENTS: tuple[Garment, ...] = ("sleeve", "watch")
MAX_INTENSITY = 1.6


def draw_vein_pattern(rng: np.random.Generator, anatomical_fraction: float) -> np.ndarray:
    """Return the absorbance of the veins of a random hand, as (ASSET_SIZE, ASSET_SIZE) uint8 with a peak of 255."""
    canvas = Canvas(-ASSET_RADII / 2 * (1 + 1j), ASSET_RADII * (1 + 1j), DRAWING_SCALE)
    generate_veins = generate_venous_network if rng.random() < anatomical_fraction else None
    veins = _downsample(draw_veins(rng, canvas, Skeleton.sample(rng), generate_veins))
    return to_uint8(veins * (255 / veins.max()))


def draw_bare_hand(rng: np.random.Generator) -> np.ndarray:
    """Return the intensity and the skin mask of a random hand without veins, as (2, ASSET_SIZE, ASSET_SIZE) uint8."""
    garments = [garment for garment in GARMENTS if rng.random() < 0.2]
    hand = draw_hand(rng, POSTURES[rng.integers(len(POSTURES))], tuple(garments), DRAWING_SCALE)
    corner = (-ASSET_RADII / 2 * (1 + 1j) - hand.canvas.corner) * DRAWING_SCALE
    left, top, side = round(corner.real), round(corner.imag), round(ASSET_RADII * DRAWING_SCALE)
    layers = hand.intensity / MAX_INTENSITY, hand.skin
    return np.stack([to_uint8(255 * _downsample(layer[top : top + side, left : left + side])) for layer in layers])


def _downsample(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, (ASSET_SIZE, ASSET_SIZE), interpolation=cv2.INTER_AREA)


def main() -> None:
    params = read_section(AssetParams, "assets")
    rng = np.random.default_rng(params.seed)
    pattern_indices = iter_with_progress(range(params.vein_patterns), "draw vein patterns")
    write_array(
        VEIN_PATTERNS_FILE, np.stack([draw_vein_pattern(rng, params.anatomical_fraction) for _ in pattern_indices])
    )
    hand_indices = iter_with_progress(range(params.hands), "draw hands")
    write_array(HANDS_FILE, np.stack([draw_bare_hand(rng) for _ in hand_indices]))


if __name__ == "__main__":
    with exit_on_user_error():
        main()
