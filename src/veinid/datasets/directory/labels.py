"""Construction of the samples table from a directory of images."""

import unicodedata
from pathlib import Path

import pandas as pd

from veinid.core.errors import UserError, format_truncated_list
from veinid.core.progress import map_parallel
from veinid.datasets.directory.hierarchy import label_by_hierarchy
from veinid.datasets.directory.listing import list_images, make_natural_sort_key
from veinid.datasets.directory.manifest import label_by_manifest
from veinid.datasets.directory.patterns import label_by_pattern
from veinid.datasets.directory.people import infer_people
from veinid.datasets.directory.sessions import assign_session_numbers
from veinid.datasets.params import DirectoryParams
from veinid.datasets.samples import ATTRIBUTE_PREFIX
from veinid.detection.image_io import compute_pixel_digest, read_frame

SIDE_CODES = {"l": "L", "left": "L", "r": "R", "right": "R"}


def label_directory(directory: Path, pattern: str | None = None, manifest: Path | None = None) -> pd.DataFrame:
    """Return the samples table without its `digest` column. No image is opened.

    `sample` is the path relative to `directory`, and `path` is absolute.
    """
    table = _read_labels(directory, pattern, manifest)
    table = table.sort_values("sample", key=lambda paths: paths.map(make_natural_sort_key)).reset_index(drop=True)
    labels = table.drop(columns="sample").map(lambda text: unicodedata.normalize("NFC", text))
    hands = _make_unique_hand_labels(labels, manifest or directory)
    if "person" in labels:
        people = labels[["person"]].assign(person_known=True)
    elif "side" in labels:  # the `hand` label then identifies the person
        people = infer_people(labels.hand).assign(person_known=True)
    else:
        people = infer_people(hands)
    sessions = (
        assign_session_numbers(labels.session, table["sample"]) if "session" in labels else pd.Series(1, table.index)
    )
    samples = table[["sample"]].assign(
        path=[str(directory.resolve() / relative_path) for relative_path in table["sample"]],
        person=people.person,
        hand=hands,
        session=sessions,
        person_known=people.person_known,
    )
    if "capture" in labels:  # capture numbers may restart in each session
        samples["capture"] = sessions.astype(str) + "/" + labels.capture
    if "side" in labels:
        samples[f"{ATTRIBUTE_PREFIX}side"] = labels.side.str.lower().replace(SIDE_CODES)
    return samples.join(labels.filter(regex=f"^role$|^{ATTRIBUTE_PREFIX}"))


def read_study_samples(directory: Path, params: DirectoryParams) -> pd.DataFrame:
    """Return the samples table of a study. Its paths are relative to `directory`, so that the study is relocatable."""
    pattern = params.pattern if params.layout == "pattern" else None
    manifest = Path(params.manifest) if params.layout == "manifest" else None
    samples = label_directory(directory, pattern, manifest)
    reject_symlinked_directories(samples, directory)
    return add_pixel_digests(samples).assign(path=samples["sample"])


def reject_symlinked_directories(samples: pd.DataFrame, directory: Path) -> None:
    """Raise if a sample is under a symlinked directory. DVC does not follow those, so results could become stale."""
    parents = {parent for relative_path in samples["sample"] for parent in Path(relative_path).parents[:-1]}
    if symlinks := sorted(parent for parent in parents if (directory / parent).is_symlink()):
        raise UserError(
            f"{directory} has symlinks to directories, in which DVC would miss changes: "
            f"{format_truncated_list(symlinks)}. Link the files instead, as `cp -rs` does"
        )


def add_pixel_digests(samples: pd.DataFrame) -> pd.DataFrame:
    """Return `samples` with a `digest` column, or raise a single error that lists every unreadable image."""

    def try_compute_digest(path: str) -> str | UserError:
        try:
            return compute_pixel_digest(read_frame(Path(path)))
        except UserError as error:
            return error

    results = list(map_parallel(try_compute_digest, samples.path, description="read"))
    if errors := [str(result) for result in results if isinstance(result, UserError)]:
        raise UserError("\n  ".join([f"{len(errors)} of {len(samples)} images cannot be read:", *errors]))
    return samples.assign(digest=results)


def _read_labels(directory: Path, pattern: str | None, manifest: Path | None) -> pd.DataFrame:
    if pattern and manifest:
        raise UserError(f"give either a pattern ({pattern}) or a manifest ({manifest}), not both")
    image_paths = list_images(directory)
    if manifest:
        return label_by_manifest(image_paths, manifest, directory)
    if pattern:
        return label_by_pattern(image_paths, pattern)
    return label_by_hierarchy(image_paths)


def _make_unique_hand_labels(labels: pd.DataFrame, source: Path) -> pd.Series:
    """Return labels that are unique to a hand, unlike `left` or a number that restarts with each person."""
    hands = labels.get("hand", labels.get("person"))
    if "person" not in labels:
        if hands.str.lower().isin(SIDE_CODES).all():
            raise UserError(f"{source} names sides but no people: the left hands of two people are two hands")
    elif not hands.equals(labels.person):
        sides = hands.str.lower().map(SIDE_CODES)
        if sides.notna().any() or labels.person.groupby(hands).nunique().max() > 1:
            hands = labels.person + "/" + sides.fillna(hands)
    if "side" in labels:
        sides = labels.side.str.lower().replace(SIDE_CODES)
        if "hand" not in labels or sides.groupby(hands).nunique().max() > 1:
            return hands + "/" + sides
    return hands
