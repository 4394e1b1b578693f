"""The `grid` and `scores` sections of params.yaml: which methods run, and in which directories."""

from itertools import product
from pathlib import Path
from typing import Self

from pydantic import field_validator, model_validator

from veinid.core.params import Section
from veinid.core.paths import PLUGINS_DIRECTORY, RUNS_DIRECTORY, validate_path_inside


class Grid(Section):
    networks: list[str] = ["6conv2fc", "resnet50", "veinnet"]
    variants: list[str] = ["bandpass"]
    poolings: list[str] = ["psp_lmp"]
    pooling_inputs: list[str] = ["bandpass"]
    matchers: list[str] = ["ridge", "veinnet"]

    @field_validator("*")
    @classmethod
    def _reject_duplicates(cls, names: list[str]) -> list[str]:
        if len(set(names)) < len(names):
            raise ValueError(f"{max(names, key=names.count)} is listed twice")
        return names

    @model_validator(mode="after")
    def _require_runs(self) -> Self:
        for methods, inputs in (("networks", "variants"), ("poolings", "pooling_inputs")):
            if bool(getattr(self, methods)) != bool(getattr(self, inputs)):
                raise ValueError(f"{methods} and {inputs} must both have entries, or both be empty")
        if not (self.networks or self.poolings or self.matchers):
            raise ValueError("networks, poolings and matchers are all empty")
        return self

    def list_cached_variants(self) -> list[str]:
        return sorted({*self.variants, *self.pooling_inputs})

    def list_runs(self) -> list[tuple[str, Path]]:
        """Return each method with its run directory. Those that an earlier grid left behind are not included."""
        networks = product(self.networks, self.variants)
        runs = [(name, Path("networks", f"{name}-{variant}")) for name, variant in networks]
        if len(self.networks) > 1:
            runs += [("ensemble", Path("ensembles", variant)) for variant in self.variants]
        poolings = product(self.poolings, self.pooling_inputs)
        runs += [(name, Path("poolings", f"{name}-{variant}")) for name, variant in poolings]
        runs += [(name, Path("matchers", name)) for name in self.matchers]
        return [(name, RUNS_DIRECTORY / path) for name, path in runs]


class ScoreFiles(Section):
    """The score files of another tool. A fusion needs the validation scores too."""

    test: str
    validation: str | None = None
    distances: bool = False  # whether a lower score means more similar

    @field_validator("test", "validation")
    @classmethod
    def _require_tracked_path(cls, file: str | None) -> str | None:
        return file and validate_path_inside(PLUGINS_DIRECTORY, file)
