"""Rank the last commit and its experiments by their validation metrics. No test metric is read."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from dvc.repo import Repo
from ruamel.yaml import YAML

from veinid.core.errors import UserError, format_truncated_list
from veinid.core.params import flatten_keys
from veinid.core.paths import PARAMS_FILE, VALIDATION_FILE
from veinid.evaluation.summary import average_metrics
from veinid.experiments.repeats import REPEAT_NAME_PATTERN, RunKey
from veinid.experiments.staleness import has_current_metrics, open_repo

BASELINE = "HEAD"


@dataclass(frozen=True)
class Experiment:
    name: str
    params: dict[str, Any]  # by dotted key
    data: dict[str, Any]  # the data set, its digest and the protocol
    metrics: dict[RunKey, dict[str, Any]]

    @property
    def validation_set(self) -> dict[str, Any]:
        """Return everything that determines the validation images."""
        return self.data | {key: value for key, value in self.params.items() if key.startswith(("data.", "split."))}


@dataclass(frozen=True)
class RankedExperiment:
    """A row of the ranking, with the params that vary. A diverged run counts with a rank-1 of 0 and an EER of 1."""

    name: str
    params: dict[str, Any]
    rank1: float
    eer: float
    diverged_count: int


@dataclass(frozen=True)
class Ranking:
    """The experiments with the best first, the runs that their means cover, and the cause of each exclusion."""

    experiments: list[RankedExperiment]
    runs: list[RunKey]
    excluded: dict[str, str]
    data: dict[str, Any]  # the data set, its digest and the protocol


def rank_experiments(method: str | None) -> Ranking:
    """Rank by rank-1 and then by EER, over the runs whose metrics vary. The baseline wins a tie."""
    experiments, excluded = _read_experiments()
    baseline = experiments.pop(BASELINE, None)
    if not experiments:
        causes = "".join(f". {name} is not ranked: {cause}" for name, cause in excluded.items())
        raise UserError(f"the last commit has no finished experiment: start one with `dvc exp run`{causes}")
    candidates = list(experiments.values())
    if differences := _list_varying_keys(experiment.validation_set for experiment in candidates):
        raise UserError(
            "the experiments have different validation images, since they differ in "
            f"{format_truncated_list(differences)}: remove some with `dvc exp remove`"
        )
    shared_runs = [run for run in candidates[0].metrics if all(run in other.metrics for other in candidates)]
    if not (runs := [run for run in shared_runs if method in (None, run[0])]):
        methods = format_truncated_list(dict(shared_runs)) or "nothing"
        raise UserError(f"the experiments share no {method or 'method'}. They share: {methods}")
    if baseline and baseline.validation_set == candidates[0].validation_set and baseline.metrics.keys() & runs:
        candidates.insert(0, baseline)
        runs = [run for run in runs if run in baseline.metrics]
    elif baseline:
        excluded[BASELINE] = "it has other validation images or other methods than the experiments"

    runs = _list_varying_keys({run: other.metrics[run] for run in runs} for other in candidates) or runs
    varying_keys = _list_varying_keys(experiment.params for experiment in candidates)
    ranked = [_summarize_experiment(experiment, varying_keys, runs) for experiment in candidates]
    ranked.sort(key=lambda row: (-row.rank1, row.eer, row.name != BASELINE, row.name))
    return Ranking(ranked, runs, excluded, candidates[0].data)


def _summarize_experiment(experiment: Experiment, keys: list[str], runs: list[RunKey]) -> RankedExperiment:
    rows = [experiment.metrics[run] for run in runs]
    return RankedExperiment(
        experiment.name,
        {key: experiment.params.get(key) for key in keys},
        *average_metrics(rows),
        diverged_count=sum("diverged" in row for row in rows),
    )


def _read_experiments() -> tuple[dict[str, Experiment], dict[str, str]]:
    """Return those whose metrics are their own, by name, and the cause for each of the others."""
    experiments, excluded = {}, {}
    with open_repo() as repo:
        names = [name for name, _ in next(iter(repo.experiments.ls().values()), [])]
        for name in [BASELINE, *(name for name in names if not re.fullmatch(REPEAT_NAME_PATTERN, name))]:
            with repo.switch(name):
                if repo.fs.exists(f"/{VALIDATION_FILE.as_posix()}") and has_current_metrics(repo):
                    experiments[name] = _read_experiment(repo, name)
                else:
                    excluded[name] = "it did not run every stage up to `evaluate` with its own params"
    return experiments, excluded


def _read_experiment(repo: Repo, name: str) -> Experiment:
    params, metrics = (repo.fs.read_text(f"/{file.as_posix()}", "utf-8") for file in (PARAMS_FILE, VALIDATION_FILE))
    methods = json.loads(metrics)
    data = methods.pop("data")
    runs = {(method, variant): row for method, rows in methods.items() for variant, row in rows.items()}
    sections = YAML(typ="safe", pure=True).load(params)
    sections.pop("report", None)  # it affects no metric
    return Experiment(name, flatten_keys(sections), data, runs)


def _list_varying_keys[K](mappings: Iterable[dict[K, Any]]) -> list[K]:
    first, *others = mappings
    keys = dict.fromkeys(key for mapping in (first, *others) for key in mapping)
    return [key for key in keys if any(other.get(key) != first.get(key) for other in others)]
