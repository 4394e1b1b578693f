"""Images as data URIs, so that a page needs no other file."""

import base64
import io
from dataclasses import dataclass

import numpy as np
from PIL import Image


@dataclass(frozen=True)
class InlineImage:
    caption: str
    uri: str


def encode_inline_image(caption: str, image: np.ndarray, image_format: str = "jpeg") -> InlineImage:
    """Encode a uint8 image of shape (height, width) or (height, width, 3)."""
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, image_format, quality=85)
    return InlineImage(caption, to_data_uri(image_format, buffer))


def to_data_uri(image_format: str, buffer: io.BytesIO) -> str:
    return f"data:image/{image_format};base64,{base64.b64encode(buffer.getvalue()).decode()}"
