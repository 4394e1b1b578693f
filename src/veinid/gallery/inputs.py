"""Validation of a gallery's arguments, and their conversion to captures."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from veinid.core.errors import UserError
from veinid.detection.hand import UnusableImage
from veinid.gallery.capture import Capture
from veinid.gallery.clips import Clip, select_captures
from veinid.gallery.frames import ImageInput, load_frame, to_path
from veinid.gallery.video import VIDEO_SUFFIXES
from veinid.matching.ridge.params import RidgeParams

Presentation = ImageInput | Clip | Iterable[ImageInput | Clip]  # a path may name an image or a video file
MAX_NAME_LENGTH = 200
NO_MATCH_TEXT = "no match"  # what `veinid identify` prints instead of a name
CLIP_REFERENCE_COUNT = 3  # frames that are enrolled from a clip


def validate_hand_name(hand: object) -> str:
    """Return `hand` stripped and in Unicode form NFC, or raise UserError if it is not a valid name."""
    if not isinstance(hand, str):
        raise UserError(f"hand must be a string, not {type(hand).__name__}")
    name = unicodedata.normalize("NFC", hand.strip())
    has_valid_length = 0 < len(name) <= MAX_NAME_LENGTH
    if not has_valid_length or any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise UserError(
            f"hand must have 1 to {MAX_NAME_LENGTH} characters and no control characters; got {hand[:40]!r}"
        )
    return name


def validate_new_hand_name(hand: object) -> str:
    """Return the result of `validate_hand_name`, unless a script could confuse it with a non-match."""
    if (name := validate_hand_name(hand)).casefold() == NO_MATCH_TEXT:
        raise UserError(f"hand must not be {name!r}, which identify prints for a non-match")
    return name


def expand_images(images: Presentation) -> list[ImageInput | Clip]:
    """Return one image or an iterable of images as a list, with each directory replaced by the images in it."""
    items: list[ImageInput] = list(images) if _is_collection(images) else [images]  # type: ignore[list-item,arg-type]
    expanded: list[ImageInput | Clip] = [image for item in items for image in _list_directory_images(item) or [item]]
    if not expanded:
        raise UserError("images is empty: pass at least one image")
    return expanded


def split_labeled_images(items: Iterable[tuple[str, ImageInput]]) -> tuple[list[str], list[ImageInput]]:
    """Return the validated hand names and the images of (hand, image) pairs."""
    pairs = list(items) if isinstance(items, Iterable) else []
    if not pairs or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise UserError("images must contain one or more (hand, image) pairs, and nothing else")
    return [validate_new_hand_name(hand) for hand, _ in pairs], [image for _, image in pairs]


def describe_sources(images: Sequence[object]) -> list[str]:
    """Return a label for each image in error messages: its path, or else its position in `images`."""
    fallback_label = "the image" if len(images) == 1 else "image {}"
    return [str(to_path(image) or fallback_label.format(number)) for number, image in enumerate(images, 1)]


def acquire_probe(presentation: Presentation, params: RidgeParams) -> Capture:
    """Return the capture of an image, or of the best frame of a clip. Raise UnusableImage if there is none."""
    item = Clip(presentation) if _is_collection(presentation) else presentation  # type: ignore[arg-type]
    return acquire_references([item], params)[0]  # type: ignore[list-item]


def acquire_references(items: Sequence[ImageInput | Clip], params: RidgeParams) -> list[Capture]:
    """Return the captures of all images and clips, or raise one UnusableImage that lists every failure."""
    results = [try_acquire(item, source, params) for item, source in zip(items, describe_sources(items), strict=True)]
    if errors := [result for result in results if isinstance(result, str)]:
        raise UnusableImage("; ".join(errors))
    return [capture for result in results if not isinstance(result, str) for capture in result]


def try_acquire(item: ImageInput | Clip, source: str, params: RidgeParams) -> list[Capture] | str:
    """Return the capture of an image, the best captures of a clip, or the error message of a failure to acquire."""
    if (path := to_path(item)) and path.suffix.lower() in VIDEO_SUFFIXES:
        item = Clip.from_file(path)
    try:
        if isinstance(item, Clip):
            best, *others = select_captures(item, params)[:CLIP_REFERENCE_COUNT]
            return [best, *(capture for capture in others if capture.is_enrollable)]
        frame = load_frame(item, source)
        with label_rejections(source):
            return [Capture.from_frame(frame, source, params)]
    except UserError as error:
        return str(error)


@contextmanager
def label_rejections(source: str) -> Iterator[None]:
    """Prefix `source` to the message of any UnusableImage that the block raises."""
    try:
        yield
    except UnusableImage as error:
        raise UnusableImage(f"{source} is refused: {error}") from error


def _is_collection(value: object) -> bool:
    """Return whether `value` is an iterable of images, and not one image. An array may be a stack of frames."""
    if isinstance(value, np.ndarray):
        return value.ndim == 4 or (value.ndim == 3 and value.shape[2] > 4)
    is_image = isinstance(value, str | bytes | bytearray | memoryview) or hasattr(value, "read")
    return isinstance(value, Iterable) and not is_image


def _list_directory_images(item: ImageInput) -> list[ImageInput]:
    """Return the image files in `item` if it is a directory, or else an empty list."""
    if (directory := to_path(item)) and os.path.isdir(directory):  # noqa: PTH112, since pathlib raises for a long name
        from veinid.datasets.directory.listing import list_images

        return [directory / name for name in list_images(directory)]
    return []
