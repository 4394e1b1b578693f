"""The pipeline under real DVC, on a tiny grid."""

import csv
import io
import json
import os
import re
import shlex
import shutil
import signal
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from fork_server import run_forked
from helpers import (
    REPOSITORY_ROOT,
    build_environment,
    commit_study,
    fail_every_write,
    parse_executed_stages,
    run_command,
    run_veinid,
    set_params,
)
from PIL import Image
from playwright.sync_api import sync_playwright

from veinid.config.params_file import write_yaml
from veinid.core.errors import UserError
from veinid.core.files import write_json
from veinid.core.params import read_yaml
from veinid.datasets.samples import read_samples
from veinid.evaluation.scores import ScoreTable
from veinid.study.predict import predict

TINY_PARAMS = {
    "data": {"synthetic": {"people": 2, "images": 2, "sensor": "ncut", "variation": 0.5}},
    "split": {"protocol": "sessions"},
    "grid": {"networks": ["4conv2fc", "6conv2fc"], "variants": ["coded"], "poolings": ["psp_lmp"], "matchers": ["lbp"]},
    "bias": {"shrink": 8, "levels": 1},
    "train": {"epochs": 3, "size": 16},
    "vgg": {"weights": "none"},
    "evaluation": {"resamples": 100},
}
SINGLE_NETWORK_PARAMS = {"grid": {"networks": ["4conv2fc"], "poolings": [], "pooling_inputs": [], "matchers": []}}
TRAINING_STAGES = ["train@4conv2fc-coded", "train@6conv2fc-coded"]
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")


def read_summary(study):
    return json.loads((study / "metrics/summary.json").read_bytes())


@pytest.fixture(scope="module")
def built_study(tmp_path_factory):
    study = tmp_path_factory.mktemp("a study")
    run_command(study, "veinid init .")
    set_params(study, TINY_PARAMS)
    run_command(study, "dvc repro", fork=False)  # a run.json lists the imported libraries, of which a fork has more
    commit_study(study)
    return study


@pytest.fixture(scope="module")
def damaged_study(built_study, tmp_path_factory):
    return shutil.copytree(built_study, tmp_path_factory.mktemp("wrecked") / "copy")


@pytest.fixture
def study(built_study, tmp_path):
    return shutil.copytree(built_study, tmp_path / "copy")


def test_pipeline_outputs_have_every_method(built_study):
    metrics = read_summary(built_study)
    assert list(metrics) == ["data", "4conv2fc", "6conv2fc", "ensemble", "psp_lmp", "lbp"]
    assert metrics["data"].keys() == {"name", "digest", "protocol"}
    assert metrics["lbp"]["bandpass"].keys() == {"rank1", "eer", "pair_eer", "fta", "fte", "hter"}
    assert metrics["lbp"]["bandpass"]["rank1"] == 1
    validation = json.loads((built_study / "metrics/validation.json").read_bytes())
    assert {name: list(rows) for name, rows in validation.items()} == {
        name: list(rows) for name, rows in metrics.items()
    }
    assert sorted(path.stem for path in built_study.glob("data/variants/*.npy")) == ["bandpass", "coded"]
    for table in ("leaderboard", "networks", "verification"):
        assert r"4conv2fc\dag{}" in (built_study / f"reports/tables/{table}.tex").read_text("utf-8")
        assert "4conv2fc†," in (built_study / f"reports/tables/{table}.csv").read_text("utf-8")
    assert (built_study / "reports/charts/roc.pdf").read_bytes().startswith(b"%PDF") and (
        built_study / "reports/charts/det.svg"
    ).exists()
    for text in (run_command(built_study, "veinid results"), (built_study / "reports/results.md").read_text("utf-8")):
        assert all(part in text for part in ("Synthetic data", "4conv2fc†", "(91.42)", "measured on NCUT"))


def test_dvc_repro_does_nothing_the_second_time(built_study):
    assert "up to date" in run_command(built_study, "dvc repro")


@pytest.mark.slow
@pytest.mark.parametrize("stage", read_yaml(REPOSITORY_ROOT / "dvc.yaml")["stages"])
def test_stage_fails_cleanly_when_killed_or_on_a_full_disk(built_study, damaged_study, stage):
    """The earlier stages' outputs are intact. What this one leaves stays in `damaged_study`, for the next test."""
    locked = {name.partition("@")[0]: entry for name, entry in read_yaml(built_study / "dvc.lock")["stages"].items()}[
        stage
    ]
    environment = build_environment()
    for handler, exit_code in ((signal.SIG_DFL, -signal.SIGXFSZ), (signal.SIG_IGN, 2)):
        result = run_forked(locked["cmd"].split(), damaged_study, environment, partial(fail_every_write, handler))
        assert result.returncode == exit_code, result.stderr


