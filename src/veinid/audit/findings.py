"""The two steps of the audit: measure each image once, and then compare the measurements across the dataset."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from veinid.audit.label_errors import find_label_errors
from veinid.audit.mated_scores import Finding, MatedScores, find_near_duplicates
from veinid.core.errors import UserError, format_truncated_list
from veinid.core.progress import map_parallel
from veinid.detection.exposure import Exposure
from veinid.detection.image_io import compute_pixel_digest, read_frame
from veinid.detection.quality import SampleQuality
from veinid.detection.quality_score import MIN_ENROLLMENT_QUALITY, assess_quality
from veinid.detection.results import DetectionResult, try_detect_hand
from veinid.detection.roi import extract_roi
from veinid.matching.ridge.noise_model import SensorNoiseModel
from veinid.matching.ridge.params import RidgeParams
from veinid.matching.ridge.template import build_template, get_frame_size

MAX_SATURATED_FRACTION = 0.2  # of the skin
MIN_GRAY_LEVEL = 32  # of the skin
MIN_RELATIVE_GRAY_LEVEL = 0.45  # relative to the dataset's median
MIN_RELATIVE_SHARPNESS = 0.6  # relative to the dataset's median
MIN_RELATIVE_CONTRAST = 0.5  # relative to the same hand's median, since vein contrast varies between hands
MEASUREMENT_COLUMNS = [
    "kind",  # the kind of the finding, if the image is unusable
    "fault",  # the reason, if the image is unusable
    "found",  # the DetectionResult
    "digest",  # of the pixels
    "bits",  # per pixel, as stored
    "grey",  # the median gray level of the skin
    "saturated",  # the saturated fraction of the skin
    "sharpness",
    "contrast",
    "quality",  # the Quality
    "ink",  # whether an opaque overlay occludes part of the skin
    "template",  # of the ridge matcher
]


def measure_samples(
    samples: pd.DataFrame, params: RidgeParams, detections: Sequence[DetectionResult] | None = None
) -> pd.DataFrame:
    """Return the columns `sample`, `path` (which can be opened) and `hand` of `samples`, with MEASUREMENT_COLUMNS.

    `detections` has the detector's result for each sample. If it is None, the detector runs here.
    """
    known_detections = [None] * len(samples) if detections is None else detections
    rows = map_parallel(partial(_measure_sample, params), samples.path, known_detections, description="measure")
    return samples[["sample", "path", "hand"]].join(pd.DataFrame(rows, samples.index, MEASUREMENT_COLUMNS))


def audit_samples(measurements: pd.DataFrame, params: RidgeParams) -> list[Finding]:
    """Return every finding in the output of `measure_samples`."""
    unusable = measurements.dropna(subset="fault")
    findings = [Finding(row.kind, [row.sample], row.fault) for row in unusable.itertuples()]
    findings += _find_duplicates(measurements)

    usable = measurements[measurements.fault.isna()]
    noise_model = SensorNoiseModel.fit(list(usable.hand), list(usable.template), params)
    findings += _find_sensor_artifacts(usable, noise_model)
    usable = usable.assign(template=[noise_model.denoise(template) for template in usable.template])

    def score_mated_pairs(hand_samples: pd.DataFrame) -> MatedScores:
        return MatedScores.from_images(hand_samples, params.with_wide_refinement())

    samples_by_hand = [samples for _, samples in usable.drop_duplicates(["hand", "digest"]).groupby("hand")]
    with threadpool_limits(1):  # the hands are processed in parallel instead
        scores_by_hand = list(map_parallel(score_mated_pairs, samples_by_hand, description="mated comparisons"))
        findings += find_near_duplicates(scores_by_hand)
        findings += find_label_errors(scores_by_hand, params)
    findings += _find_low_quality_samples(usable)
    return findings


def get_quality_by_sample(measurements: pd.DataFrame) -> dict[str, float]:
    """Return the quality score of each usable sample in the output of `measure_samples`."""
    return {row.sample: row.quality.score for row in measurements.dropna(subset="quality").itertuples()}


def _measure_sample(params: RidgeParams, path: str | Path, detection: DetectionResult | None) -> dict[str, object]:
    try:
        frame = read_frame(Path(path))
    except UserError as error:
        return {"kind": "unreadable", "fault": str(error).removeprefix(f"{path} ")}
    detection = detection or try_detect_hand(frame)
    row = {"found": detection, "digest": compute_pixel_digest(frame), "bits": 8 * frame.itemsize}
    if isinstance(detection, str):
        return row | {"kind": "no hand", "fault": detection}
    roi = extract_roi(frame, detection)
    quality = SampleQuality.from_roi(roi)
    return row | {
        "grey": Exposure.from_frame(frame, detection).median,
        "saturated": quality.saturated_fraction,
        "sharpness": quality.sharpness,
        "contrast": quality.contrast,
        "quality": assess_quality(roi),
        "ink": roi.occlusion_mask.any(),
        "template": build_template(roi, params),
    }


def _find_duplicates(measurements: pd.DataFrame) -> Iterator[Finding]:
    for _, duplicates in measurements.groupby("digest", sort=False):
        if len(duplicates) > 1:
            hands = format_truncated_list(duplicates.hand.unique())
            yield Finding("duplicate", list(duplicates["sample"]), f"identical pixels, labeled {hands}")


def _find_sensor_artifacts(measurements: pd.DataFrame, noise_model: SensorNoiseModel) -> Iterator[Finding]:
    samples_by_frame_size = defaultdict(list)
    for row in measurements.itertuples():
        if noise_model.select_pattern(row.template):
            samples_by_frame_size[get_frame_size(row.template)].append(row.sample)
    for (width, height), samples in samples_by_frame_size.items():
        yield Finding("sensor", samples, f"frames of {width}×{height} share a fixed pattern: clean the sensor")
    if occluded_samples := list(measurements["sample"][measurements.ink.astype(bool)]):
        yield Finding("sensor", occluded_samples, "something opaque, such as a caption, occludes part of the skin")


def _find_low_quality_samples(measurements: pd.DataFrame) -> Iterator[Finding]:
    """Yield a finding for each poor sample. Sensors differ, so most thresholds are relative to the dataset's median."""
    median_sharpness = measurements.sharpness.median()
    measurements = measurements.assign(
        median_gray=measurements.groupby("bits").grey.transform("median"),
        relative_contrast=measurements.contrast / measurements.groupby("hand").contrast.transform("median"),
    )
    for row in measurements.itertuples():
        if row.saturated > MAX_SATURATED_FRACTION:
            kind, detail = "exposure", f"overexposed: {row.saturated:.0%} of the skin is saturated"
        elif row.grey < max(MIN_GRAY_LEVEL, MIN_RELATIVE_GRAY_LEVEL * row.median_gray):
            kind = "exposure"
            detail = f"underexposed: the skin's gray level is {row.grey:.0f}, and the median is {row.median_gray:.0f}"
        elif row.sharpness < MIN_RELATIVE_SHARPNESS * median_sharpness:
            kind, detail = "focus", f"blurred: the sharpness is {row.sharpness / median_sharpness:.0%} of the median"
        elif row.relative_contrast < MIN_RELATIVE_CONTRAST:
            kind, detail = "focus", f"blurred: the vein contrast is {row.relative_contrast:.0%} of this hand's median"
        elif row.quality.score < MIN_ENROLLMENT_QUALITY:
            kind, detail = "quality", row.quality.reason
        else:
            continue
        yield Finding(kind, [row.sample], f"{detail} (quality {row.quality.score:.0f})")
