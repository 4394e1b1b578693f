"""The commands that operate on a gallery file."""

from __future__ import annotations

import json
import warnings
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from veinid.cli.exit_codes import ERROR_EXIT_CODE, MATCH_EXIT_CODE, NON_MATCH_EXIT_CODE
from veinid.cli.options import JsonOption, ManifestOption, PatternOption, escape_control_characters
from veinid.core.errors import UserError
from veinid.matching.ridge.rates import DEFAULT_FMR, DEFAULT_FPIR

if TYPE_CHECKING:
    from veinid.gallery import Clip, Enrollment, Gallery, Identification, Verification

commands, maintenance_commands = typer.Typer(), typer.Typer(no_args_is_help=True)
commands.add_typer(maintenance_commands, name="gallery", help="Import, list or remove hands, or calibrate a gallery.")
GalleryArgument = Annotated[Path, typer.Argument(help="The gallery file.")]
HandArgument = Annotated[str, typer.Argument(help="The hand's name. A person's two hands need two names.")]
FmrOption = Annotated[float, typer.Option("--fmr", help="The target false match rate (FMR), as a fraction.")]
CameraOption = Annotated[int | None, typer.Option(help="Read one presentation from the camera with this index.")]
TimeoutOption = Annotated[
    float | None, typer.Option(help="Seconds to wait for a good frame from the camera: 15 by default.")
]
FpirOption = Annotated[
    float,
    typer.Option(
        help="The target false-positive identification rate (FPIR): the fraction of non-mated probes that may match."
    ),
]


def _open_gallery(path: Path) -> Gallery:
    from veinid.gallery import Gallery

    return Gallery(path)


def _resolve_inputs(
    paths: list[Path] | None, camera: int | None, timeout: float | None
) -> list[tuple[str, Path | Clip]]:
    """Return the files or the camera's clip, each after the label that the output shows."""
    from veinid.gallery.clips import CAMERA_TIMEOUT_SECONDS, Clip

    if bool(paths) == (camera is not None):
        raise UserError("give either image or video files, or --camera")
    if camera is None:
        if timeout is not None:
            raise UserError("--timeout needs --camera")
        return [(str(path), path) for path in paths or []]
    timeout = CAMERA_TIMEOUT_SECONDS if timeout is None else timeout
    clip = Clip.from_camera(camera, timeout, on_feedback=partial(typer.echo, err=True))
    return [(clip.source, clip)]


def _print_quality_warning(label: str, result: Enrollment | Identification | Verification) -> None:
    if result.quality_reason:
        warning = f"warning: {label} has a quality of {result.quality:g}. It is {result.quality_reason}"
        typer.echo(escape_control_characters(warning), err=True)


@commands.command()
def enroll(
    gallery: GalleryArgument,
    hand: HandArgument,
    images: Annotated[
        list[Path] | None, typer.Argument(help="Raw images of the hand, a directory of them, or a video file.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Skip the checks for low quality, inconsistent images and duplicates.")
    ] = False,
    as_json: JsonOption = False,
    camera: CameraOption = None,
    timeout: TimeoutOption = None,
) -> None:
    """Enroll reference images of one hand, creating the gallery if necessary."""
    presentations = [presentation for _, presentation in _resolve_inputs(images, camera, timeout)]
    result = _open_gallery(gallery).enroll_with_quality(hand, presentations, force)
    print(json.dumps(asdict(result)) if as_json else f"{result.hand} is enrolled. Images: {result.images}")
    if not as_json:
        _print_quality_warning("an image", result)


@commands.command()
def identify(
    gallery: GalleryArgument,
    images: Annotated[list[Path] | None, typer.Argument(help="Raw probe images or video files.")] = None,
    as_json: JsonOption = False,
    fmr: FmrOption = DEFAULT_FMR,
    false_alarms: FpirOption = DEFAULT_FPIR,
    camera: CameraOption = None,
    timeout: TimeoutOption = None,
) -> None:
    """Search the gallery for each image or video (1:N), and print the matching hand or "no match".

    The exit code is 0 if all probes match, 1 for any non-match and 2 for any error.
    """
    from veinid.gallery import UnusableImage
    from veinid.gallery.inputs import NO_MATCH_TEXT

    opened_gallery, exit_code = _open_gallery(gallery), MATCH_EXIT_CODE
    for label, presentation in _resolve_inputs(images, camera, timeout):
        try:
            result = opened_gallery.identify(presentation, fmr, false_alarms)
            exit_code = max(exit_code, MATCH_EXIT_CODE if result else NON_MATCH_EXIT_CODE)
            json_line = json.dumps({"image": label, **asdict(result)})
            text_line = f"{escape_control_characters(label)}\t{result.match or NO_MATCH_TEXT}\t{result.score:.2f}"
            print(json_line if as_json else text_line)
            if not (result or as_json):
                _print_quality_warning(label, result)
        except UnusableImage as error:
            exit_code = ERROR_EXIT_CODE
            json_line = json.dumps({"image": label, "match": None, "error": str(error)})
            typer.echo(json_line if as_json else escape_control_characters(f"error: {error}"), err=not as_json)
    raise typer.Exit(exit_code)