@pytest.mark.slow
def test_veinid_run_rebuilds_the_damaged_study_to_the_byte(built_study, damaged_study):
    for directory in ("data/digests", "data/raw", ".dvc/cache"):
        shutil.rmtree(damaged_study / directory)
    for output in (*damaged_study.glob("data/**/*.np?"), *damaged_study.glob("runs/*/*/*.npz")):
        output.unlink()
    run_command(damaged_study, "veinid run --jobs 2")
    assert "up to date" in run_command(damaged_study, "dvc status")
    for path in (built_study / "metrics/summary.json", *built_study.glob("runs/*/*/*")):
        assert path.read_bytes() == (damaged_study / path.relative_to(built_study)).read_bytes(), path


def list_changed_stages(study):
    """Return the stages that `dvc status` lists, except those that depend on all of params.yaml."""
    return sorted(
        json.loads(run_command(study, "dvc status --json")).keys() - {"check", "combine", "evaluate", "report"}
    )


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"train": {"lr": 0.01}}, TRAINING_STAGES),
        ({"networks": {"6conv2fc": {"lr_scale": 0.1}}}, ["train@6conv2fc-coded"]),
        ({"networks": {"new": {"model": "timm/resnet18", "weights": "C:/w?.pth"}}}, []),  # unquoted, inside {}
        ({"svm": {"c": 1.0}}, ["pool@psp_lmp-bandpass"]),
        ({"variants": {"clahe": {"clip": 2.0}}}, ["match@lbp", "variants"]),
        ({"matchers": {"ridge": {"bend": 2.0}}}, ["audit", "match@lbp"]),
    ],
)
def test_dvc_status_lists_the_stages_that_read_a_changed_key(study, changes, expected):
    set_params(study, changes)
    assert list_changed_stages(study) == expected


def test_dvc_repro_of_a_single_stage_takes_a_new_learning_rate(study):
    set_params(study, train={"lr": 1e-5})
    assert re.search(r"train\.lr +0\.001 +1e-05", run_command(study, "dvc params diff"))
    for option in ("--dry", "--dry --downstream", "--single-item"):
        assert TRAINING_STAGES[0] in parse_executed_stages(
            run_command(study, f"dvc repro {option} {TRAINING_STAGES[0]}")
        )
    run = json.loads((study / "runs/networks/4conv2fc-coded/run.json").read_bytes())
    assert run["recipe"]["train"]["lr"] == 1e-5
    assert "is out of date" in run_command(study, "veinid results", expect_failure=True)


def hide_unlisted_params(values, listed_keys, prefix=""):
    """Return the params with an invalid value for each key that is not listed."""
    return {
        key: value
        if prefix + key in listed_keys
        else hide_unlisted_params(value, listed_keys, f"{prefix}{key}.")
        if any(listed.startswith(f"{prefix}{key}.") for listed in listed_keys)
        else "unlisted"
        for key, value in values.items()
    }


@pytest.mark.parametrize("name", read_yaml(REPOSITORY_ROOT / "dvc.yaml")["stages"])
def test_stage_reads_only_the_code_files_and_params_that_it_lists(built_study, study, name):
    def list_uncovered(paths, listed_paths):
        return [path for path in paths if not any(Path(path).is_relative_to(listed) for listed in listed_paths)]

    def read_outputs(directory):
        paths = [path for output in outputs for path in (directory / output, *(directory / output).rglob("*"))]
        return {path.relative_to(directory): path.read_bytes() for path in paths if path.is_file()}

    locked = {key.partition("@")[0]: entry for key, entry in read_yaml(built_study / "dvc.lock")["stages"].items()}[
        name
    ]
    dependencies, outputs = ([entry["path"] for entry in locked[key]] for key in ("deps", "outs"))
    write_yaml(
        study / "params.yaml",
        hide_unlisted_params(read_yaml(built_study / "params.yaml"), locked["params"]["params.yaml"]),
    )
    output = run_command(
        study, [sys.executable, REPOSITORY_ROOT / "tests/integration/trace_stage.py", *locked["cmd"].split()[2:]]
    )
    trace = json.loads(output.splitlines()[-1])
    assert "params.yaml" in trace["files"] and f"stages/{name}.py" in trace["code"]
    assert list_uncovered(trace["files"], [*dependencies, *outputs, "params.yaml", ".dvc"]) == []
    assert list_uncovered(trace["code"], read_yaml(REPOSITORY_ROOT / "dvc.yaml")["stages"][name]["deps"]) == []
    assert name == "report" or read_outputs(study) == read_outputs(built_study)  # the report has timings


