"""The statistical significance of the correlation of two aligned fields.

A given correlation is weak evidence between two simple patterns, and strong evidence between two detailed ones.
Fisher's z over its standard error accounts for that, so one threshold suits sharp and noisy sensors, and any overlap.
"""

import cv2
import numpy as np

from veinid.matching.ridge.field import as_planes

MAX_CORRELATION = 0.99  # correlations are capped, so that an image has a finite score against itself


def compute_significance(
    probe: np.ndarray, probe_skin: np.ndarray, fields: np.ndarray, skins: np.ndarray
) -> np.ndarray:
    """Return the (n,) float32 score of each aligned reference field, over the skin that it shares with the probe.

    `probe` is a (FIELD_SIZE, FIELD_SIZE) complex64 field and `probe_skin` its float32 skin weights. `fields` and
    `skins` stack the same for n references.
    """
    masked_probes, masked_references = probe * skins, fields * probe_skin
    probe_power, reference_power = compute_power_spectra(masked_probes), compute_power_spectra(masked_references)
    energies = probe_power.sum((1, 2)) * reference_power.sum((1, 2)) + 1e-9
    inner_products = _compute_inner_products(as_planes(masked_probes), as_planes(masked_references))
    correlation = probe.size * inner_products / np.sqrt(energies)
    # Bartlett's formula: the chance correlation of unrelated fields grows with the overlap of their spectra.
    shared_skin = skins * probe_skin
    shared_area = _compute_inner_products(shared_skin, shared_skin)
    spectral_overlap = _compute_inner_products(probe_power, reference_power) + 1e-9
    effective_sample_size = 2 * shared_area / probe.size * energies / spectral_overlap
    return np.arctanh(correlation.clip(0, MAX_CORRELATION)) * np.sqrt(effective_sample_size)


def compute_power_spectra(fields: np.ndarray) -> np.ndarray:
    """Return the float32 power spectrum of each of (n, height, width) complex fields, in the same shape."""
    spectra = np.stack([cv2.dft(planes) for planes in as_planes(fields)])
    return spectra[..., 0] ** 2 + spectra[..., 1] ** 2


def _compute_inner_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the (n,) inner products of the corresponding items of two (n, ...) arrays."""
    return np.vecdot(left.reshape(len(left), -1), right.reshape(len(right), -1))
