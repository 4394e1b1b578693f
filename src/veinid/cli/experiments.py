"""Commands that show, choose, repeat and export results."""

from pathlib import Path
from typing import Annotated

import typer

from veinid.cli.options import OutdatedOption, RunArgument, require_usable_run
from veinid.core.errors import UserError
from veinid.core.paths import DETAILS_FILE, REPEATS_FILE, REPORT_FILE, SPLIT_FILE, SUMMARY_FILE

commands = typer.Typer()
SCORE_SUFFIXES = (".csv", ".txt", "")


@commands.command()
def results() -> None:
    """Print the main result tables and the report's path."""
    from veinid.config.settings import read_settings
    from veinid.core.files import read_json
    from veinid.datasets.samples import read_samples
    from veinid.experiments.repeats import read_current_repeats
    from veinid.experiments.staleness import require_current
    from veinid.report.dataset_description import describe_dataset, describe_session_overlap
    from veinid.report.leaderboard import build_repeats_table
    from veinid.report.result_tables import build_summary_tables
    from veinid.report.terminal import print_tables

    if not DETAILS_FILE.exists():
        raise UserError(f"there is no {DETAILS_FILE} here yet: run `dvc repro`")
    require_current(SUMMARY_FILE, Path())
    details = read_json(DETAILS_FILE)
    print(describe_dataset(details["data"]))
    if split_warning := describe_session_overlap(read_samples(SPLIT_FILE), details["data"]["protocol"]):
        print(split_warning)
    repeats = read_current_repeats(read_settings(), details["data"]["digest"])
    print_tables(table for table in (*build_summary_tables(details), build_repeats_table(repeats)) if table.rows)
    print(f"\nReport: {REPORT_FILE.resolve()}")


@commands.command()
def best(method: Annotated[str | None, typer.Option(help="Rank by this method alone.")] = None) -> None:
    """Rank the last commit and its experiments by their validation metrics, and write a table and a chart of them."""
    from veinid.config.pin import require_study
    from veinid.config.report import ReportParams
    from veinid.config.sections import read_section
    from veinid.experiments.sweep import BASELINE, rank_experiments
    from veinid.report.ranking_table import build_ranking_table
    from veinid.report.sweep_files import write_sweep
    from veinid.report.terminal import print_tables

    require_study()
    ranking = rank_experiments(method)
    winner = ranking.experiments[0]
    print_tables([build_ranking_table(ranking)])
    for name, cause in ranking.excluded.items():
        print(f"{name} is not ranked: {cause}.")
    output_directory = REPORT_FILE.with_name("sweep")
    write_sweep(ranking, read_section(ReportParams, "report"), output_directory)
    print(f"The table and its chart are in {output_directory}.")
    if winner.name == BASELINE:
        print(f"\nThe best is the committed baseline, {BASELINE}: no experiment beats it.")
    else:
        print(f"\nThe best is {winner.name}. To take it: dvc exp apply {winner.name}")


@commands.command()
def gate(revision: Annotated[str, typer.Argument(help="The commit to compare with.")] = "HEAD") -> None:
    """Exit with 1 if the results are worse than a commit's, or differ although no setting changed."""
    from veinid.config.pin import require_study
    from veinid.experiments.gate import ACCEPTANCE_TRAILER, find_regressions

    require_study()
    regressions, description = find_regressions(revision)
    print(description, *(f"- {regression}" for regression in regressions), sep="\n")
    if regressions:
        print(f"\nIf that is intended, commit the new metrics with `{ACCEPTANCE_TRAILER}: REASON` in the message.")
        raise typer.Exit(1)
    print("No regression.")


@commands.command()
def repeat(
    seeds: Annotated[int | None, typer.Option(min=2, max=100, help="Train with this many seeds, on one split.")] = None,
    folds: Annotated[int | None, typer.Option(min=2, max=100, help="Split in this many folds.")] = None,
) -> None:
    """Run the study several times as DVC experiments, and report means, deviations and a paired test."""
    from veinid.config.pin import require_study
    from veinid.experiments.repeats import run_repeats
    from veinid.report.leaderboard import build_repeats_table
    from veinid.report.terminal import print_tables

    if bool(seeds) == bool(folds):
        raise UserError("give either --seeds or --folds")
    require_study()
    print_tables([build_repeats_table(run_repeats("seed" if seeds else "fold", seeds or folds or 0))])
    print(f"\nThe metrics are in {REPEATS_FILE}, and in the report: {REPORT_FILE.resolve()}")


@commands.command()
def export(
    run: RunArgument,
    out: Annotated[Path, typer.Argument(help="A .csv file for the scores, or an .onnx file for the network.")],
    validation: Annotated[bool, typer.Option("--validation", help="The validation scores, not the test's.")] = False,
    outdated: OutdatedOption = False,
) -> None:
    """Write a run's scores in the form that `bob bio` reads, or its network as ONNX."""
    if out.suffix.lower() not in (*SCORE_SUFFIXES, ".onnx") or out.is_dir():
        raise UserError(f"{out} must be a file named .csv, for scores, or .onnx, for a network")
    require_usable_run(run, outdated)
    if out.suffix.lower() == ".onnx":
        from veinid.inference.trained_model import TrainedModel
        from veinid.networks.export import export_onnx
        from veinid.networks.run import TrainedNetwork

        if not isinstance((trained := TrainedModel.load(run)).method, TrainedNetwork):
            raise UserError(f"{run} holds no network: only those in runs/networks export to ONNX")
        export_onnx(trained.method, trained.preprocessing.model_dump(exclude_none=True), out)
    else:
        from veinid.evaluation.export import export_scores
        from veinid.evaluation.scores import ScoreTable

        export_scores(ScoreTable.load(run / ("val.npz" if validation else "test.npz")), out)
