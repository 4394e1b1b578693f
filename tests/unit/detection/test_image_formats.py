"""Tests of the kinds of TIFF and PNG that Pillow or OpenCV misreads, and of the other formats."""

import io
import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps

from veinid.core.errors import UserError
from veinid.detection.image_io import decode_frame
from veinid.gallery.frames import load_frame

GRAY_UINT8 = np.random.default_rng(0).integers(20, 120, (20, 36), np.uint8)
GRAY_UINT16 = (GRAY_UINT8.astype(np.uint16) << 4) + 3  # 12 bits, which a reduction to 8 bits would lose
OPAQUE_MASK = GRAY_UINT8 > 50
THUMBNAIL = np.zeros((4, 4, 3), np.uint8)
ORIENTATION_TAG, DNG_VERSION_TAG = 274, 50706


def decode(encoded):
    return decode_frame(io.BytesIO(encoded), "image")


def encode_tiff(pixels, **options):
    tifffile.imwrite(stream := io.BytesIO(), pixels, **options)
    return stream.getvalue()


def encode_with_pillow(pixels, image_format, **options):
    Image.fromarray(pixels).save(stream := io.BytesIO(), image_format, **options)
    return stream.getvalue()


def encode_16_bit_png(channels, **chunks):
    """Return a PNG with extra chunks. Neither Pillow nor OpenCV writes these kinds."""
    height, width = channels[0].shape
    color_type = {1: 0, 2: 4, 3: 2, 4: 6}[len(channels)]
    scanlines = b"".join(b"\0" + row.tobytes() for row in np.dstack(channels).astype(">u2"))
    header = struct.pack(">IIBBBBB", width, height, 16, color_type, 0, 0, 0)
    encoded = b"\x89PNG\r\n\x1a\n"
    for name, payload in {"IHDR": header, **chunks, "IDAT": zlib.compress(scanlines), "IEND": b""}.items():
        body = name.encode() + payload
        encoded += struct.pack(">I", len(payload)) + body + struct.pack(">I", zlib.crc32(body))
    return encoded


def set_tiff_tags(encoded, **values):
    with tifffile.TiffFile(stream := io.BytesIO(encoded), mode="r+") as tiff:
        for name, value in values.items():
            tiff.pages.first.tags[name].overwrite(value)
    return stream.getvalue()


