"""The configuration of a variant, which is stored with a trained method to preprocess new images identically."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from veinid.core.params import Section
from veinid.detection.detect import detect_hand
from veinid.detection.params import HandParams
from veinid.preprocessing.crop import Crop, crop_hand
from veinid.preprocessing.params import (
    BandpassParams,
    BiasParams,
    CentersParams,
    ClaheParams,
    CodeParams,
    RoiParams,
    VariantParams,
)
from veinid.preprocessing.variants import VARIANTS, changes_geometry, transform_crop


class PreprocessingConfig(Section):
    """The params of one variant.

    Steps that the variant does not use are None, so that a change to their params does not cause retraining.
    """

    variant: str
    hand: HandParams
    bias: BiasParams | None = None
    clahe: ClaheParams | None = None
    code: CodeParams | None = None
    centres: CentersParams | None = None
    bandpass: BandpassParams | None = None
    roi: RoiParams | None = None
    own: dict[str, dict[str, Any]] | None = None  # params of the plugin steps in a study's methods/
    align_mask: bool | None = None  # absent from runs of 0.6 and earlier, which kept the crop's mask after `roi`

    @classmethod
    def from_sections(
        cls,
        variant: str,
        hand: HandParams,
        bias: BiasParams,
        variants: VariantParams,
        plugin_params: Mapping[str, Any] = {},
    ) -> Self:
        """Build the config of `variant` from the sections of params.yaml. `plugin_params` is keyed by step name."""
        step_names = VARIANTS[variant]
        builtin_params = {"bias": bias, **dict(variants)}
        builtin_steps = {name: builtin_params[name] for name in step_names if name in builtin_params}
        plugin_steps = {name: plugin_params[name] for name in step_names if name not in builtin_params}
        align_mask = changes_geometry(variant) or None
        return cls(variant=variant, hand=hand, own=plugin_steps or None, align_mask=align_mask, **builtin_steps)

    @property
    def steps(self) -> list[tuple[str, Any]]:
        """Return the (name, params) of each step, in order."""
        step_params = dict(self) | (self.own or {})
        return [(name, step_params[name]) for name in VARIANTS[self.variant]]

    def process_frame(self, frame: np.ndarray) -> Crop:
        """Detect and crop the hand in a raw frame, and return its variant. Raise UnusableImage if it is rejected."""
        return self.process_crop(crop_hand(frame, detect_hand(frame, self.hand), self.hand))

    def process_crop(self, crop: Crop) -> Crop:
        """Return the variant of `crop`, with its skin mask."""
        return transform_crop(crop, self.steps, bool(self.align_mask))
