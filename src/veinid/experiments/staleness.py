"""The detection of results that `dvc repro` would replace. Those are never served or ranked as current.

This follows `dvc status` with two exceptions. A dependency that is absent, as in a clone without the images, is not
a change. Neither is a directory under runs/ that a stage did not read.
"""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import networkx as nx
from dvc.exceptions import DvcException
from dvc.repo import Repo

from veinid.config.images import IMAGES_REMOTE, has_images, read_images_directory
from veinid.config.pin import is_in_study
from veinid.config.settings import read_settings
from veinid.config.tracking import list_digest_files
from veinid.core.errors import UserError, format_truncated_list
from veinid.core.files import compute_digest
from veinid.core.paths import COMBINED_DIRECTORY, PIPELINE_FILE, RAW_DIRECTORY, RUNS_DIRECTORY, SUMMARY_FILE
from veinid.evaluation.inputs import INPUTS_FILE

ReadBytes = Callable[[str], bytes]  # from a path relative to the study. Raises OSError if there is no such file


@contextmanager
def open_repo(study_directory: Path = Path()) -> Iterator[Repo]:
    try:
        with Repo(str(study_directory)) as repo:
            yield repo
    except DvcException as error:
        raise UserError(str(error)) from error


def require_current(output: Path, study_directory: Path, advice: str = "") -> None:
    """Raise UserError if a stage at or before `output` has changed.

    The digest files of the study in the working directory are computed anew, so `check` itself does not count. Those
    of another study would need its plugins, so there a change to `check` outdates everything.
    """
    is_working_directory = study_directory.resolve() == Path.cwd().resolve()
    digest_files = list_digest_files(read_settings()) if is_working_directory else []
    expected_md5 = {
        file.path.as_posix(): hashlib.md5(file.compute_content().encode()).hexdigest() for file in digest_files
    }

    def has_changed(stage: Any) -> bool:
        if is_working_directory and stage.addressing == "check":
            return False
        return (
            _has_changed_params(stage)
            or any(_has_changed_file(dependency, expected_md5, study_directory) for dependency in stage.deps)
            or _has_changed_runs(stage, lambda path: (study_directory / path).read_bytes())
        )

    with open_repo(study_directory) as repo:
        stages = _list_required_stages(repo, output.resolve().relative_to(study_directory.resolve()))
        changed_stages = sorted(stage.addressing for stage in stages if has_changed(stage))
    if not stages:
        raise UserError(f"{output} is not in the grid any more: an earlier run left it behind{advice}")
    if changed_stages:
        names = format_truncated_list(changed_stages, 3)
        raise UserError(f"{output} is out of date, since {names} must run: use `dvc repro`{advice}")


def require_current_run(run_directory: Path) -> None:
    """Apply `require_current` to a run directory, unless it has been copied out of its study."""
    resolved = run_directory.resolve()
    for study in resolved.parents[1:3]:
        is_study = (study / PIPELINE_FILE).exists() and (study / RAW_DIRECTORY).exists()
        is_inside = resolved.is_relative_to(study / RUNS_DIRECTORY) or resolved.is_relative_to(
            study / COMBINED_DIRECTORY
        )
        if is_inside and (is_study or (study == Path.cwd().resolve() and is_in_study())):
            require_current(run_directory, study, ". --outdated uses it as it is")


def has_current_metrics(repo: Repo) -> bool:
    """Return whether the metrics of the revision that `repo` is switched to were computed with its params and runs."""
    stages = _list_required_stages(repo, SUMMARY_FILE)
    hashes_by_path: dict[str, set[str]] = {}
    for file in (file for stage in stages for file in (*stage.deps, *stage.outs)):
        if file.hash_name != "params" and not Path(file.def_path).is_relative_to(RUNS_DIRECTORY):
            hashes_by_path.setdefault(file.def_path, set()).add(file.hash_info.value)
    # After a partial run, dvc.lock has a new hash of a file for some stages and the old one for the others.
    return all(len(hashes) == 1 for hashes in hashes_by_path.values()) and not any(
        _has_changed_params(stage) or _has_changed_runs(stage, lambda path: repo.dvcfs.read_bytes(f"/{path}"))
        for stage in stages
    )


def _list_required_stages(repo: Repo, output: Path) -> list[Any]:
    """Return the stage that writes `output` and all before it, or nothing if no stage writes it."""
    graph = repo.index.graph  # from each stage to those that it needs
    for stage in graph:
        if any(Path(out.def_path) in (output, output.parent) for out in stage.outs):
            return [stage, *nx.descendants(graph, stage)]
    return []


def _has_changed_params(stage: Any) -> bool:
    """A stage that has never run counts as changed."""
    return any(not dep.hash_info or (dep.hash_name == "params" and dep.status()) for dep in stage.deps)


def _has_changed_file(dependency: Any, expected_md5: dict[str, str], study_directory: Path) -> bool:
    path = dependency.def_path
    if path in expected_md5:
        return dependency.hash_info.value != expected_md5[path]
    if dependency.hash_name == "params" or Path(path).is_relative_to(RUNS_DIRECTORY):
        return False
    if path == f"remote://{IMAGES_REMOTE}" and not has_images(read_images_directory(study_directory)):
        return False
    return dependency.exists and dependency.changed_checksum()


def _has_changed_runs(stage: Any, read_bytes: ReadBytes) -> bool:
    """Return whether a run directory that the stage read differs from its record of it."""
    if not any(Path(dependency.def_path).is_relative_to(RUNS_DIRECTORY) for dependency in stage.deps):
        return False
    recorded_digests: dict[str, str] = {}
    for path in (out.def_path for out in stage.outs):
        with suppress(OSError):
            recorded_digests |= json.loads(read_bytes(path if path.endswith(INPUTS_FILE) else f"{path}/{INPUTS_FILE}"))
    for path, digest in recorded_digests.items():
        with suppress(OSError):
            if compute_digest(read_bytes(path)) != digest:
                return True
    return False
