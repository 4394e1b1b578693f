"""A contact sheet of crops, for visual inspection of what the detector identified as the hand."""

from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from veinid.core.files import write_atomically
from veinid.core.html_pages import render_page
from veinid.core.inline_images import InlineImage, encode_inline_image
from veinid.detection.detect import DEFAULT_HAND_PARAMS
from veinid.detection.hand import Hand
from veinid.detection.image_io import read_frame
from veinid.detection.mask_ops import to_uint8
from veinid.detection.params import HandParams
from veinid.preprocessing.crop import crop_hand

MAX_CROPS = 120
THUMBNAIL_SIZE = 112  # pixels along the longer side
CONTACT_SHEET_NOTE = (
    f"Every failure to acquire with its reason, then up to {MAX_CROPS} crops, the least certain detection first. "
    "A crop should show the back of one hand, with the wrist at the top."
)


def build_contact_sheet(samples: pd.DataFrame, params: HandParams) -> list[InlineImage]:
    """Return a thumbnail of each refused image, and then of the MAX_CROPS crops with the lowest detection certainty.

    `samples` has the columns `sample`, `path` (which can be opened) and `found` (the DetectionResult).
    """
    thumbnails, detected_samples = [], []
    for name, path, detection in zip(samples["sample"], map(Path, samples.path), samples.found, strict=True):
        if isinstance(detection, Hand):
            detected_samples.append((name, path, detection))
        else:
            thumbnails.append(encode_inline_image(f"{name} is refused: {detection}", _make_thumbnail(read_frame(path))))
    detected_samples.sort(key=lambda sample: sample[2].certainty)
    for name, path, hand in detected_samples[:MAX_CROPS]:
        view = "close-up" if hand.pose.direction is None else "hand"
        crop = crop_hand(read_frame(path), hand, params).image
        thumbnails.append(encode_inline_image(f"{name}: {view}, {hand.certainty:.1%} certain", _make_thumbnail(crop)))
    return thumbnails


def write_contact_sheet(path: Path, samples: pd.DataFrame) -> None:
    """Write the contact sheet as a self-contained HTML page that only its owner can read."""
    thumbnails = build_contact_sheet(samples, DEFAULT_HAND_PARAMS)
    template_path = Path(__file__).with_name("sheet.html")
    with write_atomically(path, private=True) as temporary_path:
        temporary_path.write_bytes(render_page(template_path, note=CONTACT_SHEET_NOTE, thumbnails=thumbnails).encode())


def _make_thumbnail(image: np.ndarray) -> np.ndarray:
    """Resize a (height, width) image to THUMBNAIL_SIZE, as uint8. For uint16, the 98th percentile maps to 255."""
    size = [max(round(THUMBNAIL_SIZE * length / max(image.shape)), 1) for length in image.shape[::-1]]
    thumbnail = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    if thumbnail.dtype == np.uint8:
        return thumbnail
    return to_uint8(thumbnail * (255 / max(np.percentile(thumbnail, 98), 1)))
