"""Presets: named sets of values for params.yaml. Each resolves to all the keys, so any can follow any other."""

from pathlib import Path
from typing import Any

from veinid.config.params_file import rewrite_params
from veinid.config.pin import PIN_FILE, PROJECT_DIRECTORY, require_study
from veinid.config.plugin_adapters import BUILT_IN_METHODS
from veinid.config.plugins import LOADED_PLUGINS, load_plugins
from veinid.config.settings import Settings
from veinid.core.errors import UserError
from veinid.core.files import copy_file
from veinid.core.params import merge_dicts, parse_section, read_yaml
from veinid.core.paths import PARAMS_FILE, PRESETS_DIRECTORY
from veinid.networks.specs import DEFAULT_NETWORKS

PARAMS_BACKUP_FILE = Path(".scratch/params-before-preset.yaml")
PAIRED_GRID_KEYS = {
    "networks": "variants",
    "variants": "networks",
    "poolings": "pooling_inputs",
    "pooling_inputs": "poolings",
}


def list_preset_files() -> dict[str, Path]:
    """Return veinid's presets and those in the working directory's presets/, by name."""
    return {
        file.stem: file
        for directory in (PROJECT_DIRECTORY / PRESETS_DIRECTORY, PRESETS_DIRECTORY)
        for file in sorted(directory.glob("*.yaml"))
    }


def read_preset(name: str) -> dict[str, Any]:
    """Return the values in which a preset differs from the defaults."""
    values: dict[str, Any] = {}
    for _, preset_values in _resolve_extends(name):
        values = merge_dicts(values, preset_values)
    return values


def apply_preset(name: str) -> list[str]:
    """Write a preset into params.yaml, and return the names of the study's sections and methods that were kept."""
    require_study()
    load_plugins()
    old_values = read_yaml(PARAMS_FILE) if PIN_FILE.exists() else {}
    has_user_images = isinstance(old_values.get("data"), dict) and old_values["data"].get("source") == "folder"
    data_sections = {key: old_values[key] for key in ("data", "split") if has_user_images and key in old_values}
    values: dict[str, Any] = {}
    for file, preset_values in _resolve_extends(name):
        # A study's data overrides veinid's presets, but not the study's own.
        values = merge_dicts(
            merge_dicts(values, preset_values), {} if file.is_relative_to(PRESETS_DIRECTORY) else data_sections
        )
    values = parse_section(Settings, merge_dicts(data_sections, values), list_preset_files()[name]).to_dict()
    user_methods = _copy_user_methods(old_values, values) if old_values else []
    complete_values = parse_section(Settings, values, list_preset_files()[name]).to_dict()
    copy_file(PARAMS_FILE, PARAMS_BACKUP_FILE)
    rewrite_params(PARAMS_FILE, complete_values)
    kept_sections = [key for key, section in data_sections.items() if values[key] == merge_dicts(values[key], section)]
    return kept_sections + user_methods


def _resolve_extends(name: str, descendants: tuple[str, ...] = ()) -> list[tuple[Path, dict[str, Any]]]:
    """Return the file and the values of each preset that `name` extends, and last of `name` itself."""
    files = list_preset_files()
    if name not in files:
        raise UserError(f"there is no preset {name}. There are: {', '.join(files)}")
    if name in descendants:
        raise UserError(f"preset {name} extends itself: {' > '.join([*descendants, name])}")
    preset_values = read_yaml(files[name])
    parent = preset_values.pop("extends", None)
    ancestors = _resolve_extends(parent, (*descendants, name)) if parent else []
    return [*ancestors, (files[name], preset_values)]


def _copy_user_methods(old_values: dict[str, Any], values: dict[str, Any]) -> list[str]:
    """Copy the user's networks, plugins, score files and fusions into `values`, and return their names."""
    preset_files = (PROJECT_DIRECTORY / PRESETS_DIRECTORY).glob("*.yaml")
    preset_fusions = [name for file in preset_files for name in read_yaml(file).get("fusions") or {}]
    built_in_names = {"networks": DEFAULT_NETWORKS, "methods": [], "scores": [], "fusions": preset_fusions}
    user_entries = {
        section: {name: entry for name, entry in (old_values.get(section) or {}).items() if name not in names}
        for section, names in built_in_names.items()
    }
    values |= merge_dicts({section: values[section] for section in user_entries}, user_entries)
    _copy_grid_entries(old_values.get("grid") or {}, values["grid"], user_entries["fusions"])
    names = [*user_entries["networks"], *LOADED_PLUGINS, *user_entries["scores"], *user_entries["fusions"]]
    return list(dict.fromkeys(names))


def _copy_grid_entries(
    old_grid: dict[str, list[str]], grid: dict[str, list[str]], fusions: dict[str, list[str]]
) -> None:
    """Add to `grid` the user's methods, and the built-in ones that the user's `fusions` need."""
    fused_names = {name for members in fusions.values() for member in members for name in member.split("-")}
    replaced_names = BUILT_IN_METHODS - fused_names
    for key, names in grid.items():
        names += [name for name in old_grid.get(key, []) if name not in names and name not in replaced_names]
    for key, paired_key in PAIRED_GRID_KEYS.items():
        if grid[key] and not grid[paired_key]:
            grid[paired_key] = old_grid.get(paired_key, [])
