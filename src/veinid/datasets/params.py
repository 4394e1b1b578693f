"""The `data` section of params.yaml."""

from typing import Literal

from pydantic import Field, field_validator

from veinid.core.params import Section, Seed
from veinid.core.paths import IMAGES_DIRECTORY, validate_path_inside


class SyntheticParams(Section):
    people: int = Field(default=10, ge=1, le=100_000)
    sessions: int = Field(default=2, ge=1)
    images: int = Field(default=5, ge=1)
    sensor: Literal["wilches", "ncut", "open", "office"] = "wilches"
    variation: float = Field(default=1.0, ge=0, le=2)
    seed: Seed = 0


class DirectoryParams(Section):
    layout: Literal["folders", "pattern", "manifest"] = "folders"
    pattern: str = "{person}_{side}_{session}_{image}"
    manifest: str = f"{IMAGES_DIRECTORY}/manifest.csv"

    @field_validator("manifest")
    @classmethod
    def _validate_manifest(cls, manifest: str) -> str:
        return validate_path_inside(IMAGES_DIRECTORY, manifest)


class DataParams(Section):
    source: str = "synthetic"
    folder: DirectoryParams = DirectoryParams()
    synthetic: SyntheticParams = SyntheticParams()
