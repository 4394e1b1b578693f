"""Image caches. Each is a .npy file of shape (image_count, CROP_SIZE, CROP_SIZE), in the order of the samples table."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from veinid.core.files import read_array, write_array
from veinid.core.progress import WorkerBackend, map_parallel
from veinid.detection.image_io import read_frame
from veinid.detection.params import HandParams
from veinid.detection.results import DetectionResult, try_detect_hand
from veinid.preprocessing.config import PreprocessingConfig
from veinid.preprocessing.crop import Crop, crop_hand
from veinid.preprocessing.params import CROP_SIZE
from veinid.preprocessing.variants import VARIANTS, apply_steps, changes_geometry

EMPTY_CROP = Crop(np.zeros((CROP_SIZE, CROP_SIZE), np.uint8), np.zeros((CROP_SIZE, CROP_SIZE), bool))


def cache_crops(
    frame_files: Sequence[Path], params: HandParams, crops_file: Path, masks_file: Path
) -> list[DetectionResult]:
    """Detect the hand in each file, write the crops and their masks, and return the detection results.

    An empty mask marks a failure to acquire.
    """

    def detect_and_crop(frame_file: Path) -> tuple[DetectionResult, Crop]:
        frame = read_frame(frame_file)
        detection = try_detect_hand(frame, params)
        return detection, EMPTY_CROP if isinstance(detection, str) else crop_hand(frame, detection, params)

    detections, crops = zip(*map_parallel(detect_and_crop, frame_files, description="locate"), strict=True)
    write_array(crops_file, np.stack([crop.image for crop in crops]))
    write_array(masks_file, np.stack([crop.mask for crop in crops]))
    return list(detections)


def cache_steps(images: np.ndarray, masks: np.ndarray, steps: Sequence[tuple[str, Any]], output_file: Path) -> None:
    """Apply the (name, params) `steps` to each image, and write the results. An image with an empty mask is copied."""
    # N4's many small operations hold the GIL. The other steps take less time than starting a process.
    backend: WorkerBackend = "processes" if "bias" in dict(steps) else "threads"
    process_image = partial(_apply_steps_if_acquired, steps)
    results = map_parallel(process_image, images, masks, description=output_file.stem, prefer=backend)
    write_array(output_file, np.stack(list(results)))


def cache_variants(
    crops_file: Path,
    masks_file: Path,
    corrected_crops_file: Path,
    configs: Sequence[PreprocessingConfig],
    output_directory: Path,
) -> None:
    """Write `<variant>.npy` for each config, starting from the longest prefix of its steps that is already cached."""
    cache_files: dict[tuple[str, ...], Path] = {(): crops_file, ("bias",): corrected_crops_file}
    for config in sorted(configs, key=lambda config: len(config.steps)):
        step_names = VARIANTS[config.variant]
        cached_prefix = max((prefix for prefix in cache_files if step_names[: len(prefix)] == prefix), key=len)
        remaining_steps = config.steps[len(cached_prefix) :]
        output_file = output_directory / f"{config.variant}.npy"
        cache_steps(read_array(cache_files[cached_prefix]), read_array(masks_file), remaining_steps, output_file)
        if not changes_geometry(config.variant):  # otherwise `masks_file` does not match this cache
            cache_files[step_names] = output_file


def measure_contrast(cache_file: Path) -> float:
    """Return the mean over the images of the standard deviation of their gray levels."""
    return round(float(np.mean([cv2.meanStdDev(image)[1] for image in read_array(cache_file)])), 2)


def _apply_steps_if_acquired(steps: Sequence[tuple[str, Any]], image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return apply_steps(image, mask, steps) if mask.any() else image
