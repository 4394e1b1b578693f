"""A parallel `dvc repro`, which starts each stage as soon as its inputs are built and a worker is free."""

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

import networkx as nx

from veinid.core.errors import UserError
from veinid.experiments.local import LocalWorkers
from veinid.experiments.staleness import open_repo
from veinid.experiments.task import StageOutcome, StageTask

CostFunction = Callable[[str], float]  # how long the stage of that name is expected to take, in any unit


class WorkerPool(Protocol):
    def count(self) -> int: ...
    def start(self, stage: StageTask) -> Future[StageOutcome]: ...
    def close(self) -> None: ...


def run_pipeline(job_count: int, scheduler: str | None, cost: CostFunction, force: bool = False) -> None:
    """Run the stale stages on `job_count` local workers, or on those of the Dask scheduler at that address."""
    stages = find_stale_stages(force)
    if not stages:
        print("Data and pipelines are up to date.")
        return
    with closing(_connect_to_cluster(scheduler) if scheduler else LocalWorkers(job_count)) as workers:
        run_stages(stages, workers, cost, force)


def _connect_to_cluster(scheduler: str) -> WorkerPool:
    if not find_spec("distributed"):
        raise UserError('--scheduler needs Dask: pip install "veinid[dask]"')
    from veinid.experiments.cluster import ClusterWorkers

    return ClusterWorkers(scheduler)


def find_stale_stages(force: bool) -> nx.DiGraph:
    """Return the graph of the changed stages and all that follow them. An edge leads to the dependent stage."""
    with open_repo() as repo:
        graph = nx.relabel_nodes(repo.index.graph.reverse(), lambda stage: stage.addressing)
        with repo.lock:
            changed = [stage.addressing for stage in repo.index.stages if force or stage.changed()]
    return graph.subgraph(set(changed).union(*(nx.descendants(graph, name) for name in changed)))


def run_stages(stages: nx.DiGraph, workers: WorkerPool, cost: CostFunction, force: bool) -> None:
    """Run the graph. A stage that fails stays in `unfinished`, and so blocks only the stages that depend on it."""
    unfinished, finished_count = stages.copy(), 0
    failed: list[str] = []
    running: dict[Future[StageOutcome], str] = {}
    while True:
        started = {*running.values(), *failed}
        ready = [name for name in sort_by_critical_path(unfinished, cost) if name not in started]
        for name in ready[: max(0, workers.count() - len(running))]:
            running[workers.start(StageTask(name, str(Path.cwd()), force))] = name
        if not running:
            break
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            name, outcome, finished_count = running.pop(future), future.result(), finished_count + 1
            status = f": {outcome.seconds:.0f} s" if outcome.succeeded else " failed"
            print(f"[{finished_count}/{len(stages)}] {name}{status}", flush=True)
            if outcome.succeeded:
                unfinished.remove_node(name)
            else:
                failed.append(name)
    if failed:
        skipped_count = len(unfinished) - len(failed)
        raise UserError(f"{', '.join(failed)} failed. Stages that depend on that, and were not run: {skipped_count}")


def sort_by_critical_path(stages: nx.DiGraph, cost: CostFunction) -> list[str]:
    """Return the stages that are ready, the one that begins the costliest path first."""
    path_costs: dict[str, float] = {}
    for name in reversed(list(nx.topological_sort(stages))):
        path_costs[name] = cost(name) + max((path_costs[successor] for successor in stages.successors(name)), default=0)
    ready = [name for name, predecessor_count in stages.in_degree if not predecessor_count]
    return sorted(ready, key=lambda name: (-path_costs[name], name))
