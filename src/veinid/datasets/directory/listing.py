"""Recursive listing of the image files in a directory."""

import mimetypes
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from veinid.core.errors import UserError, format_truncated_list
from veinid.detection.image_io import has_image_suffix, is_image_file

MAX_IMAGES = 200_000
METADATA_NAME_PATTERN = re.compile(r"\._.*|\.DS_Store|__MACOSX|@eaDir|Thumbs\.db|desktop\.ini")  # of file managers


def list_images(directory: Path) -> list[str]:
    """Return the POSIX paths of the images relative to `directory`, in natural order.

    Hidden images, and files that may be images but cannot be read, are skipped and reported on stderr.
    """
    if not directory.is_dir():
        raise UserError(f"{directory} is not a directory")
    image_paths: list[str] = []
    other_paths: list[str] = []
    hidden_paths = []
    for path in _walk_files(directory):
        if path.startswith(".") or "/." in path:
            hidden_paths.append(path)
        else:
            (image_paths if is_image_file(directory / path) else other_paths).append(path)
        if len(image_paths) > MAX_IMAGES:
            raise UserError(f"{directory} has more than {MAX_IMAGES} images, which is the limit")
    _report_skipped_files(directory, "they are hidden", [path for path in hidden_paths if has_image_suffix(path)])
    _report_skipped_files(
        directory, "they are not readable images", [path for path in other_paths if not _is_text(path)]
    )
    # os.walk decodes invalid bytes as surrogates.
    if undecodable_paths := [os.fsencode(path) for path in image_paths if re.search("[\ud800-\udfff]", path)]:
        raise UserError(
            f"{directory} has file names that are not UTF-8: {format_truncated_list(undecodable_paths)}. Rename them"
        )
    if not image_paths:
        raise UserError(f"{directory} has no images in a format that veinid reads, such as PNG, TIFF, BMP or JPEG")
    return sorted(image_paths, key=make_natural_sort_key)


def make_natural_sort_key(text: str) -> tuple[list[int | str], str]:
    """Return a sort key that compares runs of digits as integers, so that 2 precedes 10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", text))], text


def _walk_files(directory: Path) -> Iterator[str]:
    """Yield the relative POSIX path of each file, except for a file manager's metadata."""
    for root, subdirectories, file_names in os.walk(directory, onerror=_raise_error, followlinks=True):
        parent = Path(root)
        subdirectories[:] = [name for name in subdirectories if _is_searched(parent / name)]
        relative_parent = parent.relative_to(directory)
        yield from (
            (relative_parent / name).as_posix() for name in file_names if not METADATA_NAME_PATTERN.fullmatch(name)
        )


def _is_searched(subdirectory: Path) -> bool:
    if subdirectory.name.startswith(".") and not os.access(subdirectory, os.R_OK | os.X_OK):  # such as .Trashes
        return False
    return not METADATA_NAME_PATTERN.fullmatch(subdirectory.name) and not _is_cycle(subdirectory)


def _is_text(path: str) -> bool:
    return (mimetypes.guess_file_type(path)[0] or "").startswith("text/")


def _report_skipped_files(directory: Path, reason: str, paths: list[str]) -> None:
    """Print a line for each suffix, so that many files of one kind cannot hide a few of another."""
    paths_by_suffix = defaultdict(list)
    for path in sorted(paths, key=make_natural_sort_key):
        paths_by_suffix[PurePosixPath(path).suffix.lower()].append(path)
    for suffix_paths in paths_by_suffix.values():
        print(f"skipped in {directory}, as {reason}: {format_truncated_list(suffix_paths, 4)}", file=sys.stderr)


def _is_cycle(subdirectory: Path) -> bool:
    """Return whether `subdirectory` is a symlink to one of its ancestors."""
    return subdirectory.parent.resolve().is_relative_to(subdirectory.resolve())


def _raise_error(error: OSError) -> None:
    raise error
