"""The sensor patterns of a gallery, which are stored so that removing a hand does not change another hand's scores."""

from base64 import b64decode, b64encode
from typing import Self

import numpy as np

from veinid.core.params import Section
from veinid.gallery.store import PATTERNS_KEY, GalleryStore
from veinid.matching.ridge.fixed_pattern_noise import NoisePattern
from veinid.matching.ridge.noise_model import HISTORY_LENGTH, SensorNoiseModel
from veinid.matching.ridge.params import RidgeParams


class StoredPattern(Section):
    pixels: str  # Base64 of little-endian float32, row by row
    row_count: int
    box: list[list[float]]
    frame_size: list[int]
    hand_count: int

    @classmethod
    def from_pattern(cls, pattern: NoisePattern) -> Self:
        return cls(
            pixels=b64encode(pattern.bandpass_image.astype("<f4").tobytes()).decode(),
            row_count=len(pattern.bandpass_image),
            box=pattern.box.tolist(),
            frame_size=list(pattern.frame_size),
            hand_count=pattern.hand_count,
        )

    def to_pattern(self) -> NoisePattern:
        bandpass_image = np.frombuffer(b64decode(self.pixels), "<f4").reshape(self.row_count, -1)
        return NoisePattern(bandpass_image, np.array(self.box), tuple(self.frame_size), self.hand_count)


class StoredPatterns(Section):
    patterns: list[StoredPattern]


def read_noise_model(store: GalleryStore, params: RidgeParams) -> SensorNoiseModel:
    """Return the stored model. A gallery of veinid 0.5 or earlier has none, so it is fitted to the templates."""
    if not store.has_setting(PATTERNS_KEY):
        return SensorNoiseModel.fit(*read_history(store), params)
    stored_patterns = store.read_setting(PATTERNS_KEY, StoredPatterns).patterns
    return SensorNoiseModel(tuple(stored.to_pattern() for stored in stored_patterns), params)


def write_noise_model(store: GalleryStore, model: SensorNoiseModel) -> None:
    stored_patterns = StoredPatterns(patterns=[StoredPattern.from_pattern(pattern) for pattern in model.patterns])
    store.write_setting(PATTERNS_KEY, stored_patterns.model_dump_json())


def read_history(store: GalleryStore) -> tuple[list[str], list[np.ndarray]]:
    """Return the hands and the templates of the most recent images, as of the start of the transaction."""
    records = store.list_records()[-HISTORY_LENGTH:]
    return [record.hand for record in records], [store.read_template(record) for record in records]
