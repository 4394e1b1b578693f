"""Decoding of TIFF files. tifffile reads their tags, and each kind goes to a library that reads its pixels correctly.

tifffile decodes LZW and JPEG only with imagecodecs, which would add 84 MB to a gallery's installation.
"""

from itertools import islice
from typing import BinaryIO

import numpy as np
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, SAMPLEFORMAT, TIFF, TiffFile, TiffPage

from veinid.detection.decoders import apply_orientation, decode_with_opencv, extract_pixels

COLOR_CHANNEL_COUNTS: dict[int, int] = {PHOTOMETRIC.MINISWHITE: 1, PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.RGB: 3}


def decode_tiff(stream: BinaryIO, max_pixels: int) -> np.ndarray:
    """Return the upright grayscale, RGB or RGBA pixels. Raise ValueError, naming the kind, if no library reads them."""
    with TiffFile(stream) as tiff:
        page = _select_page(tiff)
        if page.imagewidth * page.imagelength > max_pixels:
            raise Image.DecompressionBombError
        if page.samplesperpixel > COLOR_CHANNEL_COUNTS.get(page.photometric, 4) + 1:  # such as spectral bands
            raise _make_unsupported_error(page)
        if _has_missing_segments(page):
            raise ValueError("its pixel data is truncated")
        if _is_readable_by_tifffile(page):
            pixels = _interpret_channels(_decode_with_tifffile(page), page)
            return apply_orientation(pixels, page.tags.valueof("Orientation", 1))
        if _is_readable_by_pillow(page):
            try:
                with Image.open(stream) as image:
                    image.seek(page.index)
                    return extract_pixels(image)
            except (Image.UnidentifiedImageError, SyntaxError, IndexError) as error:
                raise _make_unsupported_error(page) from error
        if _is_readable_by_opencv(page):
            return _interpret_channels(np.atleast_3d(decode_with_opencv(stream, page.index)), page)
        raise _make_unsupported_error(page)


def _select_page(tiff: TiffFile) -> TiffPage:
    """Return the only page that is not marked as a thumbnail."""
    if tiff.pages.first.is_dng:
        raise ValueError("it is a camera raw file; convert it to PNG")
    all_pages = (page.aspage() for page in tiff.pages)
    pages = list(islice((page for page in all_pages if not page.is_reduced), 2))
    if not pages:
        raise ValueError("it has only a thumbnail, so it is truncated or a camera raw file")
    imagej_count = (tiff.imagej_metadata or {}).get("images", 1)  # ImageJ may store a stack under one page's tags
    if max(len(pages), pages[0].imagedepth, imagej_count) > 1:
        raise ValueError("it has several pages; save each as a separate file")
    return pages[0]


def _has_missing_segments(page: TiffPage) -> bool:
    """Return whether a strip or tile is missing, which a library would fill with zeros."""
    if page.is_contiguous:  # some writers give a wrong byte count, and a short read raises anyway
        return False
    if len(page.dataoffsets) != len(page.databytecounts):
        return True
    segment_ends = np.add(page.dataoffsets, page.databytecounts)
    return 0 in page.databytecounts or bool((segment_ends > page.parent.filehandle.size).any())


def _is_readable_by_tifffile(page: TiffPage) -> bool:
    return (
        page.photometric in COLOR_CHANNEL_COUNTS
        and page.bitspersample in (8, 16, 32, 64)
        and page.compression in TIFF.DECOMPRESSORS
    )


def _is_readable_by_pillow(page: TiffPage) -> bool:
    if page.photometric in (PHOTOMETRIC.CIELAB, PHOTOMETRIC.YCBCR) and page.planarconfig == PLANARCONFIG.SEPARATE:
        return False
    if page.colormap is not None and page.colormap.max() <= 255:  # an 8-bit palette, which Pillow reads as black
        return False
    is_shallow = np.max(page.bitspersample) <= 8
    return page.sampleformat == SAMPLEFORMAT.UINT and (bool(is_shallow) or page.samplesperpixel == 1)


def _is_readable_by_opencv(page: TiffPage) -> bool:
    if page.photometric == PHOTOMETRIC.RGB:
        return page.bitspersample == 16 and page.planarconfig == PLANARCONFIG.CONTIG
    return page.photometric == PHOTOMETRIC.MINISBLACK and page.samplesperpixel == 1


def _decode_with_tifffile(page: TiffPage) -> np.ndarray:
    """Return the (height, width, samples) stored values."""
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (planes, height, width, interleaved samples)
    return np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, page.samplesperpixel)


def _interpret_channels(pixels: np.ndarray, page: TiffPage) -> np.ndarray:
    """Convert (height, width, samples) stored values to grayscale, RGB or RGBA pixels."""
    color, alpha = np.split(pixels, [COLOR_CHANNEL_COUNTS[page.photometric]], axis=2)
    if page.photometric == PHOTOMETRIC.MINISWHITE and color.dtype.kind in "iu":
        color = ~color
    # Associated alpha is already multiplied into the color, and an unspecified channel is not alpha.
    if not alpha.size or page.extrasamples in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNSPECIFIED,)):
        return color
    return np.dstack([np.broadcast_to(color, (*color.shape[:2], 3)), alpha])


def _make_unsupported_error(page: TiffPage) -> ValueError:
    properties = [
        f"photometric {getattr(page.photometric, 'name', page.photometric)}",  # an unknown value is a plain integer
        f"{page.samplesperpixel} × {page.bitspersample} bits",
        *(["signed"] if page.sampleformat == SAMPLEFORMAT.INT else []),
        *(["floating point"] if page.sampleformat == SAMPLEFORMAT.IEEEFP else []),
        *(["separate planes"] if page.planarconfig == PLANARCONFIG.SEPARATE else []),
        f"compression {getattr(page.compression, 'name', page.compression)}",
    ]
    return ValueError(f"this kind of TIFF is not supported ({', '.join(properties)}); convert it to PNG")
