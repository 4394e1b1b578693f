"""The tables of a gallery file, within one transaction.

Each template has a CRC-32 checksum. One SHA-256 digest, stored as the setting `seal`, covers the checksums, the hand
names and the settings. So every value is verified when it is read, and a missing row is detected.
"""

import hashlib
import json
import sqlite3
import zlib
from collections import Counter
from functools import cached_property
from typing import NamedTuple

import numpy as np

from veinid.core.params import Section
from veinid.matching.ridge.calibration import DEFAULT_CALIBRATION
from veinid.matching.ridge.params import DEFAULT_RIDGE_PARAMS
from veinid.matching.ridge.template import TEMPLATE_DTYPE

APPLICATION_ID = int.from_bytes(b"VEIN")
GALLERY_FORMAT_VERSION = 2
SCHEMA = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {GALLERY_FORMAT_VERSION}",
    "CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE images (id INTEGER PRIMARY KEY, hand TEXT NOT NULL, checksum INTEGER NOT NULL)",
    "CREATE TABLE templates (id INTEGER PRIMARY KEY, template BLOB NOT NULL)",
)
PATTERNS_KEY = "patterns"
DEFAULT_SETTINGS = {
    "matcher": DEFAULT_RIDGE_PARAMS.model_dump_json(),
    "calibration": DEFAULT_CALIBRATION.model_dump_json(),
    PATTERNS_KEY: '{"patterns":[]}',
}


class ImageRecord(NamedTuple):
    """A row of the `images` table, which describes one enrolled image."""

    id: int
    hand: str
    checksum: int


class CorruptGalleryError(sqlite3.DatabaseError):
    def __init__(self, component: str) -> None:
        super().__init__(f"{component} is corrupt. Restore the gallery from a backup, or enroll again into a new file")


class GalleryStore:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute

    def create(self, settings: dict[str, str]) -> None:
        for statement in SCHEMA:
            self._execute(statement)
        for setting in settings.items():
            self._execute("INSERT INTO settings VALUES (?, ?)", setting)
        self.update_digest()

    @property
    def content_digest(self) -> str:
        """Return the stored digest. It changes with the contents, so a reader can validate its cache against it."""
        return dict(self._execute("SELECT key, value FROM settings WHERE key = 'seal'")).get("seal", "")

    def update_digest(self) -> str:
        """Store and return the digest of the current contents. Call this after any change.

        `verify_integrity` must precede the change, or the new digest would make corrupt data look valid.
        """
        digest = _compute_digest(*self._read_contents())
        self._execute("REPLACE INTO settings VALUES ('seal', ?)", (digest,))
        return digest

    def verify_integrity(self) -> None:
        """Raise CorruptGalleryError unless the settings and the image records match the stored digest."""
        _ = self._verified_contents

    def has_setting(self, key: str) -> bool:
        settings, _ = self._verified_contents
        return key in settings

    def read_setting[S: Section](self, key: str, model: type[S]) -> S:
        try:
            settings, _ = self._verified_contents
            return model.model_validate_json(settings.get(key, ""))
        except ValueError as error:
            raise CorruptGalleryError(f"the setting {key}") from error

    def list_records(self) -> list[ImageRecord]:
        """Return the image records in the order of enrollment, as of the start of the transaction."""
        _, records = self._verified_contents
        return records

    def count_images(self) -> dict[str, int]:
        """Return the number of images of each hand, sorted by hand name."""
        return dict(sorted(Counter(record.hand for record in self.list_records()).items()))

    def read_template(self, record: ImageRecord) -> np.ndarray:
        """Return the TEMPLATE_DTYPE record of an image, or raise CorruptGalleryError."""
        (blob,) = self._execute("SELECT template FROM templates WHERE id = ?", (record.id,)).fetchone() or (None,)
        if not isinstance(blob, bytes) or not self._is_intact(blob, record):
            raise CorruptGalleryError(f"a template of {record.hand}")
        return np.frombuffer(blob.ljust(TEMPLATE_DTYPE.itemsize, b"\0"), TEMPLATE_DTYPE).reshape(())

    def write_setting(self, key: str, value: str) -> None:
        self._execute("REPLACE INTO settings VALUES (?, ?)", (key, value))

    def add(self, hand: str, template: np.ndarray) -> ImageRecord:
        blob = template.tobytes()
        checksum = zlib.crc32(blob)
        image_id = self._execute("INSERT INTO images (hand, checksum) VALUES (?, ?)", (hand, checksum)).lastrowid or 0
        self._execute("INSERT INTO templates VALUES (?, ?)", (image_id, blob))
        return ImageRecord(image_id, hand, checksum)

    def delete(self, hand: str) -> int:
        """Delete the images of `hand`, and return their number."""
        self._execute("DELETE FROM templates WHERE id IN (SELECT id FROM images WHERE hand = ?)", (hand,))
        return self._execute("DELETE FROM images WHERE hand = ?", (hand,)).rowcount

    def _read_contents(self) -> tuple[dict[str, str], list[ImageRecord]]:
        settings = dict(self._execute("SELECT key, value FROM settings WHERE key != 'seal' ORDER BY key"))
        rows = self._execute("SELECT id, hand, checksum FROM images ORDER BY id")
        return settings, list(map(ImageRecord._make, rows))

    @cached_property
    def _verified_contents(self) -> tuple[dict[str, str], list[ImageRecord]]:
        contents = self._read_contents()
        if _compute_digest(*contents) != self.content_digest:
            raise CorruptGalleryError("a hand name or a setting")
        return contents

    def _is_intact(self, blob: bytes, record: ImageRecord) -> bool:
        return zlib.crc32(blob) == record.checksum


def _compute_digest(settings: dict[str, str], records: list[ImageRecord]) -> str:
    return hashlib.sha256(json.dumps([list(settings.items()), records], default=repr).encode()).hexdigest()
