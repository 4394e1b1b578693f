"""The inline images of the HTML report."""

import cv2
import numpy as np
import pandas as pd

from veinid.core.inline_images import InlineImage, encode_inline_image
from veinid.detection.mask_ops import stretch_contrast, to_uint8
from veinid.evaluation.scores import ScoreTable
from veinid.preprocessing.bias import denoise, estimate_bias_field
from veinid.preprocessing.config import PreprocessingConfig
from veinid.preprocessing.variants import apply_steps

WORST_PROBE_COUNT = 6
MAX_FILTERS, FILTERS_PER_ROW = 96, 8
FILTER_TILE_SIZE = (33, 33)
SEGMENT_STEP_CAPTIONS = ("c. Corrected", "d. CLAHE: inhclahe", "e. Coded", "f. Segment")


def draw_preprocessing_steps(
    image: np.ndarray, mask: np.ndarray, segment_config: PreprocessingConfig
) -> list[InlineImage]:
    """Return each step from the crop to the variant `segment`, as in figure 8 of Lefkovits et al."""
    bias_params = segment_config.bias
    assert bias_params
    smoothed = denoise(image, mask, bias_params)
    bias_field = estimate_bias_field(smoothed, mask, bias_params)
    image_by_caption = {
        "Crop: orig": image,
        "a. Smoothed": to_uint8(smoothed) * mask,
        "b. Bias field": stretch_contrast(bias_field, mask, bias_params.saturate),
    }
    for caption, step in zip(SEGMENT_STEP_CAPTIONS, segment_config.steps, strict=True):
        image = image_by_caption[caption] = apply_steps(image, mask, [step])
    return [encode_inline_image(caption, step_image) for caption, step_image in image_by_caption.items()]


def draw_filter_grid(caption: str, filters: np.ndarray) -> InlineImage:
    """Tile up to MAX_FILTERS of the (filters, height, width) kernels, each scaled so that zero is mid-gray."""
    max_magnitudes = np.abs(filters).max((1, 2), keepdims=True).clip(1e-12)
    kernels = to_uint8(128 + 127 * filters / max_magnitudes)[:MAX_FILTERS]
    tiles = [
        np.pad(cv2.resize(kernel, FILTER_TILE_SIZE, interpolation=cv2.INTER_NEAREST), 2, constant_values=255)
        for kernel in kernels
    ]
    tiles += [np.full_like(tiles[0], 255)] * (-len(tiles) % FILTERS_PER_ROW)  # pad the last row
    rows = [np.hstack(tiles[start : start + FILTERS_PER_ROW]) for start in range(0, len(tiles), FILTERS_PER_ROW)]
    return encode_inline_image(caption, np.vstack(rows), "png")


def overlay_heatmap(caption: str, image: np.ndarray, heatmap: np.ndarray) -> InlineImage:
    """Blend a heatmap with values from 0 to 1 over a square uint8 grayscale image."""
    heatmap_bgr = cv2.applyColorMap(to_uint8(255 * cv2.resize(heatmap, image.shape)), cv2.COLORMAP_INFERNO)
    return encode_inline_image(caption, to_uint8(0.6 * heatmap_bgr[..., ::-1] + 0.4 * image[..., None]))


def draw_worst_probes(
    table: ScoreTable, enrolled: pd.DataFrame, index_by_sample: pd.Series, images: np.ndarray
) -> list[InlineImage]:
    """Return three images for each worst probe: the probe, its mated hand and its top non-mated hand.

    The worst probes are those with the smallest margin of the mated score over the top non-mated score.
    `index_by_sample` maps each sample to its index in `images`.
    """
    hand_table = table.reduce_by_hand()
    mated_scores = np.where(hand_table.mated_mask, hand_table.scores, -np.inf).max(1)
    non_mated_scores = np.where(hand_table.mated_mask, -np.inf, hand_table.scores)
    margins = np.full(len(mated_scores), -np.inf)
    np.subtract(mated_scores, non_mated_scores.max(1), out=margins, where=np.isfinite(mated_scores))
    sample_by_hand = enrolled.drop_duplicates("hand").set_index("hand")["sample"]
    worst_indices = [
        index for index in np.argsort(margins, kind="stable") if hand_table.probes.hand[index] in sample_by_hand
    ]
    inline_images = []
    for index in worst_indices[:WORST_PROBE_COUNT]:
        probe_sample, mated_hand = hand_table.probes.loc[index, ["sample", "hand"]]
        non_mated_hand = hand_table.references.hand[non_mated_scores[index].argmax()]
        if np.isinf(mated_scores[index]):
            outcome = "failure to acquire"
        else:
            outcome = "identified" if margins[index] > 0 else "misidentified"
        sample_by_caption = {
            f"Probe {probe_sample}: {outcome}": probe_sample,
            f"Mated {mated_hand}: {mated_scores[index]:.3g}": sample_by_hand[mated_hand],
            f"Top non-mated {non_mated_hand}: {non_mated_scores[index].max():.3g}": sample_by_hand[non_mated_hand],
        }
        for caption, sample in sample_by_caption.items():
            inline_images.append(encode_inline_image(caption, images[index_by_sample[sample]]))
    return inline_images