@pytest.mark.slow
def test_dvc_plots_diff_works_between_commits_of_a_fresh_clone(study, tmp_path):
    set_params(study, train={"epochs": 2})
    run_command(study, "dvc repro evaluate")
    commit_study(study)
    run_command(tmp_path, ["git", "clone", study, "clone"])
    result = json.loads(run_command(tmp_path / "clone", "dvc plots diff HEAD~1 HEAD --json"))
    assert "errors" not in result
    plots = {path: plot["content"]["data"]["values"] for path, (plot,) in result["data"].items()}
    logs = [
        f"dvclive/plots/metrics/{plot}/{stage[6:]}.tsv" for plot in ("loss", "accuracy") for stage in TRAINING_STAGES
    ]
    assert plots.keys() == {*logs, "metrics/plots/det.tsv", "metrics/plots/cmc.tsv"}
    assert all(len({point["rev"] for point in points}) == 2 for points in plots.values())
    assert len(plots[logs[0]]) == 2 * (3 + 2)  # both losses, in the epochs of both commits


def test_gate_fails_on_stale_or_moved_metrics_until_a_commit_accepts_them(study):
    assert "No regression" in run_command(study, "veinid gate")
    metrics = json.loads((study / "metrics/gate.json").read_bytes())
    write_json(study / "metrics/gate.json", metrics | {"contrast": {"coded": 1.1 * metrics["contrast"]["coded"]}})
    commit_study(study)
    write_json(study / "metrics/gate.json", metrics)
    commit_study(study)
    assert "the contrast of coded changed by -9.1%" in run_command(study, "veinid gate HEAD~1", expect_failure=True)
    run_command(study, ["git", "commit", "--amend", "--message", "Change CLAHE\n\nMetrics-Change: on purpose"])
    assert "No regression" in run_command(study, "veinid gate HEAD~1")
    set_params(study, train={"lr": 0.5})
    assert "is out of date" in run_command(study, "veinid gate", expect_failure=True)


def test_report_names_the_versions_that_made_the_runs(study):
    path = study / "runs/matchers/lbp/run.json"
    run = json.loads(path.read_bytes())
    assert run["versions"]["numpy"] == np.__version__
    write_json(path, run | {"versions": run["versions"] | {"numpy": "0.1"}})
    run_command(study, "veinid stage report")
    assert f"numpy 0.1 and {np.__version__}" in (study / "reports/index.html").read_text("utf-8")


def test_stage_does_not_write_through_a_hard_link(study):
    weights = study / "runs/networks/4conv2fc-coded/weights.safetensors"
    os.link(weights, study / "as in the cache")
    run_command(study, "veinid stage train 4conv2fc coded")
    assert not weights.samefile(study / "as in the cache")


@pytest.mark.slow
def test_commands_refuse_dropped_or_stale_results(study):
    kept_run, dropped_run, image = (
        "runs/networks/6conv2fc-coded",
        "runs/networks/4conv2fc-coded",
        "data/raw/001L/001L_1_1.png",
    )
    set_params(study, grid={"networks": ["6conv2fc"], "matchers": []})
    assert "out of date" in run_command(study, "veinid results", expect_failure=True)
    run_command(study, f"veinid export {kept_run} scores.csv")
    assert not set(TRAINING_STAGES) & set(parse_executed_stages(run_command(study, "dvc repro")))
    assert list(read_summary(study)) == ["data", "6conv2fc", "psp_lmp"]
    assert {path.name for path in study.glob("dvclive/**/*.tsv")} == {"6conv2fc-coded.tsv"}
    assert "left it behind" in run_command(study, f"veinid predict {dropped_run} {image}", expect_failure=True)
    assert "left it behind" in run_command(
        study.parent, f"veinid export copy/{dropped_run} scores.csv", expect_failure=True
    )
    run_command(study, f"veinid export {dropped_run} scores.csv --outdated")
    set_params(study, split={"protocol": "random"})
    assert "since split must run" in run_command(study, f"veinid export {kept_run} scores.csv", expect_failure=True)


