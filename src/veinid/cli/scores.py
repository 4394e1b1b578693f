"""The command that evaluates any tool's score file."""

import json
from pathlib import Path
from typing import Annotated

import typer

from veinid.cli.options import JsonOption, escape_control_characters

commands = typer.Typer()


@commands.command()
def evaluate(
    scores: Annotated[Path, typer.Argument(help="A CSV, 4-column or 5-column file of bob's, plain or gzipped.")],
    distances: Annotated[bool, typer.Option("--distances", help="A lower score means more similar.")] = False,
    validation: Annotated[
        Path | None, typer.Option(metavar="SCORES", help="Fix thresholds on these scores, and apply them to SCORES.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Compute the EER, the FNMR at fixed FMRs and, if the pairs allow it, rank-k from any tool's scores."""
    from veinid.evaluation.list_metrics import evaluate_score_file
    from veinid.evaluation.statistics import EvaluationParams
    from veinid.report.score_file_tables import build_score_file_tables
    from veinid.report.terminal import print_tables

    metrics = evaluate_score_file(scores, validation, distances, EvaluationParams())
    if as_json:
        print(json.dumps(metrics))
    else:
        print_tables(build_score_file_tables(escape_control_characters(str(scores)), metrics))
