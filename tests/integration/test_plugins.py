"""Plugins: the manual's example of each kind, in one study."""

import json
import re
import shutil
import sys

import pytest
import torch
from helpers import REPOSITORY_ROOT, parse_executed_stages, run_command, save_hands, set_params
from ruamel.yaml import YAML

from veinid.config.digests import list_plugin_files
from veinid.evaluation.score_files import read_scores
from veinid.evaluation.scores import ScoreTable
from veinid.study.scaffold import create_study

MANUAL = (REPOSITORY_ROOT / "docs/own-methods.md").read_text("utf-8")
TINY_PARAMS = {
    "data": {"synthetic": {"people": 2, "images": 2, "variation": 0.5}},
    "split": {"protocol": "sessions"},
    "grid": {"networks": ["4conv2fc"]},
    "train": {"epochs": 2, "size": 16},
    "vgg": {"weights": "none"},
    "evaluation": {"resamples": 100},
}
INTERRUPTED_TRAINING = """
import sys
from veinid.networks import checkpoint, training
from veinid.stages import run_stage_script
checkpoint.TRAIN_TO_SAVE_TIME_RATIO, run_epoch = 0, training.Trainer.run_epoch
training.Trainer.run_epoch = lambda self, epoch, *rest: sys.exit(1) if epoch else run_epoch(self, epoch, *rest)
run_stage_script("train", ["tiny", "gamma"])
"""
IMAGE = "data/raw/001L/001L_2_1.png"


def create_plugin_study(directory):
    create_study(directory, {"extends": "quick"} | TINY_PARAMS)
    for code, name in re.findall(r"(?s)```python\n(# (methods/\w+\.py).*?)```", MANUAL):
        (directory / name).write_text(code, "utf-8")
    set_params(directory, YAML(typ="safe").load(re.findall(r"(?s)```yaml\n(.*?)```", MANUAL)[1]))
    return directory


@pytest.fixture(scope="module")
def built_study(tmp_path_factory):
    study = create_plugin_study(tmp_path_factory.mktemp("methods"))
    networks = {"zoo": {"model": "timm/test_resnet", "size_scale": 2.0}}
    set_params(study, grid={"networks": ["tiny", "zoo"]}, networks=networks)
    run_command(study, "dvc repro")
    return study


@pytest.fixture
def study(built_study, tmp_path):
    return shutil.copytree(built_study, tmp_path / "copy")


@pytest.mark.slow
def test_plugins_appear_in_the_metrics_and_the_report(built_study):
    metrics, page = (
        json.loads((built_study / "metrics/summary.json").read_bytes()),
        (built_study / "reports/index.html").read_text("utf-8"),
    )
    assert {name: list(rows) for name, rows in metrics.items() if name != "data"} == {
        **{name: ["gamma"] for name in ("tiny", "zoo", "ensemble", "gem")},
        "correlation": ["bandpass"],
    }
    assert metrics["correlation"]["bandpass"]["rank1"] == 1 and all(
        name in page for name in ("tiny†", "gem†", "correlation")
    )
    assert json.loads((built_study / "runs/networks/tiny-gamma/run.json").read_bytes())["recipe"]["options"] == {
        "width": 8
    }


@pytest.mark.slow
@pytest.mark.parametrize("run", ["networks/tiny-gamma", "poolings/gem-gamma", "matchers/correlation"])
def test_predict_gives_the_pipelines_scores(built_study, run):
    table = ScoreTable.load(built_study / "runs" / run / "test.npz").reduce_by_hand()
    scores = json.loads(run_command(built_study, f"veinid predict runs/{run} {IMAGE} --json"))["scores"]
    assert list(scores.values()) == pytest.approx(table.scores[0], abs=0.02 * float(table.scores.std()))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["correlation", "runs/networks/tiny-gamma"])
def test_compare_takes_a_matcher_or_a_trained_network(built_study, tmp_path, method):
    images = save_hands(tmp_path / "images", (1, 2), [0])
    run_command(built_study, ["veinid", "compare", images, images, "--method", method, "--out", tmp_path / "s.csv"])
    scores = read_scores(tmp_path / "s.csv").scores.reshape(2, 2)
    assert scores.diagonal() == pytest.approx(1, abs=1e-4) and scores[0, 1] < 0.999


@pytest.mark.slow
def test_imported_scores_join_the_leaderboard_and_fuse(study):
    for role, option in (("test", ""), ("val", " --validation")):
        run_command(study, f"veinid export runs/matchers/correlation {role}.csv{option}")
    run_command(study, "mv test.csv val.csv methods")
    files = {"test": "methods/test.csv", "validation": "methods/val.csv"}
    before = json.loads((study / "metrics/summary.json").read_bytes())["correlation"]["bandpass"]
    set_params(study, scores={"theirs": files}, fusions={"both": ["theirs", "tiny-gamma"]})
    set_params(study, grid={"networks": ["tiny"], "poolings": [], "pooling_inputs": []})
    run_command(study, "dvc add methods/test.csv")
    stages = parse_executed_stages(run_command(study, "dvc repro evaluate"))
    assert "match@correlation" in stages, "a new data file in methods/ counts for every plugin"
    assert "theirs" in run_command(study, "veinid results")
    metrics = json.loads((study / "metrics/summary.json").read_bytes())
    assert metrics["theirs"]["imported"] == before and metrics["both"]["fused"]["rank1"] == 1


