"""The veinid command. Each subcommand imports what it needs when it runs, so that `--help` answers at once."""

import sys
from typing import Annotated

import typer

from veinid import __version__
from veinid.cli import experiments, gallery, images, scores, study
from veinid.cli.exit_codes import run_in_child_process, run_with_error_handling

app = typer.Typer(
    help="Recognise people by the veins on the back of the hand.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (study.commands, experiments.commands, scores.commands, images.commands, gallery.commands):
    app.add_typer(commands)


def _print_version(requested: bool) -> None:
    if requested:
        print(f"veinid {__version__}")
        raise typer.Exit


@app.callback()
def _add_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    returns_decision = sys.argv[1:2] in (["identify"], ["verify"])
    (run_in_child_process if returns_decision else run_with_error_handling)(_run)


def _run() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # for names outside the locale
    app()
