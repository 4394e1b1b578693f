"""The gallery file is one SQLite database, in which each operation is one transaction."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Literal

from veinid.core.errors import UserError
from veinid.gallery.format_1 import Format1Store
from veinid.gallery.store import (
    APPLICATION_ID,
    DEFAULT_SETTINGS,
    GALLERY_FORMAT_VERSION,
    CorruptGalleryError,
    GalleryStore,
)

LOCK_TIMEOUT_SECONDS = 120


class GalleryNotFoundError(UserError):
    """The gallery file is missing or empty, so an enrollment would create it."""


@contextmanager
def open_transaction(path: Path, mode: Literal["read", "write", "create"]) -> Iterator[GalleryStore]:
    """Yield the store within a transaction, and commit if the block succeeds.

    A writer holds the lock throughout, and must call `update_digest` after its changes.
    """
    with _open_connection(path, create=mode == "create") as connection:
        connection.execute("BEGIN" if mode == "read" else "BEGIN IMMEDIATE")
        (application_id,) = connection.execute("PRAGMA application_id").fetchone()
        (format_version,) = connection.execute("PRAGMA user_version").fetchone()
        store = GalleryStore(connection)
        if not path.stat().st_size:  # new, or left by a first enrollment that failed
            if mode != "create":
                raise GalleryNotFoundError(f"{path} is empty: enroll a hand to initialize the gallery")
            path.chmod(0o600)
            store.create(DEFAULT_SETTINGS)
        elif application_id != APPLICATION_ID:
            raise UserError(f"{path} is not a veinid gallery")
        elif format_version > GALLERY_FORMAT_VERSION:
            raise UserError(
                f"{path} has format {format_version}, but this version of veinid reads formats up to"
                f" {GALLERY_FORMAT_VERSION}: upgrade veinid"
            )
        elif format_version == 1:
            store = Format1Store(connection) if mode == "read" else Format1Store(connection).migrate(connection)
        if mode != "read":
            store.verify_integrity()
        yield store
        connection.execute("COMMIT")


def compact_database(path: Path) -> None:
    """Rewrite the file. Deleting a row zeroes it, but not the stale copies left by moving it between pages."""
    with _open_connection(path, create=False) as connection:
        connection.execute("PRAGMA temp_store = MEMORY")
        connection.execute("VACUUM")


@contextmanager
def _open_connection(path: Path, create: bool) -> Iterator[sqlite3.Connection]:
    """Yield a connection in autocommit mode, and convert file system and SQLite errors to UserError."""
    try:
        if create:
            with suppress(FileExistsError):
                path.touch(0o600, exist_ok=False)
        if not path.exists():
            raise GalleryNotFoundError(f"the gallery {path} does not exist")
        if not path.is_file():
            raise UserError(f"{path} is not a veinid gallery")
        with closing(sqlite3.connect(path.resolve(), timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None)) as connection:
            connection.execute("PRAGMA secure_delete = ON")
            connection.execute("PRAGMA cache_spill = OFF")  # a spill locks out readers until the commit
            yield connection
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:  # SQLite's error message quotes the corrupt bytes
        raise UserError(f"{path}: {CorruptGalleryError('the schema')}") from error
    except sqlite3.Error as error:
        is_not_database = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB
        raise UserError(f"{path} is not a veinid gallery" if is_not_database else f"{path}: {error}") from error
