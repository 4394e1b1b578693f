"""The preprocessing that params.yaml gives a variant, for the stages that compute one."""

from veinid.config.digests import DigestFile
from veinid.config.sections import load_plugin_params, read_section, read_value
from veinid.detection.params import HandParams
from veinid.preprocessing.config import PreprocessingConfig
from veinid.preprocessing.params import BiasParams, VariantParams


def read_preprocessing(variant: str) -> PreprocessingConfig:
    """Read `hand`, `bias` and `variants`, and import the variant if it is a plugin."""
    plugin_params = {variant: load_plugin_params(variant)}
    hand, bias = read_section(HandParams, "hand"), read_section(BiasParams, "bias")
    return PreprocessingConfig.from_sections(
        variant, hand, bias, read_section(VariantParams, "variants"), plugin_params
    )


def read_grid_variants() -> list[str]:
    """Return the variants that the grid's networks and poolings read, once their digest file is verified."""
    variants = sorted({*read_value("grid.variants"), *read_value("grid.pooling_inputs")})
    DigestFile.from_methods("variants", variants).require_current()
    return variants
