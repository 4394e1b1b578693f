"""Arguments that several commands take."""

import re
from pathlib import Path
from typing import Annotated

import typer

RunArgument = Annotated[Path, typer.Argument(help="A run directory, such as runs/networks/resnet50-inhclahe.")]
ImagesArgument = Annotated[list[Path], typer.Argument(help="Raw images, as the sensor saves them.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print lines of JSON.")]
PatternOption = Annotated[
    str | None, typer.Option(help="Labels from the paths, such as '{person}_{side}_{session}_{image}'.")
]
ManifestOption = Annotated[
    Path | None, typer.Option(help="Labels from a CSV file: path, hand, and optionally person and session.")
]
OutdatedOption = Annotated[
    bool, typer.Option("--outdated", help="Use a run directory even if the study has changed since it was made.")
]


def escape_control_characters(text: str) -> str:
    """Return `text` with its control characters as escape sequences, so that a name cannot control the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def require_usable_run(run: Path, outdated: bool) -> None:
    """Raise UserError unless the study is pinned to this veinid, and the run has scores that are current."""
    from veinid.config.pin import require_pinned_release
    from veinid.core.runs import read_run, require_scores
    from veinid.experiments.staleness import require_current_run

    require_pinned_release()
    require_scores(read_run(run), run)
    if not outdated:
        require_current_run(run)
