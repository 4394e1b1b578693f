"""Galleries of veinid 0.2, which have no checksums. They are read unmodified, and migrated by the first write."""

import sqlite3
from functools import cached_property

from veinid.gallery.store import CorruptGalleryError, GalleryStore, ImageRecord

# A format-1 template has its frame's orientation. Its record ends before `upright`; the other fields are read as zeros.
TEMPLATE_BYTES = 13_188


class Format1Store(GalleryStore):
    @property
    def content_digest(self) -> str:
        return self._settings.get("revision", "")

    @cached_property
    def _settings(self) -> dict[str, str]:
        return dict(self._execute("SELECT key, value FROM settings"))

    @cached_property
    def _verified_contents(self) -> tuple[dict[str, str], list[ImageRecord]]:
        records = list(map(ImageRecord._make, self._execute("SELECT id, hand, 0 FROM templates ORDER BY id")))
        if not all(isinstance(record.hand, str) for record in records):
            raise CorruptGalleryError("a hand name")
        return {key: value for key, value in self._settings.items() if key != "revision"}, records

    def _is_intact(self, blob: bytes, record: ImageRecord) -> bool:
        return len(blob) == TEMPLATE_BYTES

    def migrate(self, connection: sqlite3.Connection) -> GalleryStore:
        """Convert the tables to the current format within the open transaction, and return their store."""
        settings, records = self._verified_contents
        templates = [(record.hand, self.read_template(record)) for record in records]
        self._execute("DROP TABLE templates")
        self._execute("DROP TABLE settings")
        store = GalleryStore(connection)
        store.create(settings)
        for hand, template in templates:
            store.add(hand, template)
        store.update_digest()
        return store
