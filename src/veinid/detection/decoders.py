"""Calls of Pillow and OpenCV that return an image's pixels as (height, width) or (height, width, channels) arrays."""

from typing import BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, TiffImagePlugin

WHITE_IS_ZERO = 0  # a value of the TIFF tag PhotometricInterpretation
SIGNED_INTEGER = 2  # a value of the TIFF tag SampleFormat
SEPARATE_PLANES = 2  # a value of the TIFF tag PlanarConfiguration
FLIP_AXES_BY_ORIENTATION = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}


def decode_pixels(image: ImageFile.ImageFile, stream: BinaryIO) -> np.ndarray:
    """Return the pixels of `image`, which Pillow opened from `stream`, at their stored bit depth."""
    if not _needs_opencv(image):
        return extract_pixels(image)
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    return apply_orientation(decode_with_opencv(stream), orientation)


def _needs_opencv(image: ImageFile.ImageFile) -> bool:
    """Return whether `image` may be color with over 8 bits. Pillow reduces it to 8, so 12-bit data is nearly black."""
    if image.mode not in ("LA", "RGB", "RGBA"):
        return False
    match image.format:
        case "PNG":
            return ";16" in str(image.tile[0].args)
        case "PPM":
            decoder_args = image.tile[0].args
            return isinstance(decoder_args, tuple) and decoder_args[-1] > 255
    return image.format == "JPEG2000"  # Pillow does not report its bit depth


def decode_with_opencv(stream: BinaryIO, page_index: int = 0) -> np.ndarray:
    """Return grayscale, RGB or RGBA pixels. OpenCV applies the orientation of a TIFF, and of no other format."""
    stream.seek(0)
    encoded = np.frombuffer(stream.read(), np.uint8)
    is_decoded, pages = cv2.imdecodemulti(encoded, cv2.IMREAD_UNCHANGED, range=(page_index, page_index + 1))
    if not is_decoded:
        raise ValueError("OpenCV cannot decode its pixel data")
    pixels = pages[0]
    return pixels if pixels.ndim == 2 else pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]


def extract_pixels(image: Image.Image) -> np.ndarray:
    """Return a Pillow image's pixels with its EXIF orientation applied: RGBA if it has transparency, else grayscale."""
    is_inverted = False
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        _reject_misread_tiff(image)
        is_inverted = image.tag_v2.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == WHITE_IS_ZERO
    oriented = ImageOps.exif_transpose(image)
    if oriented.mode.startswith(("I", "F")):  # Pillow applies WhiteIsZero and a transparent value only up to 8 bits
        pixels = np.asarray(oriented)
        if oriented.has_transparency_data:
            return pixels * (pixels != oriented.info["transparency"])
        return ~pixels if is_inverted and oriented.mode.startswith("I;16") else pixels
    if oriented.mode == "LAB":
        oriented = oriented.convert("RGB")
    return np.asarray(oriented.convert("RGBA" if oriented.has_transparency_data else "L"))


def _reject_misread_tiff(image: TiffImagePlugin.TiffImageFile) -> None:
    """Raise ValueError for the kinds that Pillow misreads. Only a caller's own Pillow image can be one of them."""
    tags = image.tag_v2
    has_deep_planes = (
        tags.get(TiffImagePlugin.PLANAR_CONFIGURATION) == SEPARATE_PLANES
        and len(image.getbands()) > 1
        and max(tags.get(TiffImagePlugin.BITSPERSAMPLE, (1,))) > 8
    )
    if has_deep_planes or SIGNED_INTEGER in tags.get(TiffImagePlugin.SAMPLEFORMAT, ()):
        raise ValueError("Pillow misreads a TIFF with signed samples or separate 16-bit planes; pass its path or bytes")


def apply_orientation(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Return `pixels` upright, given the value of the EXIF or TIFF tag Orientation."""
    transposed = pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels
    return np.flip(transposed, FLIP_AXES_BY_ORIENTATION.get(orientation, ()))