def make_exif(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


@pytest.mark.parametrize("gray", [GRAY_UINT8, GRAY_UINT16], ids=["8 bits", "16 bits"])
@pytest.mark.parametrize("planarconfig", ["contig", "separate"])
@pytest.mark.parametrize(
    "options", [{}, {"compression": "zlib", "predictor": True, "byteorder": ">", "tile": (16, 16)}]
)
def test_decode_frame_weights_rgb_tiff_channels_in_any_layout(gray, planarconfig, options):
    pixels = np.stack([gray, gray // 2, gray // 4], axis=0 if planarconfig == "separate" else -1)
    frame = decode(encode_tiff(pixels, photometric="rgb", planarconfig=planarconfig, **options))
    assert frame.dtype == gray.dtype
    assert np.abs(frame - (0.299 * gray + 0.587 * (gray // 2) + 0.114 * (gray // 4))).max() < 1


@pytest.mark.parametrize(("photometric", "color_count"), [("minisblack", 1), ("rgb", 3)])
@pytest.mark.parametrize(("extra_sample", "factor"), [("unassalpha", 0.5), ("assocalpha", 1), ("unspecified", 1)])
def test_decode_frame_multiplies_only_unassociated_tiff_alpha(photometric, color_count, extra_sample, factor):
    pixels = np.dstack([GRAY_UINT16] * color_count + [np.where(OPAQUE_MASK, 65535, 32768).astype(np.uint16)])
    frame = decode(encode_tiff(pixels, photometric=photometric, extrasamples=[extra_sample]))
    assert np.abs(frame - GRAY_UINT16 * np.where(OPAQUE_MASK, 1, factor)).max() < 1


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
@pytest.mark.parametrize("compression", [cv2.IMWRITE_TIFF_COMPRESSION_NONE, cv2.IMWRITE_TIFF_COMPRESSION_LZW])
def test_decode_frame_reads_signed_tiff_unless_a_value_is_negative(dtype, compression):
    def encode(pixels):
        return cv2.imencode(".tif", pixels, [cv2.IMWRITE_TIFF_COMPRESSION, compression])[1].tobytes()

    assert np.array_equal(decode(encode(GRAY_UINT8.astype(dtype))), GRAY_UINT8)
    with pytest.raises(UserError, match="integers from 0 to 65535; got -80 to 19"):
        decode(encode(GRAY_UINT8.astype(dtype) - 100))


@pytest.mark.parametrize("thumbnail_index", [0, 1])
@pytest.mark.parametrize("photometric", ["minisblack", "palette"])  # tifffile decodes the first, and Pillow the second
def test_decode_frame_skips_marked_tiff_thumbnail(thumbnail_index, photometric):
    colormap = np.tile(np.arange(256, dtype=np.uint16) * 257, (3, 1)) if photometric == "palette" else None
    pages = [{"data": GRAY_UINT8, "photometric": photometric, "colormap": colormap}]
    pages.insert(thumbnail_index, {"data": THUMBNAIL, "subfiletype": 1})
    with tifffile.TiffWriter(stream := io.BytesIO()) as writer:
        for page in pages:
            writer.write(**page)
    assert np.array_equal(decode(stream.getvalue()), GRAY_UINT8)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_decode_frame_orients_16_bit_rgba_as_pillow_orients_gray(orientation):
    exif = make_exif(orientation)
    expected = ImageOps.exif_transpose(
        Image.open(io.BytesIO(encode_with_pillow(GRAY_UINT16 * OPAQUE_MASK, "PNG", exif=exif)))
    )
    channels = [GRAY_UINT16] * 3 + [OPAQUE_MASK * np.uint16(65535)]
    tags = [(ORIENTATION_TAG, "H", 1, orientation)]
    assert np.array_equal(decode(encode_16_bit_png(channels, eXIf=exif.tobytes()[6:])), expected)
    assert np.array_equal(decode(encode_tiff(np.dstack(channels), extratags=tags)), expected)


@pytest.mark.parametrize("channel_count", [1, 3])
def test_decode_frame_makes_transparent_value_of_16_bit_png_black(channel_count):
    pixels = np.where(OPAQUE_MASK, GRAY_UINT16, 60000)
    encoded = encode_16_bit_png([pixels] * channel_count, tRNS=struct.pack(">H", 60000) * channel_count)
    assert np.array_equal(decode(encoded), GRAY_UINT16 * OPAQUE_MASK)


DEEP_PLANES_TIFF = encode_tiff(np.stack([GRAY_UINT16] * 3), photometric="rgb", planarconfig="separate")
UNSUPPORTED_FILES = {
    "RGB, 3 × 16 bits, separate planes, compression PIXARLOG": set_tiff_tags(DEEP_PLANES_TIFF, Compression=32909),
    "MINISBLACK, 3 × 8 bits": encode_tiff(np.dstack([GRAY_UINT8] * 3), photometric="minisblack", planarconfig="contig"),
    "CIELAB, 3 × 8 bits, separate": encode_tiff(
        np.stack([GRAY_UINT8] * 3), photometric="cielab", planarconfig="separate"
    ),
    "PALETTE": encode_tiff(GRAY_UINT8, colormap=np.tile(np.arange(256, dtype=np.uint16), (3, 1))),
    "photometric CFA": encode_tiff(GRAY_UINT16, photometric="cfa"),
    "it is a camera raw file": encode_tiff(THUMBNAIL, extratags=[(DNG_VERSION_TAG, "B", 4, (1, 4, 0, 0))]),
    "only a thumbnail": encode_tiff(THUMBNAIL, subfiletype=1),
    "several pages": encode_tiff(np.stack([GRAY_UINT8] * 5), imagej=True, truncate=True),
    "truncated": encode_tiff(GRAY_UINT8, tile=(16, 16))[:-300],
    "more than 80 million pixels": set_tiff_tags(encode_tiff(GRAY_UINT8), ImageWidth=10_000, ImageLength=9_000),
    "several frames": encode_with_pillow(
        GRAY_UINT8, "PNG", save_all=True, append_images=[Image.fromarray(~GRAY_UINT8)]
    ),
    "its format is EPS": encode_with_pillow(GRAY_UINT8, "EPS"),
}


@pytest.mark.parametrize("cause", UNSUPPORTED_FILES)
def test_decode_frame_names_the_kind_that_it_rejects(cause):
    with pytest.raises(UserError, match=f"^image .*{cause}"):
        decode(UNSUPPORTED_FILES[cause])


@pytest.mark.parametrize(
    "encoded", [DEEP_PLANES_TIFF, encode_tiff(GRAY_UINT8.astype(np.int8))], ids=["planes", "signed"]
)
def test_load_frame_rejects_pillow_image_of_a_tiff_that_pillow_misreads(encoded):
    with pytest.raises(UserError, match="pass its path or bytes"):
        load_frame(Image.open(io.BytesIO(encoded)), "image")


@pytest.mark.parametrize("image_format", ["WEBP", "GIF", "JPEG2000", "TGA"])
def test_decode_frame_reads_further_formats_of_pillow(image_format):
    assert np.array_equal(decode(encode_with_pillow(GRAY_UINT8, image_format, lossless=True)), GRAY_UINT8)


def test_decode_frame_preserves_bit_depth_of_color_jpeg_2000():
    gray = np.tile(GRAY_UINT16, (2, 1))  # the encoder needs 32 rows
    encoded = cv2.imencode(".jp2", np.dstack([gray] * 3), [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000])[1]
    assert np.array_equal(decode(encoded.tobytes()), gray)
