"""File I/O and digests. Writes are atomic, and never go through a hard link into DVC's cache."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

DIGEST_LENGTH = 16  # hexadecimal digits of a SHA-256


@contextmanager
def write_atomically(path: Path, private: bool = False) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` once the block has succeeded.

    Only its owner can read a `private` file.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        if private:
            temporary_path.touch(0o600)
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_bytes(path: Path, content: bytes) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def copy_file(source: Path, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        shutil.copyfile(source, temporary_path)


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_array(path: Path, array: np.ndarray) -> None:
    with write_atomically(path) as temporary_path:
        np.save(temporary_path, array)


@contextmanager
def open_array_writer(path: Path, row_count: int) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that appends chunks of rows to a .npy file, which must get `row_count` rows in all."""
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:

        def append(chunk: np.ndarray) -> None:
            if not file.tell():
                header = {"descr": chunk.dtype.str, "fortran_order": False, "shape": (row_count, *chunk.shape[1:])}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(chunk.tobytes())

        yield append


def read_array(path: Path) -> np.ndarray:
    """Return a memory-mapped .npy file, so that only the rows in use are read."""
    return np.asarray(np.load(path, mmap_mode="r"))


def compute_digest(content: str | bytes) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()[:DIGEST_LENGTH]


def compute_file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]


def compute_files_digest(files: Mapping[Path, Path]) -> str:
    """Return one digest of the names, which are the keys, and of the contents of the files, which are the values."""
    lines = [f"{name.as_posix()} {compute_file_digest(file)}" for name, file in files.items()]
    return compute_digest("\n".join(sorted(lines)))
