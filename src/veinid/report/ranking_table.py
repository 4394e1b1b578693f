"""The table that `veinid best` prints."""

from typing import Any

from veinid.core.errors import format_truncated_list
from veinid.experiments.sweep import Ranking
from veinid.report.table import Table, format_percent


def build_ranking_table(ranking: Ranking) -> Table:
    keys = list(ranking.experiments[0].params)
    rows = []
    for experiment in ranking.experiments:
        metrics = [format_percent(experiment.rank1), format_percent(experiment.eer, 3), str(experiment.diverged_count)]
        rows.append([experiment.name, *map(format_param, experiment.params.values()), *metrics])
    runs = format_truncated_list([f"`{method}` on `{variant}`" for method, variant in ranking.runs])
    note = f"Means over {runs}. A tie in rank-1 goes to the lower EER."
    header = ["Experiment", *keys, "Rank-1 %", "EER %", "Diverged"]
    column_notes = {"Diverged": "A run that diverged counts as an error on every probe."}
    table = Table("Validation metrics", header, rows, note, 1 + len(keys), "sweep", column_notes)
    has_diverged_runs = any(experiment.diverged_count for experiment in ranking.experiments)
    return table if has_diverged_runs else table.drop_columns("Diverged")


def format_param(value: Any) -> str:
    """Return a varied key's value as text. It is None in an experiment whose params.yaml omits the key."""
    return "default" if value is None else str(value)
