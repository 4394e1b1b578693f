"""Plugins: a study's own methods, one file each in methods/. Loading one registers it under the file's name.

Only files of the study in the working directory are imported. A run directory names plugins, but cannot supply them.
"""

import importlib
import re
import sys
import traceback
from collections.abc import Collection
from pathlib import Path
from types import ModuleType
from typing import Any

from veinid.config.digests import compute_plugin_digest, list_plugins
from veinid.config.format_3_digests import compute_format_3_digest
from veinid.config.pin import is_in_study
from veinid.config.plugin_adapters import BUILT_IN_METHODS, REGISTER_FUNCTIONS, Plugin
from veinid.core.errors import UserError
from veinid.core.paths import PLUGINS_DIRECTORY

PACKAGE_NAME = PLUGINS_DIRECTORY.name  # so that `from methods import _helper` works like `from . import _helper`
METHOD_NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")
REQUIRED_FUNCTIONS = {
    "network": ("network",),
    "variant": ("variant",),
    "pooling": ("pooling",),
    "matcher": ("extract", "compare"),
}
LOADED_PLUGINS: dict[str, Plugin] = {}


def load_plugins(names: Collection[str] | None = None) -> None:
    """Import and register the named plugins, or by default all of them."""
    available_names = list_plugins()
    for name in available_names if names is None else names:
        if name not in available_names:
            raise UserError(f"the plugin {name} is not in {PLUGINS_DIRECTORY}/. Add {name}.py if you trust its author")
        if name not in LOADED_PLUGINS:
            LOADED_PLUGINS[name] = plugin = _import_plugin(name)
            REGISTER_FUNCTIONS[plugin.kind](plugin)


def require_plugins(run: dict[str, Any], run_directory: Path) -> None:
    """Load the plugins that made a run. Other code under their names would give other scores, and is refused."""
    compute_digest = compute_plugin_digest if run["format"] > 3 else compute_format_3_digest
    for name, expected_digest in run.get("methods", {}).items():
        if not is_in_study():
            raise UserError(f"{run_directory} was made with the plugin {name}: use it within a study that has that")
        load_plugins([name])
        if compute_digest(name) != expected_digest:
            raise UserError(
                f"{run_directory} was made with another version of {LOADED_PLUGINS[name].file}, "
                f"or with other helper or data files in {PLUGINS_DIRECTORY}/"
            )


def _import_plugin(name: str) -> Plugin:
    file = PLUGINS_DIRECTORY / f"{name}.py"
    if name in BUILT_IN_METHODS or not METHOD_NAME_PATTERN.fullmatch(name):
        raise UserError(f"rename {file}: a plugin needs a name of letters, digits and _ that veinid does not use")
    module = _import_module(file)
    kinds = [
        kind
        for kind, function_names in REQUIRED_FUNCTIONS.items()
        if all(callable(getattr(module, function_name, None)) for function_name in function_names)
    ]
    if len(kinds) != 1:
        raise UserError(f"{file} must define one of: {', '.join(map(' and '.join, REQUIRED_FUNCTIONS.values()))}")
    plugin = Plugin(name, kinds[0], module)
    model, base = plugin.params_model, plugin.params_base
    is_derived = isinstance(model, type) and issubclass(model, base)
    if not is_derived or any(field.is_required() for field in model.model_fields.values()):
        raise UserError(f"{file}: Params must derive from veinid.api.{base.__name__}, and give each key a default")
    return plugin


def _import_module(file: Path) -> ModuleType:
    sys.modules.setdefault(PACKAGE_NAME, ModuleType(PACKAGE_NAME)).__path__ = [str(PLUGINS_DIRECTORY.resolve())]
    try:
        return importlib.import_module(f"{PACKAGE_NAME}.{file.stem}")
    except Exception as error:  # the user's code may raise anything
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.endswith(file.name)]
        location = f"{file}, line {frames[-1].lineno}" if frames else file
        raise UserError(f"{location}: {type(error).__name__}: {error}") from error
