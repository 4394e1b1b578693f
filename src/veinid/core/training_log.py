"""A training's curves in DVCLive's layout: tab-separated files with a `step` column, which grow by a row an epoch."""

from collections.abc import Collection

from veinid.core.files import write_text
from veinid.core.paths import TRAINING_LOGS_DIRECTORY

COLUMNS_BY_PLOT = {"loss": ("train_loss", "val_loss"), "accuracy": ("val_accuracy",)}


class TrainingLog:
    def __init__(self, run_name: str) -> None:
        self._columns_by_file = {
            TRAINING_LOGS_DIRECTORY / plot / f"{run_name}.tsv": columns for plot, columns in COLUMNS_BY_PLOT.items()
        }
        for path, columns in self._columns_by_file.items():
            write_text(path, "\t".join(["step", *columns]) + "\n")

    def append(self, row: dict[str, float]) -> None:
        """Log one epoch. `row` has `epoch` and every column."""
        for path, columns in self._columns_by_file.items():
            with path.open("a", encoding="utf-8", newline="") as file:
                print(row["epoch"], *(f"{row[column]:.5g}" for column in columns), sep="\t", file=file)


def remove_other_logs(run_names: Collection[str]) -> None:
    """Delete the logs of an earlier grid, which `dvc plots` would show. Their run directories keep the curves."""
    for path in TRAINING_LOGS_DIRECTORY.glob("*/*.tsv"):
        if path.stem not in run_names:
            path.unlink()
