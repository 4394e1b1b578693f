"""The sections of pretraining/params.yaml. That file holds the values, so no key has a default."""

from pathlib import Path
from typing import Literal

from pydantic import Field, PositiveInt

from veinid.core.params import Fraction, Section, Seed, parse_section, read_yaml

PARAMS_FILE = Path("params.yaml")
OUTPUT_DIRECTORY = Path("outputs")


class AssetParams(Section):
    vein_patterns: int = Field(ge=1)
    anatomical_fraction: float = Field(ge=0, le=1)
    hands: int = Field(ge=1)
    seed: Seed


class ViewParams(Section):
    groups: int = Field(ge=1)
    group_size: int = Field(ge=1)
    shared_hand_probability: float = Field(ge=0, le=1)
    pose_jitter: float = Field(ge=0)
    max_noise: float = Field(gt=0)
    min_noise: float = Field(gt=0)


class TrainingParams(Section):
    lr: float = Field(gt=0)
    weight_decay: float = Field(ge=0)
    warmup: Fraction
    device: Literal["auto", "cpu", "cuda"]
    seed: Seed


class VeinnetParams(TrainingParams):
    view_count: int = Field(ge=1)
    temperature: float = Field(gt=0)
    margin: Fraction


class DetectorParams(TrainingParams):
    veindeep: str
    warm_start: bool
    asset_count: int = Field(ge=8)
    step_counts: dict[str, PositiveInt]
    batch_size: int = Field(ge=2)
    max_gradient_norm: float = Field(gt=0)


def read_section[S: Section](model: type[S], key: str) -> S:
    return parse_section(model, read_yaml(PARAMS_FILE).get(key), PARAMS_FILE, key)
