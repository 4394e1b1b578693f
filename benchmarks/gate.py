"""Whether `veinid gate` fails on planted faults, and passes unchanged code under other rounding, on `quick`.

python -m benchmarks.gate DIRECTORY [SCENARIO ...]. Each scenario becomes a study in DIRECTORY, and one that exists is
not run again. The stages run in one process, without DVC, so that a fault can be patched in.
"""

import os
import shutil
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, chdir, nullcontext, redirect_stdout
from dataclasses import dataclass, field
from importlib import import_module
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.common import print_header, print_row
from veinid.config.settings import read_settings
from veinid.core.files import read_json
from veinid.core.paths import GATE_METRICS_FILE
from veinid.evaluation.regression import GateParams, iter_regressions
from veinid.preprocessing.variants import STEPS
from veinid.study.scaffold import create_study

BASELINE = "baseline"
ALL_STAGES = ("check", "download", "locate", "split", "bias", "variants", "train", "activations", "pool", "match")


def shuffle_labels() -> AbstractContextManager:
    """Rotate the labels of a tenth of the training images, so that each of them gets a wrong one."""
    from veinid.networks.training import Trainer

    def create_trainer(recipe: Any, images: Any, labels: Any) -> Trainer:
        indices = np.random.default_rng(0).choice(len(labels), round(len(labels) / 10), replace=False)
        labels[indices] = labels[np.roll(indices, 1)]
        return Trainer(recipe, images, labels)

    return patch("veinid.networks.training.Trainer", create_trainer)


@dataclass(frozen=True)
class Scenario:
    """`stages` are those that the fault or the environment can affect. The others' outputs are the baseline's."""

    stages: tuple[str, ...] = ALL_STAGES
    plant_fault: Callable[[], AbstractContextManager] = nullcontext
    environment: dict[str, str] = field(default_factory=dict)


SCENARIOS = {
    BASELINE: Scenario(),
    "clahe-skipped": Scenario(("variants", "train"), lambda: patch.dict(STEPS, clahe=lambda image, *_: image)),
    "mask-dropped": Scenario(
        ("pool",), lambda: patch("veinid.pooling.psp_lmp.compute_keypoint_mask", lambda pool5, _: np.ones_like(pool5))
    ),
    "alignment-off": Scenario(("match",), lambda: patch("veinid.matching.ridge.elastic.PYRAMID_LEVELS", ())),
    "labels-shuffled": Scenario(("train",), shuffle_labels),
    "two-threads": Scenario(environment={"OMP_NUM_THREADS": "2", "OPENCV_FOR_THREADS_NUM": "2"}),
    # oneDNN and MKL keep AVX2: without it, one training of ResNet-50 takes minutes.
    "without-avx2": Scenario(
        environment={
            "ATEN_CPU_CAPABILITY": "default",
            "OPENBLAS_CORETYPE": "Sandybridge",
            "OPENCV_CPU_DISABLE": "AVX2,FMA3",
            "NPY_DISABLE_CPU_FEATURES": "X86_V3",
        }
    ),
}


def run_stages(study_directory: Path, scenario_name: str) -> None:
    scenario = SCENARIOS[scenario_name]
    with chdir(study_directory), scenario.plant_fault(), redirect_stdout(sys.stderr):
        grid = read_settings().grid
        matrices = {
            "train": (grid.networks, grid.variants),
            "ensemble": (grid.variants,),
            "activations": (grid.pooling_inputs,),
            "pool": (grid.poolings, grid.pooling_inputs),
            "match": (grid.matchers,),
        }
        for stage in (*scenario.stages, "ensemble", "combine", "evaluate"):
            for arguments in product(*matrices.get(stage, ())):
                import_module(f"stages.{stage}").main(*arguments)


def build_study(directory: Path, scenario_name: str) -> None:
    """Run the scenario in a new process, since libraries read the environment when they are imported."""
    partial_directory = directory / f"{scenario_name}.partial"
    shutil.rmtree(partial_directory, ignore_errors=True)
    if SCENARIOS[scenario_name].stages == ALL_STAGES:
        create_study(partial_directory, {"extends": "quick"})
    else:
        shutil.copytree(directory / BASELINE, partial_directory)
    one_thread = {"OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1", "JOBLIB_MULTIPROCESSING": "0"}
    with patch.dict(os.environ, one_thread | SCENARIOS[scenario_name].environment):
        process = get_context("spawn").Process(target=run_stages, args=(partial_directory, scenario_name))
        process.start()
    process.join()
    if process.exitcode:
        sys.exit(f"{scenario_name} failed")
    partial_directory.rename(directory / scenario_name)


def main(directory: Path, scenario_names: list[str]) -> None:
    for name in (BASELINE, *scenario_names):
        if not (directory / name).exists():
            build_study(directory, name)
    print_header("Scenario", "Gate", "Findings")
    baseline_metrics = read_json(directory / BASELINE / GATE_METRICS_FILE)
    for name in (name for name in scenario_names if name != BASELINE):
        metrics = read_json(directory / name / GATE_METRICS_FILE)
        regressions = list(iter_regressions(baseline_metrics, metrics, GateParams(), settings_changed=False))
        print_row(name, "fails" if regressions else "passes", "; ".join(regressions))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:] or list(SCENARIOS))
