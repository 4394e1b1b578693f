"""The gallery-only installation, tested in a separate virtual environment."""

import subprocess
import tomllib
import venv

from hatchling.builders.wheel import WheelBuilder
from helpers import REPOSITORY_ROOT, save_hands

REQUIREMENTS_FILE = REPOSITORY_ROOT / "requirements-gallery.txt"


def test_gallery_requirements_are_subset_of_project_dependencies():
    dependencies = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    assert set(REQUIREMENTS_FILE.read_text("utf-8").splitlines()[1:]) < set(dependencies)


def test_gallery_install_runs_every_command_in_under_400_megabytes(tmp_path):
    def run_in_venv(program, *arguments):
        process = subprocess.run([tmp_path / "env/bin" / program, *arguments], capture_output=True, text=True)
        return process.returncode, process.stdout + process.stderr

    venv.create(tmp_path / "env", with_pip=True, symlinks=True)  # as `python -m venv` does
    wheel = next(WheelBuilder(str(REPOSITORY_ROOT)).build(directory=str(tmp_path), versions=["standard"]))
    for pip_arguments in (
        ("--no-deps", wheel),
        ("--no-compile", "-r", REQUIREMENTS_FILE, "-c", REPOSITORY_ROOT / "constraints.txt"),
    ):
        exit_code, output = run_in_venv("pip", "install", *pip_arguments)
        assert exit_code == 0, output
    assert sum(path.lstat().st_size for path in (tmp_path / "env").rglob("*")) < 400e6
    assert run_in_venv("python", "-c", "import torch")[0] == 1

    image_directory, gallery_path = save_hands(tmp_path / "images", numbers=(0, 1)), tmp_path / "gallery"
    for command in (
        ("gallery", "import", gallery_path, image_directory),
        ("gallery", "remove", gallery_path, "3"),
        ("enroll", gallery_path, "three", image_directory / "3"),
        ("identify", gallery_path, image_directory / "1/0.png"),
        ("verify", gallery_path, "2", image_directory / "2/0.png", "--picture", tmp_path / "overlay.png"),
    ):
        exit_code, output = run_in_venv("veinid", *command)
        assert exit_code == 0, output
    _, output = run_in_venv("veinid", "gallery", "calibrate", gallery_path, image_directory)
    assert "calibration needs 3000 pairs" in output
