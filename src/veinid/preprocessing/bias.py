"""Inhomogeneity correction with N4 (Tustison et al., 2010): steps a to c of Lefkovits et al."""

import cv2
import numpy as np

from veinid.detection.mask_ops import blur_masked, stretch_contrast, to_uint8
from veinid.preprocessing.n4 import fit_log_bias
from veinid.preprocessing.params import BiasParams


def denoise(image: np.ndarray, mask: np.ndarray, params: BiasParams) -> np.ndarray:
    """Return the image after a masked 3×3 Gaussian blur, float32."""
    return blur_masked(image, mask, params.sigma, kernel_size=3)


def estimate_bias_field(image: np.ndarray, mask: np.ndarray, params: BiasParams) -> np.ndarray:
    """Return the smooth multiplicative illumination of a square float32 image, with the same shape and dtype.

    The field is fitted to a copy that is downsampled by `params.shrink`.
    """
    side = len(image) // params.shrink
    mask_fraction = cv2.resize(mask.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)
    masked_image = cv2.resize(image * mask, (side, side), interpolation=cv2.INTER_AREA)
    downsampled = np.maximum(masked_image / np.maximum(mask_fraction, 1e-6), 1)
    fit = fit_log_bias_itk if params.n4 == "itk" else fit_log_bias
    log_field = fit(np.log(downsampled), mask_fraction > 0.5, params.levels, params.iterations).astype(np.float32)
    return np.exp(cv2.resize(log_field, image.shape, interpolation=cv2.INTER_CUBIC))


def fit_log_bias_itk(log_image: np.ndarray, mask: np.ndarray, level_count: int, max_iterations: int) -> np.ndarray:
    """Return the log bias field from SimpleITK's N4, the reference implementation for `n4.fit_log_bias`."""
    import SimpleITK as sitk

    itk_image = sitk.GetImageFromArray(np.exp(log_image, dtype=np.float32))
    n4_filter = sitk.N4BiasFieldCorrectionImageFilter()
    n4_filter.SetNumberOfThreads(1)  # the caller parallelizes over images
    n4_filter.SetMaximumNumberOfIterations([max_iterations] * level_count)
    n4_filter.Execute(itk_image, sitk.GetImageFromArray(mask.astype(np.uint8)))
    return sitk.GetArrayFromImage(n4_filter.GetLogBiasFieldAsImage(itk_image))


def correct_bias(image: np.ndarray, mask: np.ndarray, params: BiasParams) -> np.ndarray:
    """Return the bias-corrected uint8 image: over the full range if `params.stretch`, else with its original mean."""
    denoised = denoise(image, mask, params)
    corrected = denoised / estimate_bias_field(denoised, mask, params)
    if params.stretch:
        return stretch_contrast(corrected, mask, params.saturate)
    # N4 determines the field only up to a factor.
    return to_uint8(corrected * (denoised[mask].mean() / max(corrected[mask].mean(), 1e-6))) * mask
