"""The steps of a training that resumes after an interruption."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from pretraining.params import TrainingParams
from veinid.networks.checkpoint import Checkpoint

CHECKPOINT_DIRECTORY = Path("checkpoints")


def iter_steps(
    name: str, step_count: int, params: TrainingParams, first_batch: Iterable[Tensor], stateful_objects: dict[str, Any]
) -> Iterator[tuple[int, int]]:
    """Restore `stateful_objects` from a checkpoint, and yield the index and the random seed of each remaining step.

    Each step has its own seed, so a checkpoint needs no generator state. `first_batch` stands for the data generator
    with its code and its assets: a checkpoint is resumed only if that, `params` and the initial model are unchanged.
    """
    initial_state = stateful_objects["model"].state_dict().values()
    checkpoint = Checkpoint(CHECKPOINT_DIRECTORY, params.model_dump_json(), [*first_batch, *initial_state])
    first_step = 0
    if state := checkpoint.load():
        for key, stateful in stateful_objects.items():
            stateful.load_state_dict(state[key])
        first_step = state["step"]
        print(f"{name}: resuming after step {first_step}")
    for step in range(first_step, step_count):
        yield step, int(np.random.SeedSequence([params.seed, step]).generate_state(1)[0])
        state = {key: stateful.state_dict() for key, stateful in stateful_objects.items()}
        checkpoint.save_if_due({**state, "step": step + 1})
    checkpoint.remove()
