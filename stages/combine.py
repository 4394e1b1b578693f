"""Import other tools' scores, and fit the fusions."""

from pathlib import Path

from stages import run_main
from veinid.config.settings import read_settings
from veinid.core.paths import COMBINED_DIRECTORY, SPLIT_FILE
from veinid.core.runs import write_run
from veinid.datasets.samples import read_samples
from veinid.datasets.trials import build_trials
from veinid.evaluation.fusion import run_fusion
from veinid.evaluation.inputs import record_inputs
from veinid.evaluation.score_files import read_trial_scores


def main() -> None:
    settings, split_trials = read_settings(), build_trials(read_samples(SPLIT_FILE))
    for name, files in settings.scores.items():
        for role, trial, file in (("test", split_trials.test, files.test), ("val", split_trials.val, files.validation)):
            if file:
                read_trial_scores(trial, Path(file), files.distances).save(COMBINED_DIRECTORY / name / f"{role}.npz")
        write_run(COMBINED_DIRECTORY / name, "imported", preprocessing={"variant": "imported"})
    runs = settings.list_fusable_runs()
    for name, members in settings.fusions.items():
        run_fusion(
            {member: runs[member] for member in members}, settings.evaluation.fusion_prior, COMBINED_DIRECTORY / name
        )
    record_inputs(COMBINED_DIRECTORY, [runs[member] for members in settings.fusions.values() for member in members])


if __name__ == "__main__":
    run_main(main)
