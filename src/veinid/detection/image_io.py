"""Decoding of images into frames: (height, width) grayscale arrays, uint8 or uint16, at their stored bit depth.

Throughout, `source` names the image in error messages.
"""

import hashlib
import io
from pathlib import Path, PurePath
from typing import BinaryIO

import cv2
import numpy as np
from PIL import Image, TiffImagePlugin

from veinid.core.errors import UserError
from veinid.detection.decoders import decode_pixels

MAX_PIXELS = 80_000_000
BIT_DEPTH_FACTORS = (1, 4, 16, 64, 256, 257)  # factors by which software scales 8-bit values to a higher bit depth


def read_frame(path: Path) -> np.ndarray:
    """Return the frame in an image file, with its EXIF orientation applied. Raise UserError if it is unreadable."""
    try:
        # Given a path, Pillow memory-maps a TIFF and then applies its EXIF orientation incorrectly.
        with path.open("rb") as stream:
            return decode_frame(stream, path)
    except (OSError, ValueError) as error:
        raise _make_unreadable_error(path, error) from error


def decode_frame(stream: BinaryIO, source: object) -> np.ndarray:
    """Return the frame in a seekable binary stream, as `read_frame` does for a file."""
    try:
        pixels = _decode_stream(stream)
    except Image.DecompressionBombError as error:
        raise _make_too_large_error(source) from error
    except Image.UnidentifiedImageError as error:
        cause = "Pillow does not recognize its format" if stream.seek(0, io.SEEK_END) else "it is empty"
        raise UserError(f"{source} is not a readable image: {cause}") from error
    except MemoryError:
        raise
    except Exception as error:  # for a corrupt file, each library and each codec has its own exception types
        raise _make_unreadable_error(source, error) from error
    return as_frame(pixels, source)


def _decode_stream(stream: BinaryIO) -> np.ndarray:
    signature = stream.read(4)
    stream.seek(0)
    if signature in TiffImagePlugin.PREFIXES:
        from veinid.detection.tiff import decode_tiff

        return decode_tiff(stream, MAX_PIXELS)
    with Image.open(stream) as image:
        if not _is_image_format(image.format):
            raise ValueError(f"its format is {image.format}; convert it to PNG")
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        if getattr(image, "is_animated", False) and image.format != "MPO":  # a JPEG's further frames are previews
            raise ValueError("it has several frames; save each as a separate file")
        return decode_pixels(image, stream)


def _is_image_format(format_name: str | None) -> bool:
    """Return whether Pillow gives the format an image MIME type. It also opens PostScript, MPEG and HDF5 files."""
    return Image.MIME.get(format_name or "", "").startswith("image/")


def has_image_suffix(path: str) -> bool:
    """Return whether Pillow registers the suffix of `path` for an image format."""
    return _is_image_format(Image.registered_extensions().get(PurePath(path).suffix.lower()))


def is_image_file(path: Path) -> bool:
    """Return whether `path` has an image suffix, even if it is corrupt, or is a readable image under any other name."""
    if has_image_suffix(path.name):
        return True
    try:
        return path.is_file() and read_frame(path).size > 0  # opening a named pipe would block
    except UserError:
        return False


def _make_too_large_error(source: object) -> UserError:
    return UserError(f"{source} has more than {MAX_PIXELS // 10**6} million pixels")


def _make_unreadable_error(source: object, error: Exception) -> UserError:
    return UserError(f"{source} is not a readable image: {getattr(error, 'strerror', None) or error}")


def as_frame(pixels: np.ndarray, source: object) -> np.ndarray:
    """Convert grayscale, RGB or RGBA pixels of up to 16 bits to a frame. Transparent pixels become black."""
    if pixels.shape[2:] == (1,):
        pixels = pixels[..., 0]
    if not pixels.size or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)):
        raise UserError(f"{source} has the shape {pixels.shape}, which is not that of a grayscale, RGB or RGBA image")
    if pixels.shape[0] * pixels.shape[1] > MAX_PIXELS:
        raise _make_too_large_error(source)
    if pixels.dtype.kind not in "iu":
        raise UserError(f"{source} must contain integers from 0 to 65535; got dtype {pixels.dtype}")
    if pixels.min() < 0 or pixels.max() > 0xFFFF:
        raise UserError(f"{source} must contain integers from 0 to 65535; got {pixels.min()} to {pixels.max()}")
    pixels = np.ascontiguousarray(pixels, np.uint8 if pixels.itemsize == 1 else np.uint16)
    if pixels.ndim == 2:
        return pixels
    if pixels.dtype == np.uint8:  # Pillow's rounding, so that an array gives the same frame as its file
        gray = np.asarray(Image.fromarray(pixels).convert("L"))
    else:
        gray = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    alpha = pixels[..., 3:].squeeze(2) if pixels.shape[2] == 4 else None
    if alpha is None or not alpha.any():  # some software leaves an unused fourth channel at zero
        return gray
    return cv2.multiply(gray, alpha, scale=1 / int(alpha.max()))


def restore_8_bit(frame: np.ndarray) -> np.ndarray:
    """Return the original uint8 values of an 8-bit frame stored at a higher bit depth, or any other frame unchanged."""
    if frame.dtype == np.uint8:
        return frame
    gray_levels = np.flatnonzero(np.bincount(frame.ravel()))
    factor = 1 if gray_levels[-1] <= 255 else int(np.gcd.reduce(gray_levels))
    if factor in BIT_DEPTH_FACTORS and gray_levels[-1] <= 255 * factor:
        return (frame // factor).astype(np.uint8)
    return frame


def compute_pixel_digest(frame: np.ndarray) -> str:
    """Return a hash of 16 hex digits that is equal for every lossless encoding of an image."""
    return hashlib.sha256(restore_8_bit(frame).tobytes()).hexdigest()[:16]
