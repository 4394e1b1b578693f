"""The adapters that register a plugin's functions as a network, a variant, a pooling or a matcher."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from veinid.core.errors import UserError
from veinid.core.params import Section, parse_section
from veinid.core.paths import PARAMS_FILE, PLUGINS_DIRECTORY
from veinid.matching.matcher import Matcher, Sample
from veinid.matching.params import MatcherParams
from veinid.matching.registry import MATCHERS
from veinid.networks.specs import NETWORK_SPECS
from veinid.pooling.feature_maps import FeatureMaps
from veinid.pooling.registry import POOLINGS, Pooling
from veinid.preprocessing.variants import STEPS, VARIANTS

BUILT_IN_VARIANTS = tuple(VARIANTS)
BUILT_IN_METHODS = {*NETWORK_SPECS, *VARIANTS, *STEPS, *POOLINGS, *MATCHERS}


@dataclass(frozen=True)
class Plugin:
    name: str
    kind: str
    module: ModuleType

    @property
    def file(self) -> Path:
        return PLUGINS_DIRECTORY / f"{self.name}.py"

    @property
    def params_base(self) -> type[Section]:
        return MatcherParams if self.kind == "matcher" else Section

    @property
    def params_model(self) -> type[Section]:
        return getattr(self.module, "Params", self.params_base)

    def parse_params(self, values: object) -> Section:
        return parse_section(self.params_model, values, PARAMS_FILE, f"methods.{self.name}")

    def validate_output(self, output: Any, shape: tuple[int | None, ...], dtype: type) -> np.ndarray:
        """Return what a function of the plugin returned as an array of `dtype`. None in `shape` is any length."""
        array = np.asarray(output)
        has_shape = array.ndim == len(shape) and all(
            expected in (None, actual) for expected, actual in zip(shape, array.shape, strict=True)
        )
        if not (has_shape and np.can_cast(array.dtype, dtype, "safe" if dtype is np.uint8 else "same_kind")):
            expected = f"{dtype.__name__} of shape {shape}".replace("None", "any")
            raise UserError(f"{self.file} returned {array.dtype} of shape {array.shape}, and must return {expected}")
        if not np.isfinite(array).all():
            raise UserError(f"{self.file} returned values that are not finite")
        return array.astype(dtype)


def _register_network(plugin: Plugin) -> None:
    from veinid.networks.backbone import Backbone, BackboneConfig
    from veinid.networks.classifier import PLUGIN_BUILDERS
    from veinid.networks.weights import load_pretrained_state
    from veinid.networks.zoo import load_weights

    def build_backbone(config: BackboneConfig) -> Backbone:
        features, width = plugin.module.network(config.size, plugin.parse_params(config.plugin_params))
        if (state := load_pretrained_state(plugin.name, config.weights, config.weights_key)) is not None:
            load_weights(features, state, config.weights_key)
        return Backbone(features, width)

    PLUGIN_BUILDERS[plugin.name] = build_backbone


def _register_variant(plugin: Plugin) -> None:
    def apply_step(image: np.ndarray, mask: np.ndarray, values: dict[str, Any]) -> np.ndarray:
        output = plugin.module.variant(image.copy(), mask.copy(), plugin.parse_params(values))
        return plugin.validate_output(output, image.shape, np.uint8)

    base_variant = getattr(plugin.module, "AFTER", "orig")
    if base_variant not in BUILT_IN_VARIANTS:
        raise UserError(f"{plugin.file}: AFTER is {base_variant}, which is none of {', '.join(BUILT_IN_VARIANTS)}")
    STEPS[plugin.name] = apply_step
    VARIANTS[plugin.name] = (*VARIANTS[base_variant], plugin.name)


def _register_pooling(plugin: Plugin) -> None:
    def create_pooling(values: dict[str, Any]) -> Pooling:
        params = plugin.parse_params(values)

        def pool(maps: FeatureMaps, *_: object) -> np.ndarray:
            output = plugin.module.pooling(maps.pool5.astype(np.float32), maps.conv.astype(np.float32), params)
            return plugin.validate_output(output, (len(maps), None), np.float32)

        return Pooling(pool, layer="chosen")

    POOLINGS[plugin.name] = create_pooling


def _register_matcher(plugin: Plugin) -> None:
    def extract(sample: Sample, params: Any) -> object:
        if params.input == "raw":
            return plugin.module.extract(sample.load_frame(), sample.locate_hand(), params)
        crop = sample.compute_variant(params.input)
        return plugin.module.extract(crop.image, crop.mask, params)

    def compare(probes: list[object], references: list[object], params: Section, _: list[str]) -> np.ndarray:
        scores = plugin.module.compare(probes, references, params)
        return plugin.validate_output(scores, (len(probes), len(references)), np.float32)

    MATCHERS[plugin.name] = Matcher(extract, compare, plugin.parse_params({}))


REGISTER_FUNCTIONS: dict[str, Callable[[Plugin], None]] = {
    "network": _register_network,
    "variant": _register_variant,
    "pooling": _register_pooling,
    "matcher": _register_matcher,
}
