"""A study's dvc.yaml: the checkout's pipeline, with the version pin for the code, and the user's own additions."""

import re
from pathlib import Path
from typing import Any

from veinid.config.params_file import write_yaml
from veinid.config.pin import PIN_FILE, PROJECT_DIRECTORY, SOURCE_DIRECTORY, STAGES_DIRECTORY
from veinid.core.errors import UserError
from veinid.core.params import read_yaml
from veinid.core.paths import PIPELINE_FILE

CHECKOUT_COMMAND, STUDY_COMMAND = f"python -m {STAGES_DIRECTORY}.", "veinid stage "
BUILT_IN_COMMAND = re.compile(r"(python -m stages\.|python -m veinid\.stages |veinid stage )\w+")  # of any release
EARLIER_PLOTS = ("runs/curves", "reports/curves")


def write_pipeline_file(study_directory: Path) -> list[str]:
    """Write dvc.yaml, keeping the stages and other entries that the user added to it. Return those stages' names."""
    pipeline = read_yaml(PROJECT_DIRECTORY / PIPELINE_FILE, "rt")
    for stage in pipeline["stages"].values():
        stage["cmd"] = stage["cmd"].replace(CHECKOUT_COMMAND, STUDY_COMMAND)
        dependencies = stage["deps"]
        for path in [
            path for path in dependencies if path.startswith((f"{STAGES_DIRECTORY}/", SOURCE_DIRECTORY.as_posix()))
        ]:
            dependencies.remove(path)
        dependencies.insert(0, PIN_FILE.as_posix())
    path = study_directory / PIPELINE_FILE
    user_stages = _copy_user_entries(read_yaml(path, "rt"), pipeline) if path.exists() else []
    write_yaml(path, pipeline, indent_sequences=True)
    return user_stages


def _copy_user_entries(old_pipeline: Any, pipeline: Any) -> list[str]:
    user_stages = {
        name: stage
        for name, stage in (old_pipeline.pop("stages", None) or {}).items()
        if not (name in pipeline["stages"] and BUILT_IN_COMMAND.search(str(stage.get("cmd"))))
    }
    if conflicts := [name for name in user_stages if name in pipeline["stages"]]:
        raise UserError(f"{PIPELINE_FILE}: veinid has a stage named {conflicts[0]} too. Rename yours, and commit")
    pipeline["stages"].update(user_stages)
    built_in_plots = [*EARLIER_PLOTS, *map(_get_plot_id, pipeline["plots"])]
    pipeline["plots"] += [plot for plot in old_pipeline.pop("plots", []) if _get_plot_id(plot) not in built_in_plots]
    pipeline.update(old_pipeline)  # such as vars, metrics and artifacts
    return list(user_stages)


def _get_plot_id(plot: str | dict[str, Any]) -> str:
    return plot if isinstance(plot, str) else next(iter(plot))
