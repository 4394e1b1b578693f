"""The `hand` section of params.yaml."""

from typing import Literal

from pydantic import Field

from veinid.core.params import Section


class HandParams(Section):
    """Detection and cropping: the first three keys configure the detector, and the others the crop."""

    finder: Literal["learned", "threshold"] = "learned"
    detector_version: Literal[1, 2] = 2
    threshold: float = Field(default=0.2, gt=0, lt=1)
    upright: bool = True
    crop: Literal["pose", "back", "mask"] = "pose"
    width: float = Field(default=2.2, gt=0, le=8)
    length: float = Field(default=2.4, gt=0, le=8)
    offset: float = Field(default=-0.05, ge=-2, le=2)
    back_length: float = Field(default=2.7, gt=0, le=8)
    padding: float = Field(default=1.04, ge=0.5, le=2)
