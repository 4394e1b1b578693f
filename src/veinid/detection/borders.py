"""Uniform borders and letterbox bars that software adds to a frame. They are common to all subjects, and never skin."""

from dataclasses import replace

import numpy as np

from veinid.detection.hand import Hand

BORDER_TOLERANCE = 0.02  # a row or column is a border if it varies by at most this fraction of the frame's gray range


def find_content_region(frame: np.ndarray) -> tuple[slice, slice]:
    """Return the row and column slices inside the border. A frame that is nearly all border is not trimmed."""
    tolerance = BORDER_TOLERANCE * np.ptp(frame)
    rows = _find_content_rows(frame, tolerance)
    return rows, _find_content_rows(frame[rows].T, tolerance)


def _find_content_rows(image: np.ndarray, tolerance: float) -> slice:
    nonuniform_rows = np.flatnonzero(np.ptp(image, axis=1) > tolerance).tolist()
    if len(nonuniform_rows) > len(image) / 4:
        return slice(nonuniform_rows[0], nonuniform_rows[-1] + 1)
    return slice(0, len(image))


def remove_border(hand: Hand, frame: np.ndarray) -> Hand:
    """Return `hand` with the frame's border cleared from its skin map. The black level of `frame` must be 0.

    The refinement network can segment a thin, bright border as part of the arm.
    """
    edges = frame[0], frame[-1], frame[:, 0], frame[:, -1]
    if not any(np.ptp(edge) < BORDER_TOLERANCE * edge.mean() for edge in edges):
        return hand
    rows, columns = find_content_region(frame)
    unit_y, unit_x = (np.indices(hand.skin.shape) + 0.5) / len(hand.skin)
    x, y = np.tensordot(hand.skin_box, [unit_x, unit_y, np.ones_like(unit_y)], 1)
    margin = np.hypot(*hand.skin_box[:, 0]) / len(hand.skin) / 2  # half a pixel of the skin map
    content_mask = (columns.start + margin < x) & (x < columns.stop - margin)
    content_mask &= (rows.start + margin < y) & (y < rows.stop - margin)
    return replace(hand, skin=hand.skin * content_mask)
