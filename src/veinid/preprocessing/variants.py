"""The registries of preprocessing steps and of variants. A variant is a sequence of steps applied to the crop."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from veinid.preprocessing.bandpass import apply_bandpass
from veinid.preprocessing.bias import correct_bias
from veinid.preprocessing.center_roi import extract_center_mask, extract_center_roi
from veinid.preprocessing.clahe import apply_clahe
from veinid.preprocessing.crop import Crop
from veinid.preprocessing.ordinal import encode_ordinal, mark_vein_centers

# Each step maps a uint8 image, its boolean skin mask and the step's params to a uint8 image.
STEPS: dict[str, Callable[[np.ndarray, np.ndarray, Any], np.ndarray]] = {
    "bias": correct_bias,
    "clahe": apply_clahe,
    "code": encode_ordinal,
    "centres": mark_vein_centers,
    "bandpass": apply_bandpass,
    "roi": extract_center_roi,
}

# A step that changes the image's geometry must apply the same change to the mask.
MASK_TRANSFORMS: dict[str, Callable[[np.ndarray, Any], np.ndarray]] = {"roi": extract_center_mask}

VARIANTS: dict[str, tuple[str, ...]] = {
    "orig": (),
    "inhclahe": ("bias", "clahe"),
    "coded": ("bias", "clahe", "code"),
    "segment": ("bias", "clahe", "code", "centres"),
    "bandpass": ("bandpass",),
    "roi": ("roi",),
}


def apply_steps(image: np.ndarray, mask: np.ndarray, steps: Sequence[tuple[str, Any]]) -> np.ndarray:
    """Apply the (name, params) `steps` to a uint8 image in order, and return the result."""
    return transform_crop(Crop(image, mask), steps).image


def transform_crop(crop: Crop, steps: Sequence[tuple[str, Any]], align_mask: bool = True) -> Crop:
    """Apply the (name, params) `steps` in order. With `align_mask`, the mask follows each change of geometry."""
    image, mask = crop.image, crop.mask
    for name, params in steps:
        image = STEPS[name](image, mask, params)
        if align_mask and name in MASK_TRANSFORMS:
            mask = MASK_TRANSFORMS[name](mask, params)
    return Crop(image, mask)


def changes_geometry(variant: str) -> bool:
    return any(name in MASK_TRANSFORMS for name in VARIANTS[variant])
