"""The model of the whole of params.yaml, and the checks that span its sections."""

import os
from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from pydantic import create_model, model_validator

from veinid.config.grid import Grid, ScoreFiles
from veinid.config.pin import is_in_study, require_pinned_release
from veinid.config.plugin_adapters import BUILT_IN_METHODS
from veinid.config.plugins import LOADED_PLUGINS, METHOD_NAME_PATTERN, load_plugins
from veinid.config.report import ReportParams
from veinid.core.errors import UserError
from veinid.core.params import Section, merge_dicts, parse_section, read_yaml
from veinid.core.paths import COMBINED_DIRECTORY, PARAMS_FILE, PLUGINS_DIRECTORY
from veinid.datasets.params import DataParams
from veinid.datasets.protocols import SplitParams
from veinid.datasets.sources import DATA_SOURCES
from veinid.detection.params import HandParams
from veinid.evaluation.regression import GateParams
from veinid.evaluation.statistics import EvaluationParams
from veinid.matching.params import MatcherParams
from veinid.matching.registry import MATCHERS
from veinid.networks.params import (
    PLUGIN_PREFIX,
    ZOO_PREFIXES,
    NetworkParams,
    TrainingConfig,
    TrainParams,
    get_network_defaults,
)
from veinid.networks.specs import DEFAULT_NETWORKS, NETWORK_SPECS, PAPER_NETWORKS, get_network_spec
from veinid.pooling.params import PoolingParams, SvmParams, VggParams
from veinid.pooling.registry import POOLINGS
from veinid.preprocessing.config import PreprocessingConfig
from veinid.preprocessing.params import BiasParams, VariantParams
from veinid.preprocessing.variants import VARIANTS

_MATCHER_KEYS: dict[str, Any] = {
    name: (type(matcher.defaults), matcher.defaults) for name, matcher in MATCHERS.items() if name in BUILT_IN_METHODS
}
Matchers: Any = create_model("Matchers", __base__=Section, **_MATCHER_KEYS)


