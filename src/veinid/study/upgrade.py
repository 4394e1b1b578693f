"""Bring the study in the working directory to the installed veinid, in one commit or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dvc.config import Config

from veinid.config.images import IMAGES_REMOTE, set_default_images_directory, set_images_directory
from veinid.config.params_file import rewrite_params, write_yaml
from veinid.config.pin import (
    PIN_FILE,
    PROJECT_DIRECTORY,
    SOURCE_DIRECTORY,
    STAGES_DIRECTORY,
    get_installed_release,
    is_checkout,
    read_pin,
    write_pin,
)
from veinid.config.plugins import load_plugins
from veinid.config.settings import Settings
from veinid.core.errors import UserError, format_truncated_list
from veinid.core.files import copy_file
from veinid.core.git import commit_directory, export_head, run_git
from veinid.core.params import merge_dicts, parse_section, read_yaml
from veinid.core.paths import IMAGES_DIRECTORY, PARAMS_FILE, PIPELINE_FILE, PRESETS_DIRECTORY
from veinid.study.scaffold import MANIFEST_FILE, copy_manifest, write_pipeline

WORKSPACE, BACKUP_DIRECTORY = Path(), Path("before-upgrade")
# The epochs and rates in a study of 0.2 or 0.3 were chosen for this, and not for today's defaults.
TRAINING_OF_0_3 = {"train": {"loss": "softmax", "augment": {"veins": 0.0, "blur": 0.0}}}


def upgrade_study() -> list[str]:
    """Return a summary. The commit is built in a temporary directory, and the workspace then fast-forwards to it."""
    release, has_library = get_installed_release(), _has_library_copy()
    if not (has_library or PIN_FILE.exists()):
        raise UserError("this is veinid's checkout: use git" if is_checkout() else "there is no study here")
    if changes := run_git(WORKSPACE, "status", "--porcelain", "--untracked-files=normal"):
        names = [line[3:] for line in changes.splitlines()]
        raise UserError(f"commit your changes first, so that the upgrade can be undone: {format_truncated_list(names)}")
    pinned = None if has_library else read_pin()
    if pinned and _parse_version(pinned.version) > _parse_version(release.version):
        raise UserError(f"this study needs {pinned}, which is newer than {release}. It came from {pinned.source}")

    with TemporaryDirectory() as temporary_directory:
        tree = Path(temporary_directory, "study")
        export_head(WORKSPACE, tree)
        summary = [*_replace_pipeline(tree, has_library), *_migrate_params(tree)]
        if not pinned or pinned.code != release.code:
            write_pin(tree)
        commit = commit_directory(WORKSPACE, tree, f"Upgrade to veinid {release.version}")
    if not commit:
        return [f"The study is already on {release}."]
    run_git(WORKSPACE, "merge", "--ff-only", "--quiet", commit)
    set_default_images_directory(WORKSPACE)
    for directory in (SOURCE_DIRECTORY, STAGES_DIRECTORY) if has_library else ():
        _remove_bytecode(directory)
    return [
        f"The study is now on {release}. `git show` has the changes, and `git revert HEAD` undoes them.",
        *summary,
        "`dvc status` lists the stages that will run again. A new pin reruns them all.",
    ]


def _has_library_copy() -> bool:
    """Return whether this is a study of 0.2 or 0.3, which holds a copy of its library and no pin."""
    return is_checkout() and not (SOURCE_DIRECTORY / "config").is_dir()


def _replace_pipeline(tree: Path, has_library: bool) -> Iterator[str]:
    library_paths = [SOURCE_DIRECTORY, STAGES_DIRECTORY, Path("data/README.md")] if has_library else []
    library_paths += [
        PRESETS_DIRECTORY / file.name for file in (PROJECT_DIRECTORY / PRESETS_DIRECTORY).glob("*.yaml") if has_library
    ]
    edited_files = _list_changed_files([PIPELINE_FILE, *library_paths], "MD")
    added_files = _list_changed_files(library_paths, "A") if has_library else []
    user_stages = write_pipeline(tree)
    for name in str(run_git(WORKSPACE, "ls-files", "--", *map(str, library_paths))).splitlines() if has_library else []:
        if name not in added_files or Path(name).is_relative_to(SOURCE_DIRECTORY):  # the script of a user's stage stays
            (tree / name).unlink()
    edited_files += [name for name in added_files if not (tree / name).exists()]
    for name in filter(lambda name: Path(name).exists(), edited_files):
        copy_file(Path(name), tree / BACKUP_DIRECTORY / name)
    if edited_files:
        names = ", ".join(edited_files)
        yield f"You had edited these files of veinid, whose copies are now in {BACKUP_DIRECTORY}/: {names}"
    if user_stages:
        yield f"Your own stages are still in {PIPELINE_FILE}: {', '.join(user_stages)}"


def _list_changed_files(paths: list[Path], change_types: str) -> list[str]:
    """Return the files that changed since veinid wrote them: in the first commit with this pin, or else the root."""
    if PIN_FILE.exists():
        pin_blob = run_git(WORKSPACE, "rev-parse", f"HEAD:./{PIN_FILE}")
        commits = run_git(WORKSPACE, "log", "--format=%H", f"--find-object={pin_blob}", "--", str(PIN_FILE))
    else:
        commits = run_git(WORKSPACE, "rev-list", "--max-parents=0", "HEAD")
    options = ["--name-only", "--no-renames", f"--diff-filter={change_types}"]
    return str(
        run_git(WORKSPACE, "diff", *options, str(commits).split()[-1], "HEAD", "--", *map(str, paths))
    ).splitlines()


def _migrate_params(tree: Path) -> Iterator[str]:
    values = read_yaml(PARAMS_FILE)
    # The key tells the age of the file, also where an interrupted upgrade to 0.4 or 0.5 left a pin beside it.
    has_image_path = "path" in (values.get("data") or {}).get("folder", {})
    if has_image_path:
        yield from _move_image_paths(tree, values)
    load_plugins()
    defaults = parse_section(Settings, {}, "the defaults").to_dict()
    complete_values = merge_dicts(TRAINING_OF_0_3, values) if has_image_path else values
    try:
        complete_values = parse_section(Settings, complete_values, PARAMS_FILE).to_dict()
    except UserError as error:
        complete_values = merge_dicts(defaults, complete_values)
        yield f"Correct this before the next run: {error}"
    rewrite_params(tree / PARAMS_FILE, complete_values)
    if new_keys := list(_iter_new_keys(values, complete_values)):
        yield f"New keys: {format_truncated_list(new_keys, 40)}"


def _move_image_paths(tree: Path, values: dict[str, Any]) -> Iterator[str]:
    """Before 0.4, params.yaml and the study's presets held the path of the images."""
    with Config(str(tree / ".dvc")).edit("repo") as config:
        config["remote"][IMAGES_REMOTE] = {"url": os.path.relpath(tree / IMAGES_DIRECTORY)}
    layout = values["data"]["folder"]
    images, manifest = Path(layout.pop("path")), Path(layout.get("manifest", MANIFEST_FILE))
    if values["data"].get("source") == "folder":
        set_images_directory(WORKSPACE, images)
        yield f"The path of the images, {images}, is now kept on this machine alone. `veinid images` changes it."
        if layout.get("layout") == "manifest" and manifest != MANIFEST_FILE:
            copy_manifest(manifest, images, tree)
            yield f"The labels are now read from {MANIFEST_FILE}, a copy of {manifest}."
    layout["manifest"] = MANIFEST_FILE.as_posix()
    for file in (tree / PRESETS_DIRECTORY).glob("*.yaml"):
        preset = read_yaml(file, "rt")
        paths = preset.get("data", {}).get("folder", {})
        if [paths.pop(key) for key in ("path", "manifest") if key in paths]:
            write_yaml(file, preset)


def _iter_new_keys(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in new.items():
        if key not in old:
            yield prefix + key
        elif isinstance(value, dict) and isinstance(old[key], dict):
            yield from _iter_new_keys(old[key], value, f"{prefix}{key}.")


def _remove_bytecode(directory: Path) -> None:
    """Delete each __pycache__, and the directories that held nothing else."""
    for bytecode in list(directory.rglob("__pycache__")):
        shutil.rmtree(bytecode)
        with suppress(OSError):
            os.removedirs(bytecode.parent)


def _parse_version(version: str) -> list[int]:
    return [int(part) for part in version.split(".") if part.isdigit()]
