import struct
from itertools import product

import cv2
import numpy as np
import pytest
from helpers import generate_hand_frames
from PIL import ExifTags, Image

from benchmarks.compositing import replace_background
from veinid.core.errors import UserError
from veinid.detection import image_io
from veinid.detection.image_io import as_frame, compute_pixel_digest, read_frame, restore_8_bit
from veinid.detection.thresholding import compute_hand_mask, to_8_bits

GRAY_UINT8 = np.random.default_rng(0).integers(20, 200, (30, 40), np.uint8)
GRAY_UINT16 = GRAY_UINT8.astype(np.uint16)
PIXELS_BY_ENCODING = {
    "8 bits": GRAY_UINT8,
    "8 in 16": GRAY_UINT16,
    "10 in 16": GRAY_UINT16 << 2,
    "12 in 16": GRAY_UINT16 << 4,
    "12 in 16, scaled": np.rint(GRAY_UINT16 * (4095 / 255)).astype(np.uint16),
    "16, shifted": GRAY_UINT16 << 8,
    "16, scaled": GRAY_UINT16 * 257,
}


@pytest.mark.parametrize("encoding", PIXELS_BY_ENCODING)
@pytest.mark.parametrize(("suffix", "channel_count"), [("pgm", 1), *product(("png", "tif"), (1, 3, 4))])
def test_read_frame_preserves_bit_depth(tmp_path, encoding, suffix, channel_count):
    pixels = PIXELS_BY_ENCODING[encoding]
    alpha = np.full_like(pixels, np.iinfo(pixels.dtype).max)
    planes = [pixels, pixels, pixels, alpha][:channel_count]
    cv2.imwrite(str(tmp_path / f"a.{suffix}"), np.dstack(planes))
    for frame in (read_frame(tmp_path / f"a.{suffix}"), as_frame(np.dstack(planes), "array")):
        assert frame.dtype == pixels.dtype and np.array_equal(frame, pixels)
        assert (compute_pixel_digest(frame) == compute_pixel_digest(GRAY_UINT8)) == (encoding != "12 in 16, scaled")


@pytest.mark.parametrize(("max_value", "factor"), [(60, 16), (60, 256), (60, 257), (40, 64), (12, 257)])
def test_restore_8_bit_recovers_dark_image(max_value, factor):
    dark_image = GRAY_UINT16 % (max_value + 1)
    assert np.array_equal(restore_8_bit(dark_image * factor), dark_image)


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_to_8_bits_keeps_most_significant_bits(bits):
    pixels = np.random.default_rng(0).integers(0, 2**bits * 0.7, GRAY_UINT8.shape, np.uint16)
    assert np.array_equal(to_8_bits(pixels), pixels >> (bits - 8))


@pytest.mark.parametrize(("name", "mode"), [("手 1.BMP", "L"), ("a.bmp", "RGB"), ("a.png", "P"), ("a.png", "LA")])
def test_read_frame_gives_same_pixels_for_every_mode(tmp_path, name, mode):
    image = Image.fromarray(255 - GRAY_UINT8 if mode == "P" else GRAY_UINT8)
    if mode == "P":  # a palette whose indices differ from its gray levels
        image.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    image.convert(mode).save(tmp_path / name)
    assert np.array_equal(read_frame(tmp_path / name), GRAY_UINT8)


def test_read_frame_decodes_pgm_maxval_and_big_endian_tiff(tmp_path):
    (tmp_path / "a.pgm").write_bytes(
        b"P5 40 30 4095\n" + PIXELS_BY_ENCODING["12 in 16, scaled"].astype(">u2").tobytes()
    )
    Image.frombytes("I;16B", (40, 30), (GRAY_UINT16 << 4).astype(">u2").tobytes()).save(tmp_path / "a.tif")
    for name in ("a.pgm", "a.tif"):
        assert np.array_equal(to_8_bits(read_frame(tmp_path / name)), GRAY_UINT8)


@pytest.mark.parametrize("max_value", [4095, 65535])
def test_read_frame_preserves_12_bit_color_ppm(tmp_path, max_value):
    pixels = np.dstack([(GRAY_UINT16 << 4) + 3] * 3).astype(">u2")
    (tmp_path / "a.ppm").write_bytes(b"P6 40 30 %d\n" % max_value + pixels.tobytes())
    assert np.array_equal(read_frame(tmp_path / "a.ppm"), (GRAY_UINT16 << 4) + 3)


