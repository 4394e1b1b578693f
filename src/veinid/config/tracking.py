"""The files that `check` prepares, so that DVC can track every input of the other stages."""

import shutil
from typing import Any

from veinid.config.digests import DigestFile
from veinid.config.params_file import rewrite_params
from veinid.config.settings import Settings
from veinid.core.files import write_text
from veinid.core.params import merge_dicts, read_yaml
from veinid.core.paths import PARAMS_FILE, WEIGHT_LINKS_DIRECTORY

LISTED_KEYS = {"train": ["device"], "matchers": ["ridge"]}  # that dvc.yaml lists without their sections


def list_digest_files(settings: Settings) -> list[DigestFile]:
    grid, create = settings.grid, DigestFile.from_methods
    networks = {name: settings.networks[name] for name in grid.networks}
    return [
        create("variants", grid.list_cached_variants()),
        *(create(f"networks/{name}", [network.model], network.weights) for name, network in networks.items()),
        *([create("vgg", weights=settings.vgg.weights)] if grid.poolings else []),
        *(create(f"poolings/{name}", [name]) for name in grid.poolings),
        *(create(f"matchers/{name}", [name, settings.get_matcher_params(name).input]) for name in grid.matchers),
    ]


def write_digest_files(settings: Settings) -> None:
    """Write the digest files, and a link to each weights file.

    The links are an output of `check`, so DVC reruns that stage when a weights file changes.
    """
    shutil.rmtree(WEIGHT_LINKS_DIRECTORY, ignore_errors=True)
    write_text(WEIGHT_LINKS_DIRECTORY / "README", "Links to the weights files that params.yaml names.\n")
    for digest_file in list_digest_files(settings):
        write_text(digest_file.path, digest_file.compute_content())
        if digest_file.weights:
            (WEIGHT_LINKS_DIRECTORY / digest_file.key.replace("/", "-")).symlink_to(digest_file.weights.absolute())


def add_listed_sections(settings: Settings) -> list[str]:
    """Write the defaults of the missing sections into params.yaml, since DVC requires what a stage lists.

    Return the keys that were added.
    """
    values, defaults = read_yaml(PARAMS_FILE), settings.to_dict()
    missing: dict[str, Any] = {section: defaults[section] for section in defaults if section not in values}
    added_keys = list(missing)
    for section, keys in (LISTED_KEYS | {"networks": settings.grid.networks}).items():
        if section in values and (missing_keys := [key for key in keys if key not in (values[section] or {})]):
            missing[section] = {key: defaults[section][key] for key in missing_keys}
            added_keys += [f"{section}.{key}" for key in missing_keys]
    if missing:
        rewrite_params(PARAMS_FILE, merge_dicts(values, missing))
    return added_keys
