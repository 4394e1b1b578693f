"""`upgrade` brings a study to the installed veinid. The bundles are studies that 0.2.1, 0.4.0 and 0.5.0 made."""

import compileall
import json
import re
import signal
import subprocess
import sys

import pytest
from helpers import REPOSITORY_ROOT, commit_study, parse_executed_stages, run_command, save_hands, set_params

from veinid import __version__
from veinid.core.params import merge_dicts, read_yaml
from veinid.evaluation.scores import ScoreTable
from veinid.study.scaffold import create_study

NO_NETWORKS = {
    "grid": {"networks": [], "variants": [], "poolings": [], "pooling_inputs": []},
    "evaluation": {"resamples": 100},
}
KILLED_UPGRADE = """
import signal, veinid.study.upgrade as module
step = module.{step}
module.{step} = lambda *arguments: [step(*arguments), signal.raise_signal(signal.SIGKILL)]
module.upgrade_study()
"""


def edit_file(file, old, new):
    text = file.read_text("utf-8")
    assert old in text
    file.write_text(text.replace(old, new), "utf-8")


@pytest.mark.slow
def test_upgrade_of_0_2_loses_nothing(tmp_path):
    images, study = save_hands(tmp_path / "hands", name="{person}/session{session}/{number}.png"), tmp_path / "study"
    run_command(tmp_path, ["git", "clone", REPOSITORY_ROOT / "tests/stored/study-0.2.bundle", study])
    for file in ("params.yaml", "presets/study.yaml"):
        edit_file(study / file, "/data/hands", str(images))
    edit_file(study / "params.yaml", "lr: 0.001  #", "lr: 3e-4  # as my supervisor says; ")
    edit_file(study / "src/veinid/imaging/clahe.py", "import numpy", "# my edit\nimport numpy")
    compileall.compile_dir(study / "src", quiet=1)
    (study / "notes.txt").write_text("mine")
    assert "veinid upgrade" in run_command(study, "veinid preset own", expect_failure=True)
    assert "commit your changes first" in run_command(study, "veinid upgrade", expect_failure=True)
    commit_study(study)
    before, comments = read_yaml(study / "params.yaml"), re.findall("#.*", (study / "params.yaml").read_text("utf-8"))

    output = run_command(study, "veinid upgrade")
    assert "before-upgrade/: src/veinid/imaging/clahe.py\n" in output and "hand.finder" in output
    assert "# my edit" in (study / "before-upgrade/src/veinid/imaging/clahe.py").read_text("utf-8")
    del before["data"]["folder"]["path"]
    after, text = read_yaml(study / "params.yaml"), (study / "params.yaml").read_text("utf-8")
    assert merge_dicts(after, before) == after and all(comment in text for comment in comments) and "3e-4" in text
    assert (after["train"]["loss"], after["hand"]["finder"]) == ("softmax", "learned")
    assert (
        not (study / "src").exists() and (study / "notes.txt").exists() and not run_command(study, "git status --short")
    )
    assert not run_command(study, ["git", "grep", str(images)], expect_failure=True)

    run_command(study, "veinid preset study")
    set_params(study, NO_NETWORKS)
    run_command(study, "dvc repro")
    assert re.search(r"ridge +raw +100", run_command(study, "veinid results"))
    assert "errors" not in json.loads(run_command(study, "dvc plots show --json")), "a grid without networks has plots"


@pytest.fixture
def study(tmp_path):
    create_study(tmp_path, {"extends": "quick", "data": {"synthetic": {"people": 2, "images": 2}}} | NO_NETWORKS)
    return tmp_path


def test_pin_of_another_veinid_stops_stages_and_commands_until_the_upgrade(study):
    assert run_command(study, "veinid --version") == f"veinid {__version__}\n"
    assert "download" in parse_executed_stages(run_command(study, "dvc repro download"))
    edit_file(study / "veinid.toml", 'code = "', 'code = "other')
    edit_file(study / "params.yaml", "  loss:", "  # loss:")
    commit_study(study)
    edit_file(study / "dvc.yaml", "plots:", "# my edit\nplots:")
    commit_study(study)
    for command in ("dvc repro", "veinid preset quick", "veinid run"):
        assert re.search("needs veinid .*came from .*veinid upgrade", run_command(study, command, expect_failure=True))
    output = run_command(study, "veinid upgrade")
    assert "before-upgrade/: dvc.yaml" in output and "New keys: train.loss\n" in output
    assert "download" not in parse_executed_stages(run_command(study, "dvc repro download")), (
        "the pin is the first one again"
    )
    commit_study(study)
    assert "already on" in run_command(study, "veinid upgrade")


