"""The `vgg`, `pooling` and `svm` sections of params.yaml."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from veinid.core.params import Section, Seed

ConvLayer = Literal["conv5_1", "conv5_2", "conv5_3"]
CONV_LAYERS: tuple[ConvLayer, ...] = get_args(ConvLayer)
VGG_FILE = "vgg.safetensors"  # beside the activations, and in each run directory


class VggParams(Section):
    weights: str = Field(default="imagenet", min_length=1)
    precision: Literal["mixed", "fp32"] = "mixed"
    winograd: bool = True


class PoolingParams(Section):
    layer: ConvLayer = "conv5_2"
    positive_peaks: bool = True
    resize: Literal["average", "max"] = "average"
    descriptor: Literal["cross", "paired"] = "cross"
    power: float = Field(default=0.5, gt=0, le=1)
    unit_length: bool = True
    words: int = Field(default=16, ge=1, le=256)
    codebook_sample: int = Field(default=20_000, ge=1)
    variance_floor: float = Field(default=1e-3, gt=0)
    tolerance: float = Field(default=1e-2, gt=0)
    seed: Seed = 0


class SvmParams(Section):
    components: int = Field(default=500, ge=1)
    candidates: list[Annotated[int, Field(ge=1)]] = Field(default=[])
    whiten: float = Field(default=0.5, ge=0, le=1)
    c: float = Field(default=128.0, gt=0)
    gamma: float = Field(default=0.0078, gt=0)
    scaling: Literal["spread", "range"] = "spread"
    spread: float = Field(default=64.0, gt=0)
    machines: Literal["rest", "pairs"] = "rest"
    seed: Seed = 0
