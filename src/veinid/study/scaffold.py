"""The creation of a study: a git and DVC repository with the user's files and a version pin."""

import shutil
from pathlib import Path
from typing import Any

from veinid.config.images import set_default_images_directory, set_images_directory
from veinid.config.params_file import rewrite_params, write_yaml
from veinid.config.pin import PROJECT_DIRECTORY, write_pin
from veinid.config.presets import read_preset
from veinid.config.settings import Settings
from veinid.core.errors import UserError
from veinid.core.files import copy_file, write_text
from veinid.core.git import commit_all, run_git
from veinid.core.params import merge_dicts, parse_section
from veinid.core.paths import (
    IMAGES_DIRECTORY,
    PARAMS_FILE,
    PLUGINS_DIRECTORY,
    PRESETS_DIRECTORY,
    REPEATS_FILE,
    TRAINING_LOGS_DIRECTORY,
)
from veinid.core.training_log import COLUMNS_BY_PLOT
from veinid.datasets.directory.manifest import read_manifest, to_relative_path
from veinid.datasets.samples import escape_formulas
from veinid.study.pipeline_file import write_pipeline_file

MERGED_LIST_FILES = (".gitignore", ".dvcignore", ".gitattributes", ".dvc/.gitignore")  # a study may add lines to these
MANIFEST_FILE = IMAGES_DIRECTORY / "manifest.csv"
PLOT_TEMPLATE_FILE = Path("metrics/plots/template.json")
WORKFLOW_FILE = Path(".github/workflows/metrics.yml")
README_TEXT = """# A veinid study

| Path | Holds |
|---|---|
| `params.yaml` | Every setting |
| `methods/` | This study's plugins |
| `veinid.toml` | The version of veinid that it needs, and where that came from |
| `metrics/`, `reports/index.html` | The results |

With that veinid installed, `dvc repro` builds what is out of date and `veinid results` prints the leaderboard.
If the study has images of its own, first say where they are on this machine: `veinid images FOLDER`.
`dvc push` uploads images of hands and what is trained on them, which are biometric data.
"""


def validate_study_directory(directory: Path, images: Path | None) -> None:
    if directory.exists() and (directory.is_file() or any(directory.iterdir())):
        raise UserError(f"{directory} is in use: a study needs a new or empty directory")
    if images and directory.resolve().is_relative_to(images.resolve()):
        raise UserError(f"{directory} is inside {images}, which veinid only reads: put the study elsewhere")
    parent = next(ancestor for ancestor in directory.resolve().parents if ancestor.is_dir())
    outer_repository = run_git(parent, "rev-parse", "--show-toplevel", check=False)
    if outer_repository and run_git(parent, "check-ignore", f"{directory.resolve()}/", check=False) is None:
        raise UserError(
            f"{directory} is inside the git repository {outer_repository}, and a study is a repository of its own: "
            "put it elsewhere, or add it to that one's .gitignore"
        )


def create_study(
    directory: Path, preset: dict[str, Any], images: Path | None = None, manifest: Path | None = None
) -> None:
    """Create a study with `preset` applied and saved as presets/study.yaml. A failure leaves no file."""
    existed, changes = directory.exists(), {key: value for key, value in preset.items() if key != "extends"}
    values = parse_section(Settings, merge_dicts(read_preset(preset["extends"]), changes), "the preset").to_dict()
    try:
        # DVC makes its cache and its outputs readable by all, so only the directory can keep images of hands private.
        directory.mkdir(parents=True, exist_ok=True)
        directory.chmod(0o700)
        for name in (PARAMS_FILE, ".dvc/config"):
            copy_file(PROJECT_DIRECTORY / name, directory / name)
        write_pipeline(directory)
        write_pin(directory)
        write_yaml(directory / PRESETS_DIRECTORY / "study.yaml", preset)
        rewrite_params(directory / PARAMS_FILE, values)
        set_default_images_directory(directory)
        if images:
            set_images_directory(directory, images)
        if images and manifest:
            copy_manifest(manifest, images, directory)
        run_git(directory, "init")
        commit_all(directory, "Start a veinid study")
    except BaseException:
        for path in list(directory.iterdir()) if existed else [directory]:
            shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)
        raise


def write_pipeline(directory: Path) -> list[str]:
    """Write the files that are veinid's, keeping what the user added to them. Return the names of the user's stages."""
    copy_file(PROJECT_DIRECTORY / PLOT_TEMPLATE_FILE, directory / PLOT_TEMPLATE_FILE)
    for name in MERGED_LIST_FILES:
        files = [file for file in (directory / name, PROJECT_DIRECTORY / name) if file.exists()]
        lines = [line for file in files for line in file.read_text("utf-8-sig").splitlines()]
        write_text(directory / name, "".join(f"{line}\n" for line in dict.fromkeys(lines)))
    initial_files = {
        Path("README.md"): README_TEXT,
        REPEATS_FILE: "{}\n",
        MANIFEST_FILE: "path,person,hand,session\n",
        PLUGINS_DIRECTORY / "README.md": (PROJECT_DIRECTORY / PLUGINS_DIRECTORY / "README.md").read_text("utf-8"),
        WORKFLOW_FILE: Path(__file__).with_name("workflow.yml").read_text("utf-8"),
        # `dvc plots` reports a missing directory as an error, and a grid without networks writes no log.
        **{TRAINING_LOGS_DIRECTORY / plot / ".gitkeep": "" for plot in COLUMNS_BY_PLOT},
    }
    for path, text in initial_files.items():
        if not (directory / path).exists():
            write_text(directory / path, text)
    return write_pipeline_file(directory)


def copy_manifest(manifest: Path, images: Path, study_directory: Path) -> None:
    """Make the manifest the study's, with paths relative to the images, so that a colleague can use it."""
    table = read_manifest(manifest)
    table["path"] = [to_relative_path(path, images) for path in table.path]
    write_text(study_directory / MANIFEST_FILE, escape_formulas(table).to_csv(index=False, lineterminator="\n"))
