"""Fit each crop's N4 bias field and divide it out, once for all the variants that start with that step."""

from stages import run_main
from veinid.config.sections import load_plugin_params, read_section
from veinid.config.variants import read_grid_variants
from veinid.core.files import read_array, write_array
from veinid.core.paths import CORRECTED_CROPS_FILE, CROPS_FILE, MASKS_FILE
from veinid.preprocessing.caches import cache_steps
from veinid.preprocessing.params import BiasParams
from veinid.preprocessing.variants import VARIANTS


def main() -> None:
    variants, crops = read_grid_variants(), read_array(CROPS_FILE)
    for variant in variants:
        load_plugin_params(variant)  # which registers a plugin's steps
    if any("bias" in VARIANTS[variant] for variant in variants):
        cache_steps(crops, read_array(MASKS_FILE), [("bias", read_section(BiasParams, "bias"))], CORRECTED_CROPS_FILE)
    else:
        write_array(CORRECTED_CROPS_FILE, crops[:0])


if __name__ == "__main__":
    run_main(main)
