"""Miura's template matching: the best overlap of the reference's central window with the shifted probe."""

from itertools import product
from math import gcd

import numpy as np

from veinid.core.progress import iter_with_progress
from veinid.matching.params import ShiftParams


def downsample_planes(planes: np.ndarray, params: ShiftParams) -> np.ndarray:
    """Return (planes, side, side) `planes` without the rows and columns that no shift compares."""
    factor = _compute_downsampling_factor(params)
    return planes[:, ::factor, ::factor].copy()


def _compute_downsampling_factor(params: ShiftParams) -> int:
    return gcd(params.reach, params.step, params.stride)


def compare_planes(probes: list[np.ndarray], references: list[np.ndarray], params: ShiftParams) -> np.ndarray:
    """Return (probes, references) float32 scores: the maximum over the shifts of 2·Σab / (Σa² + Σb²).

    The templates come from `downsample_planes`, and the sums run over every `params.stride`-th pixel of the crop.
    For vein maps the score is twice Miura's ratio, and for planes of ±1 it is 1 - 2 × the Hamming distance.
    """
    import torch

    factor = _compute_downsampling_factor(params)
    max_shift, shift_step, stride = (length // factor for length in (params.reach, params.step, params.stride))
    window_size = references[0].shape[-1] - 2 * max_shift

    def extract_windows(templates: list[np.ndarray], dy: int, dx: int) -> torch.Tensor:
        rows, columns = (slice(max_shift + shift, max_shift + shift + window_size, stride) for shift in (dy, dx))
        return torch.from_numpy(np.stack([planes[:, rows, columns] for planes in templates])).flatten(1).float()

    reference_windows = extract_windows(references, 0, 0)
    reference_energy = reference_windows.abs().sum(1)  # |b| = b² for values of -1, 0 and 1
    scores = torch.full((len(probes), len(references)), -1.0)
    shifts = range(-(max_shift // shift_step) * shift_step, max_shift + 1, shift_step)
    for dy, dx in iter_with_progress(list(product(shifts, shifts)), "compare"):
        probe_windows = extract_windows(probes, dy, dx)
        total_energy = (probe_windows.abs().sum(1, keepdim=True) + reference_energy).clamp(min=1)
        scores = torch.maximum(scores, 2 * (probe_windows @ reference_windows.T) / total_energy)
    return scores.numpy()
