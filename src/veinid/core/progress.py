"""Progress bars, and a parallel map."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, Literal

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

WorkerBackend = Literal["threads", "processes"]


def create_progress_bar() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        refresh_per_second=2,
    )


def iter_with_progress[T](items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    with create_progress_bar() as bar:
        yield from bar.track(items, total=total, description=description)


def map_parallel[T](
    function: Callable[..., T],
    *columns: Collection[Any],
    description: str,
    prefer: WorkerBackend = "threads",
    workers: int = -1,
) -> Iterator[T]:
    """Apply `function` to each row of `columns` on all cores, and yield the results in order.

    Threads suit code that spends its time in OpenCV or NumPy.
    """
    from joblib import Parallel, delayed

    calls = (delayed(function)(*row) for row in zip(*columns, strict=True))
    results = Parallel(workers, prefer=prefer, return_as="generator")(calls)
    return iter_with_progress(results, description, len(columns[0]))
