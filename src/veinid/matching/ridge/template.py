"""The template of an image. Galleries store these records, so a change here is a change of their file format."""

import cv2
import numpy as np

from veinid.detection.detect import detect_hand_with_roi
from veinid.detection.hand import DOWN, make_box
from veinid.detection.roi import ROI_SIZE, ROI_WIDTH_RADII, DorsalRoi
from veinid.matching.ridge import rigid
from veinid.matching.ridge.field import as_planes, compute_ridge_field, compute_skin_weights, downsample_to_field
from veinid.matching.ridge.params import DEFAULT_RIDGE_PARAMS, FIELD_SIZE, RidgeParams
from veinid.matching.ridge.significance import compute_power_spectra

TEMPLATE_DTYPE = np.dtype(
    [
        ("planes", "i1", (FIELD_SIZE, FIELD_SIZE, 3)),  # the field's real and imaginary parts, and the skin weights
        ("sketch", "i1", rigid.COARSE_TEMPLATE_LENGTH),  # the coarse template
        ("gain", "<f4"),  # the factor on the coarse score
        ("upright", "?"),  # whether the wrist is known to be at the top
        ("frame", "<u4", 2),  # the frame's width and height, or zeros if the remaining fields are unknown
        ("centre", "<c8"),  # the center of the hand, in frame coordinates
        ("across", "<c8"),  # the template's x axis, one hand radius long, in frame coordinates
        ("detail", "<f2", (FIELD_SIZE, FIELD_SIZE)),  # the band-pass image, from which the field can be recomputed
    ]
)
QUANTIZATION_SCALE = 127
# Fitted so that one `refine` threshold passes the mated pairs of both the sharp and the noisy development sensor.
REFERENCE_SAMPLE_COUNT, GAIN_EXPONENT, MAX_GAIN = 360, 0.45, 1.3


def extract_template(frame: np.ndarray, params: RidgeParams = DEFAULT_RIDGE_PARAMS) -> np.ndarray:
    """Return the TEMPLATE_DTYPE record of the hand in `frame`, or raise UnusableImage with the reason."""
    _, roi = detect_hand_with_roi(frame)
    return build_template(roi, params)


def build_template(roi: DorsalRoi, params: RidgeParams) -> np.ndarray:
    """Return the TEMPLATE_DTYPE record of `roi`."""
    bandpass_image = roi.compute_bandpass_image(params.sigma)
    features = _encode_features(bandpass_image, compute_skin_weights(roi), params)
    geometry = roi.pose.direction is not None, roi.frame_size, roi.pose.centre, roi.pose.x_axis
    return np.array((*features, *geometry, downsample_to_field(bandpass_image)), TEMPLATE_DTYPE)


def rebuild_template(
    template: np.ndarray, bandpass_image: np.ndarray, skin: np.ndarray, params: RidgeParams
) -> np.ndarray:
    """Return a copy of `template` with a new (FIELD_SIZE, FIELD_SIZE) `bandpass_image`, `skin` and features."""
    upsampled_image = cv2.resize(bandpass_image, (ROI_SIZE, ROI_SIZE), interpolation=cv2.INTER_CUBIC)
    upsampled_skin = cv2.resize(skin, (ROI_SIZE, ROI_SIZE))
    rebuilt = template.copy()
    rebuilt["planes"], rebuilt["sketch"], rebuilt["gain"] = _encode_features(upsampled_image, upsampled_skin, params)
    rebuilt["detail"] = bandpass_image
    return rebuilt


def decode_skin_weights(template: np.ndarray) -> np.ndarray:
    """Return the (FIELD_SIZE, FIELD_SIZE) float32 skin weights, from 0 to 1."""
    return template["planes"][..., 2] * np.float32(1 / QUANTIZATION_SCALE)


def get_frame_size(template: np.ndarray) -> tuple[int, ...]:
    """Return the (width, height) of the template's frame, or zeros if it is unknown."""
    return tuple(template["frame"].tolist())


def compute_template_box(template: np.ndarray) -> np.ndarray:
    """Return the box that the template covers in its frame."""
    top_edge = ROI_WIDTH_RADII * complex(template["across"])
    return make_box(complex(template["centre"]), top_edge, DOWN * top_edge)


def unpack_templates(templates: list[np.ndarray]) -> np.ndarray:
    """Return the dequantized planes of n templates, as (n, FIELD_SIZE, FIELD_SIZE, 4) float32.

    The fourth plane is zero padding, because OpenCV warps four channels faster than three.
    """
    planes = np.stack([template["planes"] for template in templates]).reshape(-1, FIELD_SIZE, 3)
    padded = cv2.merge([planes, np.zeros_like(planes[..., 0])]).reshape(-1, FIELD_SIZE, FIELD_SIZE, 4)
    return padded * np.float32(1 / QUANTIZATION_SCALE)


def _encode_features(
    bandpass_image: np.ndarray, skin_weights: np.ndarray, params: RidgeParams
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the quantized planes, the coarse template and the gain, from (ROI_SIZE, ROI_SIZE) inputs."""
    field, skin = compute_ridge_field(bandpass_image, skin_weights, params)
    planes = np.rint(QUANTIZATION_SCALE * np.dstack([as_planes(field / np.abs(field).max()), skin]))
    return planes, rigid.compute_coarse_template(field), _compute_gain(field, skin)


def _compute_gain(field: np.ndarray, skin: np.ndarray) -> float:
    """Return the factor that compensates for fine detail and noise, which lower coarse correlations, mated or not."""
    power = cv2.GaussianBlur(np.fft.fftshift(compute_power_spectra(field[None])[0]), (0, 0), 1.5)
    effective_sample_size = power.sum() ** 2 / np.sum(power**2) * np.mean(skin**2)
    return float(np.clip((effective_sample_size / REFERENCE_SAMPLE_COUNT) ** GAIN_EXPONENT, 1, MAX_GAIN))
