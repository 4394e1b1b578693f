"""Digest files, through which DVC tracks what dvc.yaml cannot list: a method's plugins and its weights file.

`check` writes one for each method, and the method's stages depend on it. A stage refuses to run on an outdated one.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from veinid.config.pin import compute_code_digest
from veinid.core.errors import UserError
from veinid.core.files import compute_file_digest, compute_files_digest
from veinid.core.params import read_yaml
from veinid.core.paths import DIGESTS_DIRECTORY, PARAMS_FILE, PLUGINS_DIRECTORY, WEIGHTS_KEYWORDS


@dataclass(frozen=True)
class DigestFile:
    """The digest file of one method.

    `key` is its path under data/digests/, without the suffix. `weights` is None unless a file gives them.
    """

    key: str
    plugins: tuple[str, ...]
    weights: Path | None

    @classmethod
    def from_methods(cls, key: str, methods: Iterable[str] = (), weights: str = "none") -> Self:
        """Create it from the names of built-in methods or plugins, and the value of a `weights` key."""
        return cls(key, select_plugins(methods), None if weights in WEIGHTS_KEYWORDS else Path(weights))

    @property
    def path(self) -> Path:
        return DIGESTS_DIRECTORY / f"{self.key}.json"

    def compute_content(self) -> str:
        """Return what the file must hold for the present plugins, their params and the weights file."""
        content: dict[str, object] = {}
        if self.plugins:
            params = read_yaml(PARAMS_FILE).get("methods") or {}
            content["plugins"] = compute_plugin_digests(self.plugins)
            content["params"] = {name: params.get(name) or {} for name in self.plugins}
            content["library"] = compute_code_digest()  # a plugin may call any part of it
        if self.weights:
            content["weights"] = compute_file_digest(self.weights) if self.weights.is_file() else None
        return json.dumps(content, indent=2, sort_keys=True) + "\n"

    def require_current(self) -> None:
        if not self.path.is_file() or self.path.read_text("utf-8") != self.compute_content():
            raise UserError(
                f"{self.path} is out of date: {PLUGINS_DIRECTORY}/, a plugin's params or a weights file changed "
                "after `check` ran. Run `dvc repro check`, or this stage without --single-item"
            )


def list_plugins() -> list[str]:
    """Return the plugins' names. A file whose name starts with an underscore is a helper."""
    return [file.stem for file in sorted(PLUGINS_DIRECTORY.glob("*.py")) if not file.name.startswith(("_", "."))]


def select_plugins(methods: Iterable[str]) -> tuple[str, ...]:
    """Return the names of those methods that are plugins. A network's model may have the prefix methods/."""
    return tuple(sorted({name.removeprefix(f"{PLUGINS_DIRECTORY}/") for name in methods} & set(list_plugins())))


def list_plugin_files(name: str) -> list[Path]:
    """Return the plugin's file, every helper and data file, and any other plugin whose name occurs in that code."""
    other_plugins = {PLUGINS_DIRECTORY / f"{other}.py" for other in list_plugins() if other != name}
    files = [
        file
        for file in sorted(PLUGINS_DIRECTORY.rglob("*"))
        if file.is_file()
        and file not in other_plugins
        and not any(part.startswith(".") or part == "__pycache__" for part in file.parts)
    ]
    for file in files:  # the list grows during the loop
        words = set(re.findall(rb"[\w-]+", file.read_bytes())) if file.suffix == ".py" else set()
        files += [other for other in sorted(other_plugins) if other.stem.encode() in words and other not in files]
    return files


def compute_plugin_digest(name: str) -> str:
    return compute_files_digest({file: file for file in list_plugin_files(name)})


def compute_plugin_digests(methods: Iterable[str]) -> dict[str, str]:
    return {name: compute_plugin_digest(name) for name in select_plugins(methods)}
