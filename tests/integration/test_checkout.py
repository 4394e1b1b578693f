"""The pipeline in veinid's own checkout, where the stages depend on the source."""

import json
import shutil

import pytest
from helpers import REPOSITORY_ROOT, commit_study, run_command, set_params


@pytest.fixture
def checkout(tmp_path):
    excluded = ":!tests :!docs :!dvc.lock :!metrics :!dvclive"  # CI rewrites the last three during the tests
    names = run_command(
        REPOSITORY_ROOT, f"git ls-files --cached --others --exclude-standard -- . {excluded}"
    ).splitlines()
    for name in filter(lambda name: (REPOSITORY_ROOT / name).exists(), names):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY_ROOT / name, tmp_path / name)
    grid = {"networks": [], "variants": [], "poolings": [], "pooling_inputs": []}
    set_params(tmp_path, grid=grid, data={"synthetic": {"people": 1, "images": 2}})
    run_command(tmp_path, "git init")
    commit_study(tmp_path)
    return tmp_path


def append_line(file, line):
    with file.open("a", encoding="utf-8") as stream:
        print(line, file=stream)


def test_queued_experiment_runs_its_own_copy_of_the_source(checkout):
    append_line(checkout / "src/veinid/config/tracking.py", "print(__file__)")
    assert f"{checkout}/.dvc/tmp/exps/" in run_command(checkout, "dvc exp run --temp check")
    assert "not this checkout's" in run_command(checkout, "veinid preset quick", expect_failure=True)


def test_dvc_status_follows_edits_of_the_source(checkout):
    def list_changed_stages():
        return list(json.loads(run_command(checkout, "dvc status --json check download")))

    run_command(checkout, "dvc repro download")
    assert list_changed_stages() == []
    append_line(checkout / "src/veinid/report/page.html", "<!-- a comment -->")
    assert list_changed_stages() == ["check"]
    append_line(checkout / "src/veinid/datasets/synthetic/hands.py", "# a comment")
    assert list_changed_stages() == ["check", "download"]
