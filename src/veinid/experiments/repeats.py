"""Repeated runs with several seeds or folds. Each is a DVC experiment, which reuses what is in the cache."""

import io
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any, Literal

from veinid.config.pin import compute_code_digest
from veinid.config.settings import Settings, read_settings
from veinid.config.tracking import list_digest_files
from veinid.core.errors import UserError
from veinid.core.files import compute_digest, read_json, write_json
from veinid.core.git import get_fallback_identity, run_git
from veinid.core.paths import IMAGES_DIRECTORY, PLUGINS_DIRECTORY, REPEATS_FILE, SUMMARY_FILE
from veinid.evaluation.repeats import compare_repeats
from veinid.evaluation.scores import ScoreTable
from veinid.experiments.task import add_interpreter_to_path

REPEAT_NAME_PATTERN = r"(seed|fold)-\d+"
RunKey = tuple[str, str]  # method and variant


def run_repeats(kind: Literal["seed", "fold"], count: int) -> dict[str, Any]:
    """Run the experiments, write and return the content of metrics/repeats.json, and update the report."""
    settings = read_settings()
    if run_git(Path(), "rev-parse", "--verify", "--quiet", "HEAD", check=False) is None:
        raise UserError("DVC's experiments need a first commit")
    _run_dvc("repro", "evaluate")
    names = [f"{kind}-{index}" for index in range(count)]
    _remove_experiments(names)
    for index, name in enumerate(names):
        if kind == "seed":
            overrides = {"train.seed": settings.train.seed + index, "pooling.seed": settings.pooling.seed + index}
        else:
            overrides = {"split.folds": count, "split.fold": index}
        print(f"{name}, {index + 1} of {count}", flush=True)
        _run_experiment(name, overrides)

    tables, diverged_counts = _read_score_tables(names, settings)
    repeats = _describe_inputs(settings, read_json(SUMMARY_FILE)["data"]["digest"]) | {
        "kind": kind,
        "count": count,
        "rows": compare_repeats(tables) if tables else [],
        "diverged": [{"method": key[0], "variant": key[1], "count": diverged_counts[key]} for key in diverged_counts],
    }
    write_json(REPEATS_FILE, repeats)
    _run_dvc("repro")
    return repeats


def read_current_repeats(settings: Settings, data_digest: str) -> dict[str, Any] | None:
    """Return metrics/repeats.json, or None if it is empty or was measured with other params, code or images."""
    repeats = read_json(REPEATS_FILE)
    return repeats if repeats and repeats == repeats | _describe_inputs(settings, data_digest) else None


def _describe_inputs(settings: Settings, data_digest: str) -> dict[str, str]:
    digest_files = [file.compute_content() for file in list_digest_files(settings)]
    params = {key: section for key, section in settings.to_dict().items() if key != "report"}  # it affects no metric
    inputs = json.dumps([params, compute_code_digest(), digest_files], sort_keys=True, default=str)
    return {"results": compute_digest(inputs), "digest": data_digest}


def _remove_experiments(names: list[str]) -> None:
    from dvc.repo import Repo  # which the report, a reader of the repeats, does without

    with Repo() as repo:
        if existing_names := [name for name, _ in next(iter(repo.experiments.ls().values()), []) if name in names]:
            repo.experiments.remove(existing_names)


def _run_experiment(name: str, overrides: dict[str, int]) -> None:
    # An experiment's copy of the study has only the files that git tracks.
    directories = [str(PLUGINS_DIRECTORY), str(IMAGES_DIRECTORY)]
    untracked_files = str(run_git(Path(), "ls-files", "--others", "--exclude-standard", "--", *directories))
    options = [f"--copy-paths={file}" for file in untracked_files.splitlines()]
    options += [f"--set-param=++{key}={value}" for key, value in overrides.items()]
    _run_dvc("exp", "run", "--temp", "--name", name, *options, "evaluate")


def _read_score_tables(names: list[str], settings: Settings) -> tuple[dict[RunKey, list[ScoreTable]], Counter[RunKey]]:
    """Return each experiment's test scores by hand for the runs that never diverged, and how often the others did."""
    from dvc.api import DVCFileSystem

    tables: dict[RunKey, list[ScoreTable]] = {}
    diverged_counts: Counter[RunKey] = Counter()
    for name in names:
        files = DVCFileSystem(".", rev=name)
        for method, run_directory in settings.list_runs():
            run = json.loads(files.read_bytes(f"{run_directory.as_posix()}/run.json"))
            key = method, run["preprocessing"]["variant"]
            if "diverged" in run:
                diverged_counts[key] += 1
            else:
                content = io.BytesIO(files.read_bytes(f"{run_directory.as_posix()}/test.npz"))
                tables.setdefault(key, []).append(ScoreTable.load(content).reduce_by_hand())
    return {key: tables[key] for key in tables if key not in diverged_counts}, diverged_counts


def _run_dvc(*arguments: str) -> None:
    """Run a DVC command. Its experiments are commits, so they get an identity where git has none."""
    environment = add_interpreter_to_path(dict(os.environ)) | get_fallback_identity(Path())
    if subprocess.call([sys.executable, "-m", "dvc", *arguments], env=environment, stdout=sys.stderr):
        raise UserError(f"`dvc {' '.join(arguments)}` failed, as shown above")