@pytest.mark.parametrize("version", ["0.4", "0.6"])
def test_upgrade_keeps_the_values(tmp_path, version):
    run_command(tmp_path, ["git", "clone", REPOSITORY_ROOT / f"tests/stored/study-{version}.bundle", "."])
    before = read_yaml(tmp_path / "params.yaml")
    assert "Correct this" not in run_command(tmp_path, "veinid upgrade")
    after = read_yaml(tmp_path / "params.yaml")
    assert merge_dicts(after, before) == after
    assert parse_executed_stages(run_command(tmp_path, "dvc repro check")) == ["check"]


@pytest.mark.slow
def test_upgrade_of_0_5_keeps_user_stages_and_plugin_runs_also_after_a_revert(tmp_path):
    run_command(tmp_path, ["git", "clone", REPOSITORY_ROOT / "tests/stored/study-0.5.bundle", "."])
    stage = "  count:\n    cmd: wc -l data/split.csv > n.txt  # mine\n    deps: [data/split.csv]\n    outs: [n.txt]\n"
    edit_file(tmp_path / "dvc.yaml", "\nplots:\n", f"{stage}\nplots:\n  - count.csv\n")
    commit_study(tmp_path)
    assert "veinid upgrade" in run_command(tmp_path, "dvc repro", expect_failure=True)
    for command in ("veinid upgrade", "git revert --no-edit HEAD", "veinid upgrade"):
        output = run_command(tmp_path, command)
    assert "Your own stages are still in dvc.yaml: count" in output and "before-upgrade/: dvc.yaml" in output
    assert "# mine" in (tmp_path / "dvc.yaml").read_text("utf-8")
    assert read_yaml(tmp_path / "dvc.yaml")["plots"][4:] == ["count.csv"]

    run = REPOSITORY_ROOT / "tests/stored/format-3-plugin"
    predict = ["veinid", "predict", run, run / "synthetic-probe.png", "--json"]
    expected = ScoreTable.load(run / "test.npz").scores[0]
    assert list(json.loads(run_command(tmp_path, predict))["scores"].values()) == pytest.approx(expected, abs=0.01)
    run_command(tmp_path, "dvc repro count evaluate")
    assert (tmp_path / "n.txt").read_text().startswith("9 ")
    assert ScoreTable.load(tmp_path / "runs/networks/tiny-bandpass/test.npz").scores[0] == pytest.approx(
        expected, abs=0.05
    )
    edit_file(tmp_path / "methods/_layers.py", "6", "3 + 3")
    assert "another version of methods/tiny.py" in run_command(tmp_path, predict, expect_failure=True)


@pytest.mark.parametrize("step", ["write_pipeline", "rewrite_params", "write_pin", "commit_directory"])
def test_upgrade_that_is_killed_leaves_the_study_unchanged(tmp_path, step):
    run_command(tmp_path, ["git", "clone", REPOSITORY_ROOT / "tests/stored/study-0.2.bundle", "."])
    head = run_command(tmp_path, "git rev-parse HEAD")
    script = KILLED_UPGRADE.format(step=step)
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGKILL
    assert run_command(tmp_path, "git status --short") == "" and run_command(tmp_path, "git rev-parse HEAD") == head


def test_upgrade_completes_one_that_an_earlier_release_left_half_done(tmp_path):
    run_command(tmp_path, ["git", "clone", REPOSITORY_ROOT / "tests/stored/study-0.2.bundle", "."])
    run_command(tmp_path, "git rm -r --quiet src stages")
    (tmp_path / "veinid.toml").write_text('version = "0.5.0"\ncode = "a"\nsource = "b"\nfiles = "c"\n')
    commit_study(tmp_path)
    run_command(tmp_path, "veinid upgrade")
    assert read_yaml(tmp_path / "params.yaml")["train"]["loss"] == "softmax"
    assert run_command(tmp_path, "veinid images") == "/data/hands\n"


def test_upgrade_refuses_a_newer_study(study):
    edit_file(study / "veinid.toml", __version__, "99.0")
    commit_study(study)
    assert "newer than" in run_command(study, "veinid upgrade", expect_failure=True)
