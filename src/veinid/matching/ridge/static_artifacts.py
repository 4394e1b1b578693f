"""Detection of static sensor artifacts of any kind, which correlate in frame coordinates although the hands differ."""

import cv2
import numpy as np

from veinid.detection.hand import to_relative_box
from veinid.detection.resampling import warp_box
from veinid.matching.ridge.field import as_complex
from veinid.matching.ridge.params import FIELD_SIZE
from veinid.matching.ridge.significance import compute_significance
from veinid.matching.ridge.template import compute_template_box, unpack_templates

# Fitted to the development halves, to separate non-mated pairs under five kinds of artifact from clean mated pairs of
# a motionless hand.
MIN_ALIGNMENT_CORRELATION = 0.45  # under this, the alignment has moved the reference off its position in the frame
MIN_ALIGNMENT_GAIN = 5  # by this much, the score with aligned hands must exceed the score with aligned frames
# The largest outline distance of a motionless hand, as a piecewise linear function of a smaller gain.
ALIGNMENT_GAIN_KNOTS, MAX_OUTLINE_DISTANCES = (1, 2.8, MIN_ALIGNMENT_GAIN), (0.16, 0.295, 0.315)


def is_static_artifact(probe: np.ndarray, reference: np.ndarray, score: float, aligned_field: np.ndarray) -> bool:
    """Return whether superimposing the two frames explains `score`, although the outlines of the hands differ.

    `aligned_field` is the complex field of `reference` under the alignment that gave `score`.
    """
    same_sensor = probe["frame"].any() and np.array_equal(probe["frame"], reference["frame"])
    if not (same_sensor and probe["upright"] and reference["upright"]):  # a close-up has no outline
        return False
    probe_planes, reference_planes = unpack_templates([probe, reference])
    reference_planes[..., 3] = 1  # after the warp, this plane marks the pixels that the reference covers
    size = FIELD_SIZE, FIELD_SIZE
    relative_box = to_relative_box(compute_template_box(probe), compute_template_box(reference), size)
    reference_planes = warp_box(reference_planes, relative_box, size)
    rotation = complex(reference["across"] / probe["across"])
    reference_field = as_complex(reference_planes) * np.complex64((rotation / abs(rotation)) ** 2)
    probe_skin, reference_skin = probe_planes[..., 2], reference_planes[..., 2]
    first, second = (field * probe_skin * reference_planes[..., 3] for field in (aligned_field, reference_field))
    if np.vdot(first, second).real < MIN_ALIGNMENT_CORRELATION * np.linalg.norm(first) * np.linalg.norm(second):
        return False
    (frame_aligned_score,) = compute_significance(
        as_complex(probe_planes), probe_skin, reference_field[None], reference_skin[None]
    )
    alignment_gain = score - frame_aligned_score
    if alignment_gain >= MIN_ALIGNMENT_GAIN:
        return False
    max_distance = float(np.interp(alignment_gain, ALIGNMENT_GAIN_KNOTS, MAX_OUTLINE_DISTANCES))
    return _compute_outline_distance(probe_skin, reference_skin, reference_planes[..., 3]) > max_distance


def _compute_outline_distance(probe_skin: np.ndarray, reference_skin: np.ndarray, coverage: np.ndarray) -> float:
    """Return the median difference of the blurred skin weights along both outlines: 0 if they coincide.

    It is about 0.5 if they are apart. The median is robust to a thumb that moves while the hand does not.
    """
    probe_blurred, reference_blurred = (cv2.GaussianBlur(skin, (0, 0), 1.2) for skin in (probe_skin, reference_skin))
    on_outline = (np.abs(probe_blurred - 0.5) < 0.25) | (np.abs(reference_blurred - 0.5) < 0.25)
    # The border of either template is not part of the outline.
    on_outline &= cv2.erode(coverage, np.ones((9, 9)), borderValue=(0,)) > 0.99
    return float(np.median(np.abs(probe_blurred - reference_blurred)[on_outline])) if on_outline.any() else 0
