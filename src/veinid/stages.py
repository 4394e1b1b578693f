"""Run a script of stages/ in a study, which holds no copy of it."""

import runpy
import sys

from veinid.config.pin import PROJECT_DIRECTORY, STAGES_DIRECTORY, require_study
from veinid.core.errors import UserError, exit_on_user_error


def run_stage_script(name: str, arguments: list[str]) -> None:
    require_study()
    if not (PROJECT_DIRECTORY / STAGES_DIRECTORY / f"{name}.py").is_file():
        raise UserError(f"there is no stage {name}: dvc.yaml lists the stages")
    sys.path.insert(0, str(PROJECT_DIRECTORY))
    sys.argv[1:] = arguments
    runpy.run_module(f"{STAGES_DIRECTORY}.{name}", run_name="__main__")


if __name__ == "__main__":  # a study pinned to 0.4 or 0.5 starts its stages this way, and must be told to upgrade
    with exit_on_user_error():
        run_stage_script(sys.argv[1], sys.argv[2:])