@pytest.mark.slow
def test_best_ranks_a_sweep_with_its_baseline_and_without_partial_experiments(study):
    set_params(study, SINGLE_NETWORK_PARAMS, train={"lr": 1e-12})
    run_command(study, "dvc repro evaluate")
    commit_study(study)
    run_command(study, "dvc exp run --queue -S train.lr=1e-9,0.003 evaluate")
    run_command(study, "dvc exp run --run-all")
    rows = [
        row
        for row in csv.DictReader(io.StringIO(run_command(study, "dvc exp show --csv")))
        if row["rev"] != "workspace"
    ]
    metrics = {
        row["Experiment"] or "HEAD": [
            float(row[f"metrics/validation.json:4conv2fc.coded.{key}"]) for key in ("rank1", "eer")
        ]
        for row in rows
    }
    assert len(metrics) == 3 and len({row["runs/networks"] for row in rows if row["Experiment"]}) == 2
    manual = (REPOSITORY_ROOT / "docs/experiments.md").read_text("utf-8")
    table = run_command(study, shlex.split(re.search(r"(?m)^dvc exp show .*", manual)[0]))
    assert all(column in table for column in ("train.lr", "mean_val_rank1", "mean_val_eer"))
    assert max(len(line.rstrip()) for line in table.splitlines()) <= 80
    assert [float(row["mean_val_rank1"]) for row in rows] == pytest.approx([rank1 for rank1, _ in metrics.values()])
    best = min(metrics, key=lambda name: (-metrics[name][0], metrics[name][1], name != "HEAD", name))
    run_command(study, f"dvc exp run --temp --name partial -S train.lr=0.5 {TRAINING_STAGES[0]}")
    output = run_command(study, "veinid best")
    assert (
        all(part in output for part in ("train.lr", "1e-09", "0.003", "partial is not ranked")) and "0.5" not in output
    )
    assert re.search("HEAD +1e-12", output) and output.endswith(f"dvc exp apply {best}\n")
    assert (study / "reports/sweep/sweep.csv").read_text("utf-8").splitlines()[1].startswith(f"{best},")
    run_command(study, f"dvc exp apply {best}")
    assert "4conv2fc" in run_command(study, "veinid results")
    run_command(study, f"dvc exp remove {best}")
    assert "The best is the committed baseline" in run_command(study, "veinid best")


@pytest.mark.slow
def test_repeat_reuses_the_cache_and_is_reported_until_the_study_changes(study):
    set_params(study, SINGLE_NETWORK_PARAMS, grid={"matchers": ["lbp"]})
    run_command(study, "dvc repro evaluate")
    result = run_veinid("repeat", "--seeds", 2, cwd=study)
    assert "Over 2 seeds" in result.stdout and "Over 2 seeds" in (study / "reports/index.html").read_text("utf-8"), (
        result.stderr
    )
    executed_stages = parse_executed_stages(result.stderr)
    assert executed_stages.count("train@4conv2fc-coded") == 1 and not {"download", "locate", "match@lbp"} & set(
        executed_stages
    )
    lbp = next(
        row for row in json.loads((study / "metrics/repeats.json").read_bytes())["rows"] if row["method"] == "lbp"
    )
    assert lbp["rank1"] == {"mean": 1, "sd": 0, "values": [1, 1]}
    set_params(study, evaluation={"seed": 1})
    run_command(study, "dvc repro evaluate")
    assert "Over 2 seeds" not in run_command(study, "veinid results")


def test_check_stops_at_a_mistyped_key_and_keeps_the_results(built_study, study):
    set_params(study, data={"synthetic": {"seed": 1}}, svm={"gama": 0.1})
    output = run_command(study, "dvc repro", expect_failure=True)
    assert parse_executed_stages(output) == ["check"]
    assert "svm.gama is not a known key" in output and "Traceback" not in output
    assert read_summary(study) == read_summary(built_study)


