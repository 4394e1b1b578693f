"""Studies: from a wheel and irregularly named images to a report, outside the checkout and with no git identity."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from dvc.api import DVCFileSystem
from hatchling.builders.wheel import WheelBuilder
from helpers import (
    REPOSITORY_ROOT,
    commit_study,
    generate_hand_frames,
    parse_executed_stages,
    run_command,
    run_veinid,
    save_hands,
    set_params,
)
from PIL import Image

from veinid.core.params import read_yaml
from veinid.datasets.samples import read_samples
from veinid.study import scaffold

NAMES = {"1": "<b>x<b>", "2": "=1+1", "3": "007", "4": "手 4"}
NO_NETWORKS = {"grid": {"networks": [], "variants": [], "poolings": [], "pooling_inputs": []}}
TINY_PARAMS = {
    "grid": {"networks": ["6conv2fc"], "poolings": [], "pooling_inputs": []},
    "train": {"epochs": 2, "size": 16},
    "evaluation": {"resamples": 100},
}


def read_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in (directory, *directory.rglob("*"))}


def list_output_files(study):
    committed = [study / name for name in run_command(study, "git ls-files").splitlines()]
    return committed + [path for name in ("data", "runs", "reports") for path in (study / name).rglob("*.*")]


def assert_clone_retrains_nothing(study, images, directory):
    run_command(study, ["dvc", "remote", "add", "--default", "shared", directory / "remote"])
    commit_study(study)
    run_command(study, "dvc push")
    copied_images, clone = shutil.copytree(images, directory / "elsewhere"), directory / "clone"
    run_command(directory, ["git", "clone", study, clone])
    run_command(clone, "dvc pull")
    assert (
        run_command(clone, "veinid results").splitlines()[:-1] == run_command(study, "veinid results").splitlines()[:-1]
    )
    assert "veinid images FOLDER" in run_command(clone, "veinid stage download", expect_failure=True)
    run_command(clone, ["veinid", "images", copied_images])
    assert parse_executed_stages(run_command(clone, "dvc repro")) == ["check"] and not run_command(
        clone, "git status --short"
    )
    # A queued experiment runs in a copy, which has only what git knows.
    assert parse_executed_stages(run_command(study, "dvc exp run --temp -S hand.crop=back locate")) == [
        "check",
        "locate",
    ]


@pytest.mark.slow
def test_init_repro_and_results_give_a_report(tmp_path, monkeypatch):
    images = save_hands(tmp_path / "José's images", range(1, 5), name="{person}/session{session}/{number}.PNG")
    save_hands(images, [5], [0], name="{person}/session1/only one.bmp")
    for old, new in NAMES.items():
        (images / old).rename(images / new)
    (images / ".DS_Store").write_text("x")
    shutil.copy(images / "<b>x<b>/session1/0.PNG", images / "<b>x<b>/session1/copy.png")
    before, study = read_modification_times(images), tmp_path / "my study"

    zipfile.ZipFile(
        next(WheelBuilder(str(REPOSITORY_ROOT)).build(directory=str(tmp_path), versions=["standard"]))
    ).extractall(tmp_path / "site")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    script = "import sys, veinid.cli.app as app; assert 'site' in app.__file__; app.main()"
    command = [sys.executable, "-c", script, "init", study, "--images", images]
    output = subprocess.check_output(command, cwd=tmp_path / "site", text=True)
    assert "people: 5, hands: 5, capture sessions: 2, images: 26 (1 to 7 a hand)" in output and "full grid" in output
    params = read_yaml(study / "params.yaml")
    assert (params["split"]["protocol"], params["grid"]["matchers"]) == ("sessions", ["ridge", "veinnet"])
    assert not run_command(study, "git status --short") and not (study / "src").exists()

    set_params(study, TINY_PARAMS)
    text = (study / "params.yaml").read_text("utf-8")
    (study / "params.yaml").write_text(text, "utf-8-sig", newline="\r\n")  # as Notepad saves it
    assert "too few captures for a test probe: 5" in run_command(study, "dvc repro")
    assert json.loads((study / "metrics/summary.json").read_bytes())["ridge"]["raw"]["rank1"] == 1
    assert set(read_samples(study / "data/split.csv").hand) == {*NAMES.values(), "5"}
    page = (study / "reports/index.html").read_text("utf-8")
    assert "&lt;b&gt;x&lt;b&gt;/session1/copy.png" in page and "<b>x" not in page
    assert read_modification_times(images) == before and ".png" not in run_command(
        study, "git status --short --untracked-files=all"
    )

    output = run_command(study, "veinid results")
    assert (
        output.index("Leaderboard") < output.index("ridge") and "et al." not in output + page.partition("<dt>Papers")[0]
    )
    commit_study(study)
    assert not [path for path in list_output_files(study) if os.fsencode(images) in path.read_bytes()]
    assert_clone_retrains_nothing(study, images, tmp_path)

    Image.fromarray(generate_hand_frames(5)[4]).save(images / "5/session1/new.png")
    assert parse_executed_stages(run_command(study, "dvc repro split")) == ["download", "locate", "split"]
    assert len(read_samples(study / "data/split.csv")) == 27


@pytest.mark.parametrize(
    ("study_path", "cause"),
    [("images/study", "only reads"), ("images", "is in use"), ("new", "need 3 separate captures")],
)
def test_init_refuses_before_it_writes(tmp_path, study_path, cause):
    images = save_hands(tmp_path / "images", numbers=[0, 1])
    before = read_modification_times(tmp_path)
    result = run_veinid("init", tmp_path / study_path, "--images", images)
    assert result.returncode == 2 and cause in result.stderr and read_modification_times(tmp_path) == before


@pytest.mark.slow
def test_queued_experiment_sees_images_added_inside_the_study(tmp_path):
    run_command(tmp_path, "veinid init .")
    set_params(tmp_path, NO_NETWORKS, data={"source": "folder"})
    for person in (1, 2):
        save_hands(tmp_path / "images", [person], [0])
        if person == 2:
            run_command(tmp_path, "dvc repro download")
        commit_study(tmp_path)
        run_command(tmp_path, f"dvc exp run --temp --name with-{person} download")
        samples = DVCFileSystem(str(tmp_path), rev=f"with-{person}").read_text("data/raw/samples.csv")
        assert len(samples.splitlines()) == 1 + person


def test_init_prints_a_command_that_works_with_only_veinid_on_the_path(tmp_path):
    """This is the state after `pipx install`."""
    (tmp_path / "bin").mkdir()
    for program in (Path(sys.executable).with_name("veinid"), Path(shutil.which("git"))):
        (tmp_path / "bin" / program.name).symlink_to(program)
    output = run_command(tmp_path, "veinid init study", path=str(tmp_path / "bin"), fork=False)
    assert output.endswith("cd study && veinid run\n")
    assert (tmp_path / "study").stat().st_mode & 0o777 == 0o700
    set_params(tmp_path / "study", NO_NETWORKS)
    dvc = Path(sys.executable).with_name("dvc")  # from another environment
    assert parse_executed_stages(
        run_command(tmp_path / "study", [dvc, "repro", "check"], path=str(tmp_path / "bin"))
    ) == ["check"]


def test_init_refuses_to_nest_in_a_repository_unless_that_ignores_it(tmp_path):
    run_command(tmp_path, "git init")
    assert "is inside the git repository" in run_command(tmp_path, "veinid init deep/study", expect_failure=True)
    (tmp_path / ".gitignore").write_text("deep/")
    run_command(tmp_path, "veinid init deep/study")


def test_create_study_leaves_nothing_after_a_failure(tmp_path, monkeypatch):
    monkeypatch.setattr(scaffold, "commit_all", lambda *_: 1 / 0)
    for directory in (tmp_path / "new", tmp_path):
        with pytest.raises(ZeroDivisionError):
            scaffold.create_study(directory, {"extends": "quick"})
        assert not list(tmp_path.iterdir())


def test_init_copies_a_manifest_with_roles_under_any_locale(tmp_path):
    images = save_hands(tmp_path / "images", (1, 2), range(4))
    rows = [
        f"{images}/{hand}/{number}.png,é{hand},{'test' if number == 0 else 'train'}"
        for hand in (1, 2)
        for number in range(4)
    ]
    (tmp_path / "list.csv").write_text("\n".join(["path,hand,role", *rows]), "utf-8")
    ascii_locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    run_veinid(
        "init",
        tmp_path / "study",
        "--images",
        images,
        "--manifest",
        tmp_path / "list.csv",
        env=ascii_locale,
        check=True,
    )
    assert (tmp_path / "study/images/manifest.csv").read_text("utf-8").splitlines()[1] == "1/0.png,é1,test"
    set_params(tmp_path / "study", TINY_PARAMS)
    assert "protocol given" in run_command(tmp_path / "study", "dvc repro split")
    samples = read_samples(tmp_path / "study/data/split.csv")
    assert list(samples["sample"][samples.role == "test"]) == ["1/0.png", "2/0.png"]
