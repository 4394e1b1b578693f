"""The directory of a study's images on this machine.

Its path is a DVC remote in .dvc/config.local, which git ignores and DVC passes on to queued experiments. dvc.yaml
depends on the remote by name, so DVC notices a changed image, and no shared file holds the path.
"""

import os
from pathlib import Path

import pandas as pd

from veinid.core.errors import UserError
from veinid.core.paths import IMAGES_DIRECTORY, RAW_DIRECTORY
from veinid.detection.image_io import is_image_file

IMAGES_REMOTE = "local-images"
IMAGES_SYMLINK = Path(".local-images")  # not within .dvc/, where DVC sees no file


def resolve_frames_directory(source: str) -> Path:
    """Return the directory that the paths of the samples table are relative to."""
    return read_images_directory() if source == "folder" else RAW_DIRECTORY


def read_images_directory(study_directory: Path = Path()) -> Path:
    """Return the directory that DVC hashes as the dependency, also in the copy that a queued experiment runs in."""
    from dvc.config import Config

    return Path(Config(str(study_directory / ".dvc"))["remote"][IMAGES_REMOTE]["url"]).resolve()


def set_default_images_directory(study_directory: Path) -> None:
    """Name images/ in the local config, unless that names a directory already.

    An experiment's copy of the study lacks the ignored images. DVC resolves a relative path against that copy if it
    is in the committed config, and against the workspace if it is in the local one.
    """
    from dvc.config import Config

    config = Config(str(study_directory / ".dvc"))
    if IMAGES_REMOTE not in config.read("local").get("remote", {}):
        with config.edit("local") as local_config:
            local_config["remote"][IMAGES_REMOTE] = {"url": os.path.relpath(study_directory / IMAGES_DIRECTORY)}


def list_frame_files(source: str, samples: pd.DataFrame) -> list[Path]:
    """Return the image file of each row of the samples table."""
    directory = resolve_frames_directory(source)
    return [directory / path for path in samples.path]


def has_images(directory: Path) -> bool:
    return any(is_image_file(root / name) for root, _, names in directory.walk() for name in names)


def set_images_directory(study_directory: Path, directory: Path) -> None:
    from dvc.config import Config

    if study_directory.resolve().is_relative_to(directory.resolve()):
        raise UserError(
            f"the study is inside {directory}, which veinid only reads: "
            f"keep the images outside it, or in {IMAGES_DIRECTORY}/"
        )
    url = directory.resolve().as_posix()
    if not (url.isascii() and url.isprintable()):  # DVC writes its settings in ASCII
        link = study_directory / IMAGES_SYMLINK
        link.unlink(missing_ok=True)
        link.symlink_to(directory.resolve(), target_is_directory=True)
        url = os.path.relpath(link)
    with Config(str(study_directory / ".dvc")).edit("local") as config:
        config["remote"][IMAGES_REMOTE] = {"url": url}
