"""Refuse invalid params, models that cannot train and unavailable weights, before any long stage starts."""

import os
from pathlib import Path

from stages import run_main
from veinid.config.images import set_default_images_directory
from veinid.config.requirements import announce_device, fetch_requirements
from veinid.config.settings import read_settings
from veinid.config.tracking import add_listed_sections, write_digest_files
from veinid.core.files import write_text
from veinid.core.paths import CHECK_MARKER_FILE, PARAMS_FILE


def main() -> None:
    settings = read_settings()
    if settings.grid.networks or settings.grid.poolings:
        announce_device(settings)
    fetch_requirements(settings)
    if added_keys := add_listed_sections(settings):
        print(f"{PARAMS_FILE} now has the defaults of {', '.join(added_keys)}, since DVC tracks these keys")
    set_default_images_directory(Path(os.environ.get("DVC_ROOT", ".")))
    write_digest_files(settings)
    write_text(CHECK_MARKER_FILE, "`download` depends on this file, so that `check` runs first.\n")


if __name__ == "__main__":
    run_main(main)
