"""Conversion of the supported image types to frames."""

import io
import os
from pathlib import Path
from typing import BinaryIO

import numpy as np
import PIL.Image

from veinid.detection.decoders import extract_pixels
from veinid.detection.hand import UnusableImage
from veinid.detection.image_io import as_frame, decode_frame, read_frame

ImageInput = str | os.PathLike[str] | np.ndarray | PIL.Image.Image | bytes | bytearray | memoryview | BinaryIO
MAX_PATH_LENGTH = 1024


def to_path(value: object) -> Path | None:
    """Return `value` as a Path, or None unless it is path-like or a string of at most MAX_PATH_LENGTH characters."""
    is_path = isinstance(value, os.PathLike) or (isinstance(value, str) and len(value) <= MAX_PATH_LENGTH)
    return Path(value) if is_path else None  # type: ignore[arg-type]


def load_frame(image: ImageInput, source: str) -> np.ndarray:
    """Return the grayscale frame of any supported image type. `source` identifies the image in error messages."""
    try:
        if path := to_path(image):
            return read_frame(path)
        if isinstance(image, np.ndarray):
            return as_frame(image, source)
        if isinstance(image, PIL.Image.Image):
            return as_frame(extract_pixels(image), source)
        data = image.read() if hasattr(image, "read") and not isinstance(image, io.TextIOBase) else image
        if isinstance(data, bytes | bytearray | memoryview):
            return decode_frame(io.BytesIO(data), source)
    except (OSError, ValueError) as error:  # a closed file, or a PIL image that is decoded lazily
        raise UnusableImage(f"{source} is not a readable image: {error}") from error
    actual_type = "a string too long for a path" if isinstance(image, str) else type(image).__name__
    raise UnusableImage(f"{source} must be a path, an array, a PIL image, bytes or a binary file, not {actual_type}")