@pytest.mark.parametrize("pixels", [GRAY_UINT8, GRAY_UINT16 * 257], ids=["8 bits", "16 bits"])
def test_read_frame_inverts_white_is_zero_tiff(tmp_path, pixels):
    Image.fromarray(~pixels).save(tmp_path / "a.tif")
    black_is_zero, white_is_zero = (struct.pack("<HHIH", 262, 3, 1, value) for value in (1, 0))
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes().replace(black_is_zero, white_is_zero))
    assert np.array_equal(read_frame(tmp_path / "a.tif"), pixels)


def test_read_frame_converts_lab_tiff(tmp_path):
    Image.fromarray(GRAY_UINT8).convert("RGB").convert("LAB").save(tmp_path / "a.tif")
    assert np.abs(read_frame(tmp_path / "a.tif") - GRAY_UINT8.astype(int)).max() <= 1


@pytest.mark.parametrize("pixels", [GRAY_UINT8, GRAY_UINT16 * 257], ids=["8 bits", "16 bits"])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_read_frame_makes_transparent_pixels_black(tmp_path, pixels, suffix):
    opaque_mask = GRAY_UINT8 > 100
    alpha = (opaque_mask * np.iinfo(pixels.dtype).max).astype(pixels.dtype)
    cv2.imwrite(str(tmp_path / f"a.{suffix}"), np.dstack([pixels] * 3 + [alpha]))
    assert np.array_equal(read_frame(tmp_path / f"a.{suffix}"), pixels * opaque_mask)


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
def test_read_frame_applies_exif_orientation(tmp_path, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    options = {"quality": 100} if suffix == "jpg" else {}
    Image.fromarray(np.rot90(GRAY_UINT8)).save(tmp_path / f"a.{suffix}", exif=exif, **options)
    assert np.abs(read_frame(tmp_path / f"a.{suffix}") - GRAY_UINT8.astype(int)).max() <= 2 * (suffix == "jpg")


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "bmp", "pgm"])
@pytest.mark.parametrize("retained_fraction", [0, 0.01, 0.7])
def test_read_frame_names_truncated_file(tmp_path, suffix, retained_fraction):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(GRAY_UINT8).save(path)
    path.write_bytes(path.read_bytes()[: int(retained_fraction * path.stat().st_size)])
    with pytest.raises(UserError, match=rf"a\.{suffix} is not a readable image"):
        read_frame(path)


def test_read_frame_rejects_multipage_float_and_oversized_images(tmp_path):
    path, image = tmp_path / "a.tif", Image.fromarray(GRAY_UINT8)
    image.save(path, save_all=True, append_images=[image])
    with pytest.raises(UserError, match="several pages"):
        read_frame(path)
    image.convert("F").save(path)
    with pytest.raises(UserError, match="integers from 0 to 65535; got dtype float32"):
        read_frame(path)
    path.write_bytes(b"P5 10000 9000 255\n")
    with pytest.raises(UserError, match=f"more than {image_io.MAX_PIXELS // 10**6} million pixels"):
        read_frame(path)


def test_as_frame_rejects_values_out_of_range():
    with pytest.raises(UserError, match="integers from 0 to 65535; got -1 to 70000"):
        as_frame(np.array([[-1, 70000]]), "array")


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", "bmp"), ("RGB", "png"), ("RGBA", "png"), ("P", "png"), ("L", "tif")]
)
def test_read_frame_gives_same_hand_for_every_lossless_format(tmp_path, mode, suffix):
    frame, path = generate_hand_frames()[0], tmp_path / f"hand.{suffix}"
    Image.fromarray(frame).convert(mode).save(path)
    assert np.array_equal(read_frame(path), frame)


def test_read_frame_names_jpeg_with_truncated_pixel_data(tmp_path):
    path = tmp_path / "hand.jpg"
    Image.fromarray(generate_hand_frames()[0]).save(path)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(UserError, match=r"hand\.jpg is not a readable image"):
        read_frame(path)


def test_as_frame_ignores_color_of_transparent_pixels():
    frame = generate_hand_frames()[0]
    mask = compute_hand_mask(frame, 0.2)
    on_white = replace_background(frame, 255, mask) * (1 - mask) + frame * mask
    assert np.array_equal(as_frame(np.dstack([on_white] * 3 + [255 * mask]), "array"), frame * mask)
