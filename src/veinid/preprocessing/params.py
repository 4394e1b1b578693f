"""The `bias` and `variants` sections of params.yaml."""

from typing import Literal

from pydantic import Field, ValidationInfo, field_validator

from veinid.core.params import Section

CROP_SIZE = 224  # side of every cached image; lengths in these sections are in its pixels


class BiasParams(Section):
    sigma: float = Field(default=0.5, gt=0)
    n4: Literal["fast", "itk"] = "fast"
    shrink: int = Field(default=2, ge=1, le=16)
    levels: int = Field(default=3, ge=1, le=6)
    iterations: int = Field(default=50, ge=1)
    stretch: bool = True
    saturate: float = Field(default=0.5, ge=0, lt=50)


class ClaheParams(Section):
    tiles: int = Field(default=7, ge=1, le=32)
    clip: float = Field(default=4.0, gt=0)


class CodeParams(Section):
    sigma: float = Field(default=2.5, ge=0, le=32)
    threshold: float = Field(default=0.5, ge=0, lt=255)


class CentersParams(Section):
    valley: int = Field(default=12, ge=1, lt=CROP_SIZE)
    width: int = Field(default=5, ge=1, le=32)


class BandpassParams(Section):
    fine: float = Field(default=2.0, gt=0)
    coarse: float = Field(default=7.0, gt=0, le=CROP_SIZE, validate_default=True)
    contrast: float = Field(default=16.0, gt=0, le=CROP_SIZE)

    @field_validator("coarse")
    @classmethod
    def _validate_coarse(cls, coarse: float, info: ValidationInfo) -> float:
        fine = info.data.get("fine", 0)
        if coarse <= fine:
            raise ValueError(f"must be greater than fine ({fine})")
        return coarse


class RoiParams(Section):
    side: float = Field(default=0.6, ge=0.1, le=1)
    pixels: int = Field(default=181, ge=16, le=1024)


class VariantParams(Section):
    clahe: ClaheParams = ClaheParams()
    code: CodeParams = CodeParams()
    centres: CentersParams = CentersParams()
    bandpass: BandpassParams = BandpassParams()
    roi: RoiParams = RoiParams()
