import cv2
import numpy as np
import pytest
import SimpleITK as sitk
from helpers import (
    REAL_DATA_DIRECTORY,
    REPOSITORY_ROOT,
    compute_correlation,
    detect_and_crop,
    generate_hand_frames,
    make_settings,
    needs_real_images,
)

from veinid.core.files import read_array, write_array
from veinid.detection.image_io import read_frame
from veinid.preprocessing.bandpass import apply_bandpass
from veinid.preprocessing.bias import correct_bias, estimate_bias_field
from veinid.preprocessing.caches import cache_variants
from veinid.preprocessing.clahe import apply_clahe
from veinid.preprocessing.config import PreprocessingConfig
from veinid.preprocessing.crop import Crop
from veinid.preprocessing.n4 import fit_log_bias
from veinid.preprocessing.ordinal import encode_ordinal, mark_vein_centers
from veinid.preprocessing.params import CentersParams, ClaheParams, CodeParams
from veinid.preprocessing.variants import STEPS, VARIANTS

SETTINGS = make_settings()
FULL_MASK = np.ones((224, 224), bool)


def make_config(variant):
    return PreprocessingConfig.from_sections(variant, SETTINGS.hand, SETTINGS.bias, SETTINGS.variants)


def compute_bandpass_crop(frame):
    crop = detect_and_crop(np.ascontiguousarray(frame))
    return apply_bandpass(crop.image, crop.mask, SETTINGS.variants.bandpass)


