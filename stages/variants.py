"""Build the image cache of each variant that the grid uses, and describe what made it."""

from stages import run_main
from veinid.config.digests import compute_plugin_digests
from veinid.config.variants import read_grid_variants, read_preprocessing
from veinid.core.files import write_json
from veinid.core.paths import CORRECTED_CROPS_FILE, CROPS_FILE, MASKS_FILE, VARIANTS_DIRECTORY
from veinid.preprocessing.caches import cache_variants, measure_contrast


def main() -> None:
    variants = {name: read_preprocessing(name) for name in read_grid_variants()}
    cache_variants(CROPS_FILE, MASKS_FILE, CORRECTED_CROPS_FILE, list(variants.values()), VARIANTS_DIRECTORY)
    for name, preprocessing in variants.items():
        description = {
            "preprocessing": preprocessing.model_dump(exclude_none=True),
            "plugins": compute_plugin_digests([name]),
            "contrast": measure_contrast(VARIANTS_DIRECTORY / f"{name}.npy"),
        }
        write_json(VARIANTS_DIRECTORY / f"{name}.json", description)
    write_json(VARIANTS_DIRECTORY / "index.json", list(variants))  # so that the output is never an empty directory


if __name__ == "__main__":
    run_main(main)
