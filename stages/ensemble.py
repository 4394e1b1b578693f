"""Score every ensemble of one variant's networks, and keep the best on validation data."""

from stages import run_main
from veinid.config.sections import read_section, read_value
from veinid.core.paths import RUNS_DIRECTORY
from veinid.evaluation.ensembles import run_ensembles
from veinid.evaluation.inputs import record_inputs
from veinid.evaluation.statistics import EvaluationParams


def main(variant: str) -> None:
    members = {name: RUNS_DIRECTORY / "networks" / f"{name}-{variant}" for name in read_value("grid.networks")}
    run_directory = RUNS_DIRECTORY / "ensembles" / variant
    run_ensembles(members, read_section(EvaluationParams, "evaluation").logit_scale, run_directory)
    record_inputs(run_directory, members.values())


if __name__ == "__main__":
    run_main(main)
