"""Generation of a synthetic dataset."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, product
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from veinid.core.files import write_atomically
from veinid.core.progress import map_parallel
from veinid.datasets.params import SyntheticParams
from veinid.datasets.samples import SAMPLE_COLUMNS
from veinid.datasets.synthetic.hands import draw_hand
from veinid.datasets.synthetic.sessions import NOMINAL_CONDITIONS, SENSORS, WITHIN_SESSION_VARIATION, render_frame
from veinid.detection.image_io import compute_pixel_digest


def generate_frames(person: int, side: str, params: SyntheticParams) -> Iterator[tuple[int, int, np.ndarray]]:
    """Yield (session, image number, frame) for one hand. The frames do not depend on `params.people`."""
    rng = np.random.default_rng([params.seed, person, side == "L"])
    sensor = SENSORS[params.sensor]
    hand = draw_hand(rng, sensor.posture, sensor.garments)
    hand = hand.mirror() if side == "L" else hand
    for session in range(1, params.sessions + 1):
        session_conditions = NOMINAL_CONDITIONS.sample_variation(rng, params.variation)
        for image_number in range(1, params.images + 1):
            frame_conditions = session_conditions.sample_variation(rng, params.variation * WITHIN_SESSION_VARIATION)
            yield session, image_number, render_frame(hand, frame_conditions, sensor, rng)


def generate_dataset(output_directory: Path, params: SyntheticParams) -> pd.DataFrame:
    """Write a subdirectory of PNG files for each hand, and return the samples table."""
    people, sides = zip(*product(range(1, params.people + 1), "LR"), strict=True)
    write_hand = partial(_write_hand, output_directory, params)
    rows_by_hand = map_parallel(write_hand, people, sides, description="draw hands")
    return pd.DataFrame(chain.from_iterable(rows_by_hand), columns=SAMPLE_COLUMNS)


def _write_hand(output_directory: Path, params: SyntheticParams, person: int, side: str) -> list[tuple]:
    """Write the images of one hand, and return their rows of the samples table."""
    person_label = f"{person:03d}"
    hand_label = person_label + side
    rows = []
    for session, image_number, frame in generate_frames(person, side, params):
        sample_name = f"{hand_label}_{session}_{image_number}"
        relative_path = f"{hand_label}/{sample_name}.png"
        with write_atomically(output_directory / relative_path) as temporary_path:
            Image.fromarray(frame).save(temporary_path, compress_level=1)
        rows.append((sample_name, relative_path, person_label, hand_label, session, compute_pixel_digest(frame)))
    return rows
