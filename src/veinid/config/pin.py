"""The version pin: the release that a study needs. Its stages and its commands both stop under any other."""

import json
import tomllib
from dataclasses import asdict, dataclass, fields
from importlib import metadata
from pathlib import Path

from veinid import __version__
from veinid.core.errors import UserError
from veinid.core.files import compute_files_digest, write_text
from veinid.core.paths import PIPELINE_FILE

PIN_FILE = Path("veinid.toml")
SOURCE_DIRECTORY, STAGES_DIRECTORY = Path("src/veinid"), Path("stages")  # in veinid's own checkout
PACKAGE_DIRECTORY = Path(__file__).resolve().parent.parent
# The pipeline's files: inside the package when it is installed from a wheel, and else around the source.
PROJECT_DIRECTORY = (
    PACKAGE_DIRECTORY / "project" if (PACKAGE_DIRECTORY / "project").is_dir() else PACKAGE_DIRECTORY.parents[1]
)
CODE_SUFFIXES = (".py", ".onnx", ".safetensors", ".csv", ".html")


@dataclass(frozen=True)
class Release:
    """A build of veinid. `code` is a digest of its bytes, and `source` is what pip installed it from."""

    version: str
    code: str
    source: str

    def __str__(self) -> str:
        return f"veinid {self.version} (code {self.code})"


def compute_code_digest() -> str:
    """Return a digest of the bytes of the library, the stage scripts and dvc.yaml, equal for a wheel and a checkout."""
    library = [file for file in PACKAGE_DIRECTORY.rglob("*") if file.suffix in CODE_SUFFIXES]
    pipeline = [PROJECT_DIRECTORY / PIPELINE_FILE, *(PROJECT_DIRECTORY / STAGES_DIRECTORY).glob("*.py")]
    files = {
        file.relative_to(PACKAGE_DIRECTORY): file
        for file in library
        if not file.is_relative_to(PACKAGE_DIRECTORY / "project")
    }
    return compute_files_digest(files | {"project" / file.relative_to(PROJECT_DIRECTORY): file for file in pipeline})


def get_installed_release() -> Release:
    return Release(__version__, compute_code_digest(), _get_install_source())


def read_pin() -> Release:
    try:
        values = tomllib.loads(PIN_FILE.read_text("utf-8-sig"))
        return Release(*(values[field.name] for field in fields(Release)))
    except (ValueError, KeyError) as error:
        raise UserError(f"{PIN_FILE} is damaged ({error}): restore it with `git checkout -- {PIN_FILE}`") from error


def write_pin(study_directory: Path) -> None:
    release = asdict(get_installed_release())
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in release.items()]
    comment = "# The veinid that this study needs. `veinid upgrade` rewrites it.\n"
    write_text(study_directory / PIN_FILE, "".join([comment, *lines]))


def is_checkout() -> bool:
    """Return whether the working directory holds veinid's source, which its stages then run."""
    return SOURCE_DIRECTORY.is_dir() and STAGES_DIRECTORY.is_dir() and not PIN_FILE.exists()


def is_in_study() -> bool:
    return PIN_FILE.exists() or is_checkout()


def require_pinned_release() -> None:
    """Raise UserError unless the study in the working directory, if there is one, is for the running code."""
    if is_checkout() and SOURCE_DIRECTORY.resolve() != PACKAGE_DIRECTORY:
        raise UserError(
            f"the veinid in {PACKAGE_DIRECTORY} is running, and not this checkout's: run `. .venv/bin/activate` here. "
            "In a study of 0.2 or 0.3, run `veinid upgrade`"
        )
    if PIN_FILE.exists() and (pinned := read_pin()).code != compute_code_digest():
        raise UserError(
            f"this study needs {pinned}, and {get_installed_release()} is installed. Either install that one, which "
            f'came from "{pinned.source}", or run `veinid upgrade` to bring the study to the installed one'
        )


def require_study() -> None:
    if not is_in_study():
        raise UserError("there is no study in this directory: change to one, or make one with `veinid init`")
    require_pinned_release()


def _get_install_source() -> str:
    """Return the source in a form that pip takes. veinid is on no package index."""
    records = [distribution.read_text("direct_url.json") for distribution in metadata.distributions(name="veinid")]
    record = json.loads(next(filter(None, records), "{}"))
    if vcs := record.get("vcs_info"):
        return f"{vcs['vcs']}+{record['url']}@{vcs['commit_id']}"
    return record.get("url", "a source that pip did not record")
