"""The workers of a Dask cluster, which must all see the study's directory."""

import os
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor

from distributed import Client, KilledWorker, get_worker

from veinid.core.errors import UserError
from veinid.experiments.task import StageOutcome, StageTask, run_stage

MAX_WORKERS = 1024


class ClusterWorkers:
    def __init__(self, scheduler: str) -> None:
        try:
            self._client = Client(scheduler, timeout=10)
        except (OSError, ValueError) as error:
            raise UserError(f"there is no Dask scheduler at {scheduler}: {error}") from error
        self._threads = ThreadPoolExecutor(MAX_WORKERS)
        print(f"workers on {scheduler}: {len(self._client.nthreads())}", flush=True)

    def count(self) -> int:
        """Return the number of worker threads, but at least 1, so that a stage waits for the first worker to join."""
        try:
            return max(1, sum(self._client.nthreads().values()))
        except OSError as error:
            raise UserError(f"the Dask scheduler was lost: {error}") from error

    def start(self, stage: StageTask) -> Future[StageOutcome]:
        return self._threads.submit(self._run, stage)

    def close(self) -> None:
        self._client.close()
        self._threads.shutdown()

    def _run(self, stage: StageTask) -> StageOutcome:
        try:
            return self._client.submit(_run_on_worker, stage, pure=False).result()
        except (KilledWorker, CancelledError) as error:
            raise UserError(f"{stage.name} was lost with its workers or their scheduler: {error}") from error


def _run_on_worker(stage: StageTask) -> StageOutcome:
    worker, environment = get_worker(), dict(os.environ)
    environment.pop("MALLOC_TRIM_THRESHOLD_", None)  # Dask sets it for itself, and it slows training
    for name in ("MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):  # Dask sets them to 1, which overrides OMP_NUM_THREADS
        if environment.get(name) == "1":
            del environment[name]
    task = worker.state.tasks[worker.get_current_task()]

    def is_cancelled() -> bool:
        """Return whether the task's client has gone. Dask marks such a task, but cannot interrupt it."""
        return task.state == "cancelled" or worker.status.name in ("closing", "closed")

    def log(line: str) -> None:
        worker.log_event("print", {"args": (line,), "flush": True})  # which Dask's clients print

    return run_stage(stage, environment, is_cancelled, log)
