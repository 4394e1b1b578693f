"""An overlay of two aligned vein patterns, for visual inspection."""

import cv2
import numpy as np

from veinid.detection.mask_ops import to_uint8
from veinid.matching.ridge.field import as_complex, as_planes

PANEL_SIZE = 384
GREEN, MAGENTA = np.array([0, 1, 0]), np.array([1, 0, 1])


def draw_overlay(probe: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return a (PANEL_SIZE, 3 * PANEL_SIZE, 3) uint8 RGB image of two complex fields.

    The panels show the probe in green, the reference in magenta, and their sum, which is white where they agree.
    """
    probe_panel = _render_magnitude(probe)[..., None] * GREEN
    reference_panel = _render_magnitude(reference)[..., None] * MAGENTA
    image = to_uint8(255 * np.hstack([probe_panel, reference_panel, probe_panel + reference_panel]))
    for panel_index, caption in enumerate(("probe", "enrolled, aligned", "both")):
        origin = panel_index * PANEL_SIZE + 10, 24
        cv2.putText(image, caption, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255,) * 3, 1, cv2.LINE_AA)
    return image


def _render_magnitude(field: np.ndarray) -> np.ndarray:
    """Return the field's magnitude at (PANEL_SIZE, PANEL_SIZE), with its contrast stretched to the range 0 to 1."""
    upsampled = cv2.resize(as_planes(field), (PANEL_SIZE, PANEL_SIZE), interpolation=cv2.INTER_CUBIC)
    magnitude = np.abs(as_complex(upsampled))
    return np.clip(1.6 * magnitude / np.percentile(magnitude, 99).clip(1e-6) - 0.6, 0, 1)
