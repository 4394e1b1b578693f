"""Removal of flicker: periodic bands along a frame's rows or columns, from a rolling shutter under pulsed light.

The bands are estimated from one image, so their phase may differ in every frame. Unlike a vein, a band has the same
amplitude and phase across the whole hand.
"""

import numpy as np

from veinid.detection.mask_ops import blur_masked

NOISE_SIGMA, SHADING_SIGMA = 1, 5  # in pixels
MIN_PERIOD, MAX_PERIOD = 3, 34  # in pixels; the matcher's band-pass filter removes other periods
OUTLIER_RATIO = 3  # stronger detail, relative to the median, is clipped
FFT_LENGTH = 512
PEAK_HALF_WIDTH = 3  # in frequency bins
STRIP_COUNT = 8  # strips of equal area across the bands, each of which gives one estimate
HARMONIC_COUNT = 3  # pulsed light is not sinusoidal
# Fitted so that no clean image of the development sets has flicker.
MIN_AMPLITUDE = 0.008  # of the log brightness
# Bands are flicker if the strips agree on them, or if they explain much of the detail, as they do over faint veins.
MIN_SIGNAL_TO_NOISE_RATIO = 3.2
MIN_EXPLAINED_VARIANCE = 0.3


def remove_flicker(image: np.ndarray, interior: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Return the square float32 `image` of the frame's region `box` without flicker, or unchanged if it has none.

    `interior` is the boolean mask of the skin that the flicker is estimated from.
    """
    if np.count_nonzero(interior) < 100 * STRIP_COUNT:
        return image
    detail = _extract_detail(np.log(image + 1), interior)
    limit = OUTLIER_RATIO * np.median(np.abs(detail))
    detail = detail.clip(-limit, limit)
    # The frame's x and y at each pixel, in pixels of `image`.
    x, y = np.tensordot(box[:, :2] / np.hypot(*box[:, 0]), np.indices(image.shape)[::-1], 1)
    for across, along in ((y, x), (x, y)):
        if frequency := _find_band_frequency(detail, across[interior], along[interior]):
            return image * np.exp(-_fit_bands(detail, interior, 2 * np.pi * frequency * across))
    return image


def _extract_detail(image: np.ndarray, interior: np.ndarray) -> np.ndarray:
    """Return the band-pass filtered pixels of `interior`. The second pass removes the curvature of the shading."""
    image = blur_masked(image, interior, NOISE_SIGMA)
    for _ in range(2):
        image = image - blur_masked(image, interior, SHADING_SIGMA)
    return image[interior]


def _find_band_frequency(detail: np.ndarray, across: np.ndarray, along: np.ndarray) -> float | None:
    """Return the frequency of the bands in cycles per pixel of the coordinate `across`, or None if there are none."""
    strips = np.searchsorted(np.quantile(along[::7], np.arange(1, STRIP_COUNT) / STRIP_COUNT), along)
    bins = strips * FFT_LENGTH + np.rint(2 * (across - across.min())).astype(int)  # half a pixel each
    profiles = np.bincount(bins, detail, STRIP_COUNT * FFT_LENGTH).reshape(STRIP_COUNT, -1)
    amplitudes = np.fft.rfft(profiles, 2 * FFT_LENGTH) * (2 * STRIP_COUNT / len(detail))
    frequencies = np.fft.rfftfreq(2 * FFT_LENGTH, 0.5)
    mean_amplitudes = np.abs(amplitudes.mean(0)) * (frequencies >= 1 / MAX_PERIOD) * (frequencies <= 1 / MIN_PERIOD)
    peak = np.argmax(mean_amplitudes - amplitudes.std(0))
    amplitude = mean_amplitudes[peak]
    strips_agree = amplitude >= MIN_SIGNAL_TO_NOISE_RATIO * amplitudes[:, peak].std()
    is_dominant = amplitude**2 / 2 >= MIN_EXPLAINED_VARIANCE * detail.var()
    if amplitude < MIN_AMPLITUDE or not (strips_agree or is_dominant):
        return None
    # The strips' deviation detects the bands, but displaces the peak.
    is_near_peak = np.abs(np.arange(len(frequencies)) - peak) <= PEAK_HALF_WIDTH
    return float(frequencies[np.argmax(mean_amplitudes * is_near_peak)])


def _fit_bands(detail: np.ndarray, interior: np.ndarray, phase: np.ndarray) -> np.ndarray:
    """Return the periodic function of `phase` whose detail is the least-squares fit to `detail`."""
    harmonics = range(1, HARMONIC_COUNT + 1)
    waves = np.float32([function(harmonic * phase) for harmonic in harmonics for function in (np.cos, np.sin)])
    wave_details = np.array([_extract_detail(wave, interior) for wave in waves])
    return np.tensordot(np.linalg.lstsq(wave_details.T, detail, rcond=0.05)[0], waves, 1)
