"""The `matchers.ridge` section of params.yaml. Lengths are in ROI pixels; a hand is about 85 wide."""

from typing import ClassVar, Self

from pydantic import Field

from veinid.core.params import Section

FIELD_SIZE = 64  # side length, in pixels, of the ridge field that a template stores


class RidgeParams(Section):
    input: ClassVar[str] = "raw"  # the matcher extracts its own ROI from the unprocessed frame

    sigma: float = Field(default=1.8, ge=0.5, le=8)
    contrast: float = Field(default=6.0, ge=1, le=64)
    power: float = Field(default=0.6, gt=0, le=1)
    turn: float = Field(default=16.0, ge=0, le=180)
    zoom: float = Field(default=0.12, ge=0, le=0.5)
    reach: float = Field(default=14.0, ge=0, le=40)
    refine: float = Field(default=0.43, ge=0, lt=1)
    bend: float = Field(default=3.0, gt=0, le=16)

    def with_full_rotation(self) -> Self:
        """Return a copy for close-ups and format-1 templates, whose angle is unknown and center less certain."""
        return self.model_copy(update={"turn": 180, "reach": max(self.reach, 23)})

    def with_wide_refinement(self) -> Self:
        """Return a copy that aligns far more pairs: a gallery compares few, and sensor artifacts weaken veins."""
        return self.model_copy(update={"refine": min(self.refine, 0.33)})


DEFAULT_RIDGE_PARAMS = RidgeParams()