@commands.command()
def verify(
    gallery: GalleryArgument,
    hand: HandArgument,
    image: Annotated[Path | None, typer.Argument(help="The raw probe image or video file.")] = None,
    as_json: JsonOption = False,
    fmr: FmrOption = DEFAULT_FMR,
    picture: Annotated[
        Path | None, typer.Option(help="Write an overlay of the two aligned vein patterns to this PNG file.")
    ] = None,
    camera: CameraOption = None,
    timeout: TimeoutOption = None,
) -> None:
    """Compare an image or a video with one enrolled hand (1:1).

    The exit code is 0 for a match, 1 for a non-match and 2 for an error.
    """
    ((label, presentation),) = _resolve_inputs([image] if image else None, camera, timeout)
    result = _open_gallery(gallery).verify(hand, presentation, fmr, picture)
    summary = f"{'match' if result else 'no match'}: score {result.score:.2f}, threshold {result.threshold:.2f}"
    print(json.dumps({"image": label, "hand": hand, **asdict(result)}) if as_json else summary)
    if not (result or as_json):
        _print_quality_warning(label, result)
    raise typer.Exit(MATCH_EXIT_CODE if result else NON_MATCH_EXIT_CODE)


@maintenance_commands.command("import")
def import_hands(
    gallery: GalleryArgument,
    folder: Annotated[Path, typer.Argument(help="A dataset directory, in any layout that `veinid init` reads.")],
    pattern: PatternOption = None,
    manifest: ManifestOption = None,
) -> None:
    """Enroll a whole dataset, and list each failure to enroll. The exit code is 2 if there is any."""
    from veinid.datasets.directory.labels import label_directory

    labeled_images = label_directory(folder, pattern, manifest)[["hand", "path"]].itertuples(index=False)
    result = _open_gallery(gallery).enroll_all(labeled_images)
    for message in result.refused:
        typer.echo(escape_control_characters(f"error: {message}"), err=True)
    print(f"hands: {len(result.added)}, images: {sum(result.added.values())}, refused: {len(result.refused)}")
    raise typer.Exit(ERROR_EXIT_CODE if result.refused else 0)


@maintenance_commands.command("list")
def list_hands(gallery: GalleryArgument, as_json: JsonOption = False) -> None:
    """Print each enrolled hand with its number of reference images."""
    for hand, image_count in _open_gallery(gallery).hands().items():
        print(json.dumps({"hand": hand, "images": image_count}) if as_json else f"{hand}\t{image_count}")


@maintenance_commands.command()
def remove(gallery: GalleryArgument, hand: HandArgument) -> None:
    """Remove a hand, and overwrite its bytes in the file."""
    with warnings.catch_warnings(record=True) as caught_warnings:
        _open_gallery(gallery).remove(hand)
    for warning in caught_warnings:
        typer.echo(f"warning: {warning.message}", err=True)
    print(f"{hand} is removed")


@maintenance_commands.command()
def calibrate(
    gallery: GalleryArgument,
    folder: Annotated[
        Path | None, typer.Argument(help="A directory with one subdirectory per hand. Default: the enrolled images.")
    ] = None,
    pattern: PatternOption = None,
    reset: Annotated[bool, typer.Option("--reset", help="Restore the built-in thresholds.")] = False,
) -> None:
    """Fit a gallery's thresholds to the non-mated scores of your sensor and population."""
    from veinid.datasets.directory.labels import label_directory
    from veinid.matching.ridge.calibration import MIN_HANDS_TO_LOWER_THRESHOLD

    if reset and folder:
        raise UserError(f"--reset takes no directory; got {folder}")
    labeled_images = label_directory(folder, pattern)[["hand", "path"]].itertuples(index=False) if folder else None
    opened_gallery = _open_gallery(gallery)
    calibration = opened_gallery.reset_calibration() if reset else opened_gallery.calibrate(labeled_images)
    threshold = calibration.compute_threshold(DEFAULT_FMR)
    if threshold > calibration.score:
        origin = (
            f"built in. The fit to {calibration.hands} hands gives {calibration.score:.2f}, but lowering the threshold"
            f" requires {MIN_HANDS_TO_LOWER_THRESHOLD} hands"
        )
    elif calibration.pairs:
        origin = f"fitted to {calibration.pairs} non-mated pairs of {calibration.hands} hands"
    else:
        origin = "built in"
    print(f"threshold at a false match rate of {DEFAULT_FMR:g}: {threshold:.2f}, {origin}")