@pytest.mark.slow
def test_predict_imports_no_code_from_a_run_directory(built_study, tmp_path):
    run = shutil.copytree(built_study / "runs/networks/tiny-gamma", tmp_path / "gift/runs/networks/run")
    for directory in (run, tmp_path / "gift", tmp_path):
        (directory / "methods").mkdir()
        (directory / "methods/tiny.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    command = ["veinid", "predict", run, built_study / IMAGE]
    assert "within a study that has that" in run_command(tmp_path, command, expect_failure=True)
    user_study = create_plugin_study(tmp_path / "mine")
    (user_study / "methods/gamma.py").write_text((user_study / "methods/gamma.py").read_text().replace("* mask", ""))
    assert "another version of methods/gamma.py" in run_command(user_study, command, expect_failure=True)
    run_description = json.loads((run / "run.json").read_bytes())
    (run / "run.json").write_text(json.dumps(run_description | {"methods": {"../../gift/methods/tiny": "0"}}))
    assert "is not in methods/" in run_command(user_study, command, expect_failure=True)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "code", "cause"),
    [
        ("broken", "x = 1\nimport nothing_of_that_name", "methods/broken.py, line 2: ModuleNotFoundError"),
        ("idle", "x = 1", "methods/idle.py must define one of"),
        ("ridge", "def variant(): ...", "rename methods/ridge.py"),
        ("tiny", "def network(size, params): ...", "methods.tiny.width is not a known key"),
    ],
)
def test_check_refuses_an_invalid_plugin(tmp_path, name, code, cause):
    (create_plugin_study(tmp_path) / f"methods/{name}.py").write_text(code)
    output = run_command(tmp_path, "veinid stage check", expect_failure=True)
    assert cause in output and "Traceback" not in output


@pytest.mark.slow
def test_plugin_edit_reruns_its_own_runs_and_no_stage_takes_an_outdated_digest(study):
    matcher = study / "methods/correlation.py"
    matcher.write_text(matcher.read_text().replace("image.mean()", "128.0"))
    assert "out of date" in run_command(study, "veinid results", expect_failure=True)
    assert "Run `dvc repro check`" in run_command(
        study, "dvc repro --single-item --force match@correlation", expect_failure=True
    )
    assert parse_executed_stages(run_command(study, "dvc repro combine")) == ["check", "combine", "match@correlation"]
    set_params(study, methods={"tiny": {"width": 4}})
    assert "Run `dvc repro check`" in run_command(
        study, "dvc repro --single-item --force train@tiny-gamma", expect_failure=True
    )
    assert parse_executed_stages(run_command(study, "dvc repro ensemble")) == [
        "check",
        "ensemble@gamma",
        "train@tiny-gamma",
    ]


@pytest.mark.slow
def test_weights_file_is_tracked_by_its_content_and_no_checkpoint_outlives_a_change(study, tmp_path):
    def save_weights(value):
        torch.save({"0.weight": torch.full((8, 1, 5, 5), value), "0.bias": torch.zeros(8)}, weights)

    def interrupt_training():
        """Return whether the training resumed a checkpoint. It leaves one after its first epoch."""
        run_command(study, "dvc repro check")
        return "resuming" in run_command(study, [sys.executable, "-c", INTERRUPTED_TRAINING], expect_failure=True)

    weights, stage = tmp_path / "outside the study.pth", "train@tiny-gamma"
    save_weights(0.1)
    set_params(study, grid={"networks": ["tiny"]}, networks={"tiny": {"weights": str(weights)}})
    run_command(study, f"dvc repro {stage}")
    save_weights(0.2)
    assert "check" in json.loads(run_command(study, "dvc status --json"))
    assert "Run `dvc repro check`" in run_command(
        study, f"dvc repro --single-item --force {stage}", expect_failure=True
    )
    assert parse_executed_stages(run_command(study, f"dvc repro {stage}")) == ["check", stage]

    assert [interrupt_training(), interrupt_training()] == [False, True]
    (study / "methods/table.npy").touch()
    assert not interrupt_training()


def test_list_plugin_files_has_every_helper_and_data_file_and_the_plugins_that_it_names(tmp_path, monkeypatch):
    monkeypatch.chdir(create_plugin_study(tmp_path))
    (tmp_path / "methods/mine.py").write_text("from methods import _helper")
    (tmp_path / "methods/_helper.py").write_text("from .gem import pooling")
    for name in ("tables/unnamed.npy", ".DS_Store", "__pycache__/mine.pyc"):
        (tmp_path / "methods" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "methods" / name).touch()
    expected = {"mine.py", "_helper.py", "gem.py", "unnamed.npy", "README.md"}
    assert {file.name for file in list_plugin_files("mine")} == expected