@pytest.mark.parametrize(
    "transform",
    [
        np.rot90,
        lambda frame: np.rot90(frame, 2),
        lambda frame: np.roll(frame, 60, 1),
        lambda frame: frame // 2,
        lambda frame: (101 + frame * (79 / 255)).round().astype(np.uint8),
        lambda frame: cv2.resize(frame, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
    ],
    ids=["rotated 90", "rotated 180", "translated", "half gain", "low contrast", "half size"],
)
def test_crop_hand_is_invariant_to_pose_and_sensor(transform):
    frame = generate_hand_frames()[0]
    assert compute_correlation(compute_bandpass_crop(transform(frame)), compute_bandpass_crop(frame)) > 0.85


def test_crop_hand_gives_low_correlation_for_non_mated_hands():
    probe, reference = (compute_bandpass_crop(generate_hand_frames(person)[0]) for person in (2, 1))
    assert compute_correlation(probe, reference) < 0.5


def test_crop_hand_keeps_entire_close_up():
    assert detect_and_crop(generate_hand_frames(2)[0][150:380, 310:440]).mask.mean() > 0.97


@needs_real_images
def test_crop_hand_rotates_real_open_hands_upright_and_keeps_entire_close_ups():
    for path in sorted(REAL_DATA_DIRECTORY.glob("open-hands/s0*/0[15].jpg")):
        mask = detect_and_crop(read_frame(path)).mask
        assert mask[10:30].mean() < mask[110:130].mean() - 0.1, f"{path}: the wrist is not at the top"
    for path in REAL_DATA_DIRECTORY.glob("close-ups/h[12]/*.jpg"):
        assert detect_and_crop(read_frame(path)).mask.mean() > 0.7, path


@pytest.mark.parametrize("clip", [4.0, 127.0])
def test_apply_clahe_matches_opencv(clip):
    image = read_frame(REPOSITORY_ROOT / "tests/stored/format-1/synthetic-crop.png")
    # The tiles are large, because OpenCV redistributes the clipped counts as integers.
    expected = cv2.createCLAHE(clip, (2, 2)).apply(image).astype(int)
    assert np.abs(apply_clahe(image, FULL_MASK, ClaheParams(tiles=2, clip=clip)) - expected).mean() < 0.5


@pytest.mark.parametrize("variant", ["inhclahe", "coded", "segment", "bandpass"])
def test_steps_ignore_background_pixels(variant):
    crop = detect_and_crop(generate_hand_frames()[0])
    step_name, params = make_config(variant).steps[-1]
    apply_step = STEPS[step_name]
    image = encode_ordinal(crop.image, crop.mask, SETTINGS.variants.code) if step_name == "centres" else crop.image
    noisy_image = np.where(crop.mask, image, np.random.default_rng(0).integers(0, 256, (224, 224), np.uint8))
    assert np.array_equal(apply_step(noisy_image, crop.mask, params), apply_step(image, crop.mask, params))


def test_encode_ordinal_and_mark_vein_centers_on_known_row():
    image = np.array([[90, 90, 70, 50, 30, 50, 70, 90, 90, 90, 80, 90, 90, 70, 50]] * 2, np.uint8)
    mask = np.ones(image.shape, bool)
    coded = encode_ordinal(image, mask, CodeParams(sigma=0.1, threshold=0.5))
    assert coded[0].tolist() == [128, 128, 0, 0, 0, 255, 255, 255, 128, 128, 0, 255, 128, 0, 0]
    assert np.argwhere(mark_vein_centers(coded, mask, CentersParams(valley=4, width=1))).tolist() == [[0, 4], [1, 4]]
    assert not mark_vein_centers(coded, mask, CentersParams(valley=6, width=1)).any()


@pytest.mark.parametrize("variant", VARIANTS)
def test_preprocessing_config_gives_same_image_after_serialization(variant):
    frame, config = generate_hand_frames()[0], make_config(variant)
    image = config.process_frame(frame).image
    assert (image.shape, image.dtype) == ((224, 224), np.uint8)
    assert image.std() > 10
    restored_config = PreprocessingConfig.model_validate(config.model_dump(exclude_none=True))
    assert np.array_equal(restored_config.process_frame(frame).image, image)


def make_disk_crop(radius):
    mask = np.hypot(*(np.indices((224, 224)) - 111.5)) < radius
    return Crop(mask * np.uint8(200), mask)


@pytest.mark.parametrize("radius", [40, 80, 100])
def test_process_crop_gives_roi_the_mask_of_its_own_skin(radius):
    crop = make_disk_crop(radius)
    crop.image[111, 111] = 0  # so that the min-max normalization has a range where the skin fills the ROI
    roi = make_config("roi").process_crop(crop)
    assert np.mean(roi.mask != (roi.image > 127)) < 0.002


def test_process_crop_keeps_the_mask_under_a_config_of_an_earlier_release():
    crop, config = make_disk_crop(80), make_config("roi")
    stored_config = PreprocessingConfig.model_validate(config.model_dump(include={"variant", "hand", "roi"}))
    roi = stored_config.process_crop(crop)
    assert np.array_equal(roi.mask, crop.mask) and np.array_equal(roi.image, config.process_crop(crop).image)


def test_cache_variants_gives_a_step_after_roi_the_mask_of_the_roi(tmp_path, monkeypatch):
    monkeypatch.setitem(STEPS, "skin", lambda image, mask, params: mask.astype(np.uint8))
    monkeypatch.setitem(VARIANTS, "skin", ("roi", "skin"))
    skin_config = PreprocessingConfig.from_sections(
        "skin", SETTINGS.hand, SETTINGS.bias, SETTINGS.variants, {"skin": {}}
    )
    crop, crops_file, masks_file = make_disk_crop(80), tmp_path / "crops.npy", tmp_path / "masks.npy"
    write_array(crops_file, crop.image[None])
    write_array(masks_file, crop.mask[None])
    cache_variants(crops_file, masks_file, tmp_path / "unused.npy", [make_config("roi"), skin_config], tmp_path)
    assert np.array_equal(read_array(tmp_path / "skin.npy")[0], make_config("roi").process_crop(crop).mask)


def test_estimate_bias_field_recovers_synthetic_field():
    y, x = np.indices((224, 224)) / 224
    field = np.exp(0.4 * x - 0.8 * (y - 0.5) ** 2).astype(np.float32)
    tissue = np.where(np.sin(60 * x) > 0.8, 80, 120).astype(np.float32)
    assert compute_correlation(estimate_bias_field(tissue * field, FULL_MASK, SETTINGS.bias), field) > 0.98


@pytest.mark.parametrize(("person", "level_count", "max_iterations"), [(1, 1, 1), (2, 3, 20), (3, 4, 50)])
def test_fit_log_bias_matches_simpleitk(person, level_count, max_iterations):
    crop = detect_and_crop(generate_hand_frames(person)[0])
    image, mask = crop.image[::4, ::4] + np.float32(1), crop.mask[::4, ::4]
    # ITK's histogram is incorrect if the first masked pixel is the minimum. fit_log_bias does not reproduce that.
    image[tuple(np.argwhere(mask)[0])] = np.median(image[mask])
    n4_filter, itk_image = sitk.N4BiasFieldCorrectionImageFilter(), sitk.GetImageFromArray(image)
    n4_filter.SetMaximumNumberOfIterations([max_iterations] * level_count)
    n4_filter.Execute(itk_image, sitk.GetImageFromArray(mask.astype(np.uint8)))
    expected = sitk.GetArrayFromImage(n4_filter.GetLogBiasFieldAsImage(itk_image))[mask]
    actual = fit_log_bias(np.log(image), mask, level_count, max_iterations)[mask]
    # A constant offset in the log field is allowed, because contrast stretching removes it.
    assert np.std(actual - expected) < 0.02 * expected.std()


def test_correct_bias_agrees_between_n4_implementations():
    crop = detect_and_crop(generate_hand_frames()[0])
    fast_pixels, itk_pixels = (
        correct_bias(crop.image, crop.mask, make_settings(bias={"n4": n4, "shrink": 4}).bias)[crop.mask]
        for n4 in ("fast", "itk")
    )
    assert compute_correlation(fast_pixels, itk_pixels) > 0.995
    assert compute_correlation(fast_pixels, crop.image[crop.mask]) < 0.995
