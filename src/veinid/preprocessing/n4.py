"""N4 (Tustison et al., 2010) for a square image, with ITK's constants.

On a pixel grid the B-spline fit separates into two small matrix products, which ITK's scattered-point fit cannot use.
"""

from functools import cache

import numpy as np

HISTOGRAM_BINS = 200
FFT_LENGTH = 512  # of the zero-padded histogram
BIAS_FWHM = 0.15  # full width at half maximum of the Gaussian by which the bias blurs the log histogram
WIENER_NOISE = 0.01
CONVERGENCE_TOLERANCE = 0.001  # standard deviation of an update to the log field


def fit_log_bias(log_image: np.ndarray, mask: np.ndarray, level_count: int, max_iterations: int) -> np.ndarray:
    """Return the log bias field of a square log image under a boolean mask, (side, side) float64.

    Each iteration sharpens the histogram, and adds a B-spline fit of the residual to the field. Each level doubles the
    resolution of the spline, and runs up to `max_iterations`.
    """
    log_field, residual = np.zeros(mask.shape), np.zeros(mask.shape)
    log_values = log_image[mask]
    if not log_values.size or np.ptp(log_values) < 1e-6:
        return log_field
    for level in range(level_count):
        basis, fit_weights = _build_spline_basis(len(mask), 2**level)
        support = np.maximum((basis**2).T @ mask @ basis**2, 1e-30)
        for _ in range(max_iterations):
            corrected = log_values - log_field[mask]
            residual[mask] = corrected - _estimate_unbiased_values(corrected)
            control_points = fit_weights.T @ residual @ fit_weights / support
            update = basis @ control_points @ basis.T
            log_field += update
            if update[mask].std() < CONVERGENCE_TOLERANCE:
                break
    return log_field


def _estimate_unbiased_values(values: np.ndarray) -> np.ndarray:
    """Return the expectation of each log value without bias, given the sharpened (deconvolved) histogram."""
    min_value = values.min()
    bin_width = (values.max() - min_value) / (HISTOGRAM_BINS - 1)
    bin_position = (values - min_value) / bin_width + (FFT_LENGTH - HISTOGRAM_BINS) // 2
    lower_bin = bin_position.astype(int)
    upper_bin, upper_weight = lower_bin + 1, bin_position - lower_bin
    histogram = np.bincount(lower_bin, 1 - upper_weight, FFT_LENGTH) + np.bincount(upper_bin, upper_weight, FFT_LENGTH)

    # Wiener deconvolution by the Gaussian that models the bias.
    bins, sigma = np.arange(FFT_LENGTH), BIAS_FWHM / bin_width / np.sqrt(8 * np.log(2))
    gaussian = np.exp(-0.5 * (np.minimum(bins, FFT_LENGTH - bins) / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))
    kernel_spectrum = np.fft.rfft(gaussian).real
    sharpened = np.fft.irfft(np.fft.rfft(histogram) * kernel_spectrum / (kernel_spectrum**2 + WIENER_NOISE)).clip(0)

    moment, mass = np.fft.irfft(np.fft.rfft([sharpened * bins, sharpened]) * kernel_spectrum)
    shift = moment / np.maximum(mass, 1e-12) - bins
    return values + bin_width * (shift[lower_bin] + upper_weight * (shift[upper_bin] - shift[lower_bin]))


@cache
def _build_spline_basis(side: int, span_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the cubic B-spline basis along one axis, and the weights of the local fit of Lee et al. (1997).

    Both are (side, span_count + 3) float64.
    """
    distance = np.abs(np.linspace(0, span_count, side)[:, None] - np.arange(-1, span_count + 2))
    basis = ((2 - distance).clip(0) ** 3 - 4 * (1 - distance).clip(0) ** 3) / 6
    return basis, basis**3 / (basis**2).sum(1, keepdims=True)