class Settings(Section):
    data: DataParams = DataParams()
    split: SplitParams = SplitParams()
    grid: Grid = Grid()
    hand: HandParams = HandParams()
    bias: BiasParams = BiasParams()
    variants: VariantParams = VariantParams()
    train: TrainParams = TrainParams()
    networks: dict[str, NetworkParams]
    vgg: VggParams = VggParams()
    pooling: PoolingParams = PoolingParams()
    svm: SvmParams = SvmParams()
    matchers: Matchers = Matchers()
    methods: dict[str, dict[str, Any]]
    scores: dict[str, ScoreFiles]
    fusions: dict[str, list[str]]
    evaluation: EvaluationParams = EvaluationParams()
    report: ReportParams = ReportParams()
    gate: GateParams = GateParams()

    @model_validator(mode="before")
    @classmethod
    def _add_default_entries(cls, values: Any) -> Any:
        """Fill in the sections whose keys are names: an entry for each built-in network and for each plugin."""
        if not isinstance(values, dict):
            return values
        entries: dict[str, Any] = {
            key: {} if values.get(key) is None else values[key] for key in ("networks", "methods", "scores", "fusions")
        }
        plugin_networks = [name for name, plugin in LOADED_PLUGINS.items() if plugin.kind == "network"]
        default_entries: dict[str, Any] = {
            "networks": {name: {} for name in (*DEFAULT_NETWORKS, *plugin_networks)},
            "methods": {name: {} for name in LOADED_PLUGINS},
        }
        values = values | merge_dicts(default_entries, entries)
        if isinstance(networks := values["networks"], dict):
            values["networks"] = merge_dicts({name: get_network_defaults(name) for name in networks}, networks)
        return values

    @model_validator(mode="after")
    def _validate_names(self) -> Self:
        _require_known_names("data.source", [self.data.source], DATA_SOURCES)
        _require_known_names("methods", self.methods, LOADED_PLUGINS)
        _require_known_names("grid.networks", self.grid.networks, self.networks)
        _require_known_names("grid.variants", self.grid.variants, VARIANTS)
        _require_known_names("grid.poolings", self.grid.poolings, POOLINGS)
        _require_known_names("grid.pooling_inputs", self.grid.pooling_inputs, VARIANTS)
        _require_known_names("grid.matchers", self.grid.matchers, MATCHERS)
        for name in self.methods:
            self.get_plugin_params(name)
        for name in (name for name, matcher in MATCHERS.items() if isinstance(matcher.defaults, MatcherParams)):
            section, choices = ("methods", [*VARIANTS, "raw"]) if name in LOADED_PLUGINS else ("matchers", [*VARIANTS])
            _require_known_names(f"{section}.{name}.input", [self.get_matcher_params(name).input], choices)
        return self

    @model_validator(mode="after")
    def _validate_networks(self) -> Self:
        plugin_networks = [name for name, plugin in LOADED_PLUGINS.items() if plugin.kind == "network"]
        for name, network in self.networks.items():
            if not network.model.startswith(ZOO_PREFIXES):
                _require_known_names(
                    f"networks.{name}.model",
                    [network.model.removeprefix(PLUGIN_PREFIX)],
                    [*NETWORK_SPECS, *plugin_networks, "timm/…", "torchvision/…"],
                )
            if network.batch_norm and not get_network_spec(network.model).accepts_batch_norm:
                raise ValueError(f"networks.{name}.batch_norm: it can be added only to {', '.join(PAPER_NETWORKS)}")
        for config in map(self.build_training_config, self.grid.networks):
            if config.size < (min_size := config.network.min_input_size):
                raise ValueError(
                    f"train.size × networks.{config.name}.size_scale is {config.size}, "
                    f"but {config.network.model} needs at least {min_size} pixels"
                )
        return self

    @model_validator(mode="after")
    def _validate_method_names(self) -> Self:
        """Require distinct, plain names: each becomes a directory, an argument and a key of the metrics."""
        # veinnet is also a network. The matcher's metrics are under the input `raw`, which no network reads.
        used_names = ["data", "ensemble", *POOLINGS, *(MATCHERS.keys() - {"veinnet"})]
        for section in ("networks", "scores", "fusions"):
            for name in getattr(self, section):
                if name in used_names or not METHOD_NAME_PATTERN.fullmatch(name):
                    raise ValueError(f"{section}.{name} needs a name of letters, digits and _ that no other method has")
                used_names.append(name)
        for name, members in self.fusions.items():
            _require_known_names(f"fusions.{name}", members, self.list_fusable_runs())
            if len(set(members)) < 2:
                raise ValueError(f"fusions.{name} needs two or more methods")
        return self

    def get_plugin_params(self, name: str) -> dict[str, Any]:
        """Return the params of a plugin, or an empty mapping for a built-in method."""
        return LOADED_PLUGINS[name].parse_params(self.methods[name]).model_dump() if name in LOADED_PLUGINS else {}

    def build_training_config(self, name: str) -> TrainingConfig:
        network = self.networks[name]
        return TrainingConfig(
            name=name,
            train=self.train,
            network=network,
            options=self.get_plugin_params(network.model.removeprefix(PLUGIN_PREFIX)),
        )

    def get_matcher_params(self, name: str) -> Any:
        if name in LOADED_PLUGINS:
            return LOADED_PLUGINS[name].parse_params(self.methods[name])
        return getattr(self.matchers, name)

    def build_preprocessing(self, variant: str) -> PreprocessingConfig:
        return PreprocessingConfig.from_sections(
            variant, self.hand, self.bias, self.variants, {variant: self.get_plugin_params(variant)}
        )

    def list_runs(self) -> list[tuple[str, Path]]:
        """Return the method and the run directory of every row of the leaderboard."""
        return self.grid.list_runs() + [(name, COMBINED_DIRECTORY / name) for name in (*self.scores, *self.fusions)]

    def list_fusable_runs(self) -> dict[str, Path]:
        """Return the run directories that have validation scores, by the names that a fusion gives them."""
        runs = {f"ensemble-{run.name}" if name == "ensemble" else run.name: run for name, run in self.grid.list_runs()}
        return runs | {name: COMBINED_DIRECTORY / name for name, files in self.scores.items() if files.validation}

    def to_dict(self) -> dict[str, Any]:
        """Return every key, as params.yaml holds it."""
        return self.model_dump(exclude={"methods"}, exclude_none=True) | {
            "methods": {name: self.get_plugin_params(name) for name in self.methods}
        }


def read_settings(params: Path | None = None) -> Settings:
    """Return the settings in `params`, or else those of the study in the working directory, or else the defaults."""
    if is_in_study():
        require_pinned_release()
        load_plugins()
        params = params or PARAMS_FILE
    return parse_section(Settings, read_yaml(params) if params else {}, params)


def require_matcher(name: str) -> None:
    if name == "surf" and not find_spec("mahotas"):
        raise UserError("the matcher surf needs mahotas. Install it with: pip install mahotas")


def _require_known_names(key: str, names: Collection[str], choices: Collection[str]) -> None:
    if unknown := [name for name in names if name not in choices]:
        message = f"{key} has {', '.join(unknown)}, which is none of {', '.join(choices) or 'the plugins'}"
        if "DVC_EXP_NAME" in os.environ and not (PLUGINS_DIRECTORY / f"{unknown[0]}.py").exists():
            message += f". A queued experiment sees a new file in {PLUGINS_DIRECTORY}/ only after `git add`"
        raise ValueError(message)
