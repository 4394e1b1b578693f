"""The time from image files to all six variant caches, compared with one pass of SimpleITK's N4 at quarter size.

python -m benchmarks.preprocessing WILCHES_DIRECTORY
"""

import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk

from benchmarks.common import load_preset_settings, print_header, print_row, time_call
from veinid.core.files import read_array
from veinid.core.progress import map_parallel
from veinid.datasets import wilches
from veinid.detection.detect import detect_hand
from veinid.detection.image_io import read_frame
from veinid.detection.thresholding import compute_hand_mask
from veinid.preprocessing.bias import estimate_bias_field
from veinid.preprocessing.caches import cache_crops, cache_steps, cache_variants
from veinid.preprocessing.crop import crop_hand
from veinid.preprocessing.variants import VARIANTS

SETTINGS = load_preset_settings("wilches")
VEINID_LEVELS, ITK_LEVELS = SETTINGS.bias.levels, 4  # the default numbers of N4 fitting levels
LEVEL_PAIRS = [(VEINID_LEVELS, VEINID_LEVELS), (ITK_LEVELS, ITK_LEVELS), (VEINID_LEVELS, ITK_LEVELS)]  # (veinid, ITK)
TIMED_IMAGE_COUNT = 120  # for the baseline's time, which is extrapolated to the whole dataset
COMPARED_IMAGE_COUNT = 12  # for the agreement with full-size N4


def fit_itk_log_field(frame: np.ndarray, mask: np.ndarray, shrink_factor: int, levels: int = ITK_LEVELS) -> np.ndarray:
    """Return the (height, width) log bias field of N4 on one core, with SimpleITK's defaults except for `levels`."""
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    itk_image = sitk.GetImageFromArray(frame.astype(np.float32) + 1)
    itk_mask = sitk.GetImageFromArray(mask.astype(np.uint8))
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.SetMaximumNumberOfIterations([50] * levels)
    n4.Execute(sitk.Shrink(itk_image, [shrink_factor] * 2), sitk.Shrink(itk_mask, [shrink_factor] * 2))
    return sitk.GetArrayFromImage(n4.GetLogBiasFieldAsImage(itk_image))


def run_baseline(path: Path) -> np.ndarray:
    frame = read_frame(path)
    mask = compute_hand_mask(frame, SETTINGS.hand.threshold)
    return frame / np.exp(fit_itk_log_field(frame, mask, shrink_factor=4))


def build_all_caches(files: list[Path], output_directory: Path) -> None:
    images_file, masks_file, corrected_file = (
        output_directory / f"{name}.npy" for name in ("images", "masks", "corrected")
    )
    cache_crops(files, SETTINGS.hand, images_file, masks_file)
    cache_steps(read_array(images_file), read_array(masks_file), [("bias", SETTINGS.bias)], corrected_file)
    variants = [SETTINGS.build_preprocessing(name) for name in VARIANTS]
    cache_variants(images_file, masks_file, corrected_file, variants, output_directory / "variants")


def measure_agreement(path: Path) -> list[float]:
    """Return, for each of LEVEL_PAIRS, the correlation between veinid's and full-size N4's correction of one crop."""
    frame = read_frame(path)
    crop = crop_hand(frame, detect_hand(frame), SETTINGS.hand)
    image = crop.image.astype(np.float32)
    itk_fields = {
        levels: np.exp(fit_itk_log_field(image, crop.mask, 1, levels)) for levels in {VEINID_LEVELS, ITK_LEVELS}
    }
    correlations = []
    for veinid_levels, itk_levels in LEVEL_PAIRS:
        field = estimate_bias_field(image, crop.mask, SETTINGS.bias.model_copy(update={"levels": veinid_levels}))
        corrected, itk_corrected = image / field, image / itk_fields[itk_levels]
        correlations.append(np.corrcoef(corrected[crop.mask], itk_corrected[crop.mask])[0, 1])
    return correlations


def map_over_subset[Result](function: Callable[[Path], Result], files: list[Path], count: int) -> list[Result]:
    """Apply `function` to `count` evenly spaced files, in worker processes."""
    return list(map_parallel(function, files[:: len(files) // count][:count], description="N4", prefer="processes"))


def main(wilches_directory: Path) -> None:
    files = [wilches_directory / path for path in wilches.list_samples().path]
    # This call also starts the worker processes, so the baseline's time excludes their startup.
    correlations = np.array(map_over_subset(measure_agreement, files, COMPARED_IMAGE_COUNT))
    subset_seconds, _ = time_call(map_over_subset, run_baseline, files, TIMED_IMAGE_COUNT)
    baseline_seconds = subset_seconds * len(files) / TIMED_IMAGE_COUNT
    with TemporaryDirectory() as output_directory:
        veinid_seconds, _ = time_call(build_all_caches, files, Path(output_directory))
    print(
        f"All caches of {len(files)} images: {veinid_seconds:.0f} s. N4 at quarter size: {baseline_seconds:.0f} s. "
        f"Speedup: {baseline_seconds / veinid_seconds:.1f}×"
    )
    print_header("veinid levels", "Full-size N4 levels", f"Mean correlation of {len(correlations)} images", "Minimum")
    for levels, pair_correlations in zip(LEVEL_PAIRS, correlations.T, strict=True):
        print_row(*levels, f"{pair_correlations.mean():.4f}", f"{pair_correlations.min():.4f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
