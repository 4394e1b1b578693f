"""The `matchers` section of params.yaml. Lengths are in pixels of the 224×224 crops."""

from pydantic import Field

from veinid.core.params import Section


class MatcherParams(Section):
    """The base class of a matcher's params. `input` names the preprocessing variant that the matcher reads."""

    input: str = "bandpass"


class KeypointParams(MatcherParams):
    keypoints: int = Field(default=200, ge=2, le=2000)  # maximum count per template
    threshold: float = Field(default=0.02, ge=0)  # minimum detector response
    ratio: float = Field(default=0.85, gt=0, le=1)  # threshold of Lowe's ratio test
    radius: float = Field(default=30.0, gt=0)  # maximum displacement between matched keypoints


class SiftParams(KeypointParams):
    edge_threshold: float = Field(default=20.0, gt=0)  # twice Lowe's, since veins are edges


class AsiftParams(SiftParams):
    tilts: int = Field(default=1, ge=1, le=5)  # one level is enough for a hand that faces the camera


class ShiftParams(MatcherParams):
    reach: int = Field(default=28, ge=0, le=80)  # maximum shift along each axis
    step: int = Field(default=4, ge=1, le=32)  # spacing of the shifts
    stride: int = Field(default=6, ge=1, le=32)  # spacing of the compared pixels


class PatternParams(ShiftParams):
    radius: int = Field(default=8, ge=1, le=64)  # distance from the center pixel to its neighbors


class TernaryParams(PatternParams):
    tolerance: float = Field(default=20.0, ge=0, lt=255)  # in gray levels


class CurvatureParams(ShiftParams):
    sigma: float = Field(default=4.0, ge=0.5, le=32)  # of the Gaussian smoothing
    width: int = Field(default=5, ge=1, le=32)  # of the dilated center lines
