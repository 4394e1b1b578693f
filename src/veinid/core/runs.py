"""A run directory's `run.json`, which records what made its scores and how to apply that again."""

import platform
import sys
from pathlib import Path
from typing import Any

from veinid.core.errors import UserError
from veinid.core.files import read_json, write_json

RUN_FORMAT_VERSION = 5
RECORDED_LIBRARIES = ("veinid", "torch", "torchvision", "timm", "numpy", "scipy", "pandas", "cv2", "sklearn", "mahotas")


def write_run(run_directory: Path, kind: str, **fields: object) -> None:
    run = {"format": RUN_FORMAT_VERSION, "kind": kind, **fields, "versions": get_loaded_versions()}
    write_json(run_directory / "run.json", run)


def write_diverged_run(run_directory: Path, kind: str, cause: str, **fields: object) -> None:
    """Describe a run that has no scores, because its training or that of a member diverged."""
    write_run(run_directory, kind, diverged=cause, **fields)
    print(f"{run_directory.as_posix()} is marked as diverged: {cause}")


def get_loaded_versions() -> dict[str, str]:
    """Return the versions of Python and of the libraries that this process has imported."""
    versions = {name: str(sys.modules[name].__version__) for name in RECORDED_LIBRARIES if name in sys.modules}
    return {"python": platform.python_version()} | versions


def record_plugins(run_directory: Path, digests: dict[str, str]) -> None:
    """Add the digests of the plugins that made a run, so that no other code of those names applies it."""
    if digests:
        write_json(run_directory / "run.json", read_json(run_directory / "run.json") | {"methods": digests})


def require_scores(run: dict[str, Any], run_directory: Path) -> None:
    if "diverged" in run:
        raise UserError(f"{run_directory} has no weights or scores, since it diverged: {run['diverged']}")


def read_run(run_directory: Path) -> dict[str, Any]:
    """Return a run.json of any known format, with the keys that an earlier format lacks filled in."""
    path = run_directory / "run.json"
    if not path.is_file():
        raise UserError(f"{run_directory} is not a run directory: it has no run.json")
    try:
        run = read_json(path)
        if run["format"] > RUN_FORMAT_VERSION:
            raise UserError(
                f"{path} has format {run['format']}, and this veinid reads up to {RUN_FORMAT_VERSION}: upgrade it"
            )
        if run["format"] < 5 and "hand" in (run.get("preprocessing") or {}):
            run["preprocessing"]["hand"]["detector_version"] = 1
            if run["format"] == 1:  # it predates the learned detector
                run["preprocessing"]["hand"]["finder"] = "threshold"
        if run["format"] < 3 and run["kind"] == "network":
            _migrate_training_config(run["recipe"])
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged: {error}") from error
    return run


def _migrate_training_config(config: dict[str, Any]) -> None:
    """Add the keys that formats 1 and 2 lack."""
    config["train"]["loss"] = "softmax"
    # A frozen network got batch norm too. `freeze` means nothing else to a trained one.
    config["network"] |= {"model": config["name"], "freeze": False}