@pytest.mark.slow
def test_pipeline_marks_a_diverged_training_and_leaves_it_out_of_ensembles(study):
    networks = {"unstable": {"model": "4conv2fc", "lr_scale": 1e33}}
    grid = {"networks": ["4conv2fc", "unstable", "6conv2fc"]}
    set_params(study, networks=networks, grid=grid, fusions={"both": ["lbp", "unstable-coded"]})
    assert not set(TRAINING_STAGES) & set(parse_executed_stages(run_command(study, "dvc repro")))
    expected = {"rank1": None, "eer": None, "fta": None, "diverged": True}
    assert read_summary(study)["unstable"]["coded"] == read_summary(study)["both"]["fused"] == expected
    assert list(json.loads((study / "runs/ensembles/coded/run.json").read_bytes())["candidates"]) == [
        "4conv2fc+6conv2fc"
    ]
    assert "Diverged, with no scores:</b> unstable on coded" in (study / "reports/index.html").read_text("utf-8")
    assert "not finite in epoch" in run_command(study, "veinid results")
    assert "since it diverged" in run_command(
        study, "veinid export runs/networks/unstable-coded scores.csv", expect_failure=True
    )


@pytest.mark.slow
def test_dvc_repro_fails_after_the_report_if_no_network_trained(study):
    set_params(study, SINGLE_NETWORK_PARAMS, train={"optimizer": "sgd", "lr": 1e30})
    output = run_command(study, "dvc repro", expect_failure=True)
    assert "no network trained" in output and "Lower train.lr" in output and "Traceback" not in output
    assert read_summary(study)["4conv2fc"]["coded"]["diverged"]
    assert "Diverged, with no scores" in (study / "reports/index.html").read_text("utf-8")


@pytest.mark.parametrize("run", ["networks/6conv2fc-coded", "poolings/psp_lmp-bandpass"])
def test_predict_gives_the_pipeline_scores_from_a_moved_run_directory(built_study, tmp_path, run):
    directory = shutil.copytree(built_study / "runs" / run, tmp_path / "run")
    table, paths = (
        ScoreTable.load(directory / "test.npz"),
        read_samples(built_study / "data/split.csv").set_index("sample").path,
    )
    scores = predict(directory, [built_study / "data/raw" / path for path in paths[table.probes["sample"][:3]]])
    assert list(scores) == list(table.references.hand)
    assert np.allclose(scores, table.scores[:3], atol=0.01 * table.scores.std())


def test_predict_prints_json_and_names_bad_input(built_study, tmp_path):
    run, image = built_study / "runs/networks/6conv2fc-coded", "data/raw/001L/001L_1_1.png"
    line = json.loads(run_command(built_study, f"veinid predict {run.relative_to(built_study)} {image} --json"))
    assert line["image"] == image and line["scores"][line["hand"]] == max(line["scores"].values())

    Image.new("L", (64, 64)).save(tmp_path / "blank.png")
    with pytest.raises(UserError, match=r"blank\.png is refused: it is blank.*; .*gone\.png is not a readable"):
        predict(run, [tmp_path / "blank.png", tmp_path / "gone.png"])
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (480, 640), np.uint8)).save(tmp_path / "noise.png")
    for directory in (run, REPOSITORY_ROOT / "tests/stored/format-1"):
        with pytest.raises(UserError, match=r"noise\.png is refused: no hand was found"):
            predict(directory, [tmp_path / "noise.png"])
    with pytest.raises(UserError, match="no trained network or SVM"):
        predict(built_study / "runs/matchers/lbp", [built_study / image])
    (tmp_path / "run.json").write_text('{"format": 99}')
    with pytest.raises(UserError, match="has format 99"):
        predict(tmp_path, [built_study / image])


@pytest.mark.skipif(not CHROMIUM, reason="no Chromium on the PATH")
def test_report_opens_offline_on_a_desktop_and_a_phone(built_study, tmp_path):
    report_url = Path(shutil.copy(built_study / "reports/index.html", tmp_path)).as_uri()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-background-networking"])
        for width in (1280, 360):
            page, requests = browser.new_page(viewport={"width": width, "height": 800}, offline=True), []
            page.on("request", lambda request, seen=requests: seen.append(request.url))
            page.goto(report_url)
            assert requests == [report_url]
            headings = page.locator("h2").all_inner_texts()
            assert headings[:2] == ["Leaderboard", "DET and scores"] and headings[-2] == "Filters and Grad-CAM"
            assert page.inner_text("body").count("% certain") == 16
            assert "The data is synthetic" in page.inner_text("body")
            assert "No pretrained weights (†): 4conv2fc, 6conv2fc, psp_lmp" in page.inner_text("body")
            assert page.evaluate("document.images.length > 30 && [...document.images].every(i => i.naturalWidth)")
            assert page.evaluate("document.documentElement.scrollWidth") <= width
