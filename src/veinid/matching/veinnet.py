"""veinnet as shipped: the cosine similarity of its embeddings, maximized over translations of the probe."""

from itertools import product
from pathlib import Path
from typing import ClassVar

import cv2
import numpy as np
from pydantic import Field

from veinid.core.params import Section
from veinid.core.vectors import normalize_l2
from veinid.detection.onnx_models import run_onnx_model
from veinid.detection.params import HandParams
from veinid.matching.matcher import Sample
from veinid.preprocessing.bandpass import apply_bandpass
from veinid.preprocessing.crop import crop_hand
from veinid.preprocessing.params import BandpassParams

MODEL_FILE = Path(__file__).with_name("veinnet.onnx")
INPUT_SIZE = 64  # at which the shipped weights were trained


class VeinnetMatcherParams(Section):
    input: ClassVar[str] = "raw"  # the weights were trained for the default crop and `bandpass`, so it computes those

    shift: int = Field(default=3, ge=0, le=16)
    centering_prior: float = Field(default=2.0, gt=0)


def preprocess_sample(sample: Sample) -> np.ndarray:
    """Return the (CROP_SIZE, CROP_SIZE) uint8 variant `bandpass` under its default params."""
    crop = crop_hand(sample.load_frame(), sample.locate_hand(), HandParams())
    return apply_bandpass(crop.image, crop.mask, BandpassParams())


def embed_translations(image: np.ndarray, shift: int, model_file: Path = MODEL_FILE) -> np.ndarray:
    """Return (translations, width) float32 unit embeddings of a `bandpass` image. The first is not translated."""
    resized = cv2.resize(image, (INPUT_SIZE, INPUT_SIZE), interpolation=cv2.INTER_AREA)
    padded, offsets = np.pad(resized, shift, "edge"), dict.fromkeys((shift, 0, 2 * shift))
    batch = [padded[None, y : y + INPUT_SIZE, x : x + INPUT_SIZE] for y, x in product(offsets, offsets)]
    return normalize_l2(run_onnx_model(model_file, np.array(batch, np.float32)))


def extract_embeddings(sample: Sample, params: VeinnetMatcherParams) -> np.ndarray:
    return embed_translations(preprocess_sample(sample), params.shift)


def compare_embeddings(
    probes: list[np.ndarray], references: list[np.ndarray], params: VeinnetMatcherParams, reference_hands: list[str]
) -> np.ndarray:
    """Return the (probes, references) cosine similarities after the references' mean is subtracted.

    That mean is what the hands of one sensor and posture have in common. It is shrunk toward 0 if there are few
    hands, and is 0 for a single hand.
    """
    reference_embeddings = np.array([template[0] for template in references])
    other_hand_count = len(set(reference_hands)) - 1
    mean = reference_embeddings.mean(0) * (other_hand_count / (other_hand_count + params.centering_prior))
    centered_references = normalize_l2(reference_embeddings - mean)
    scores = np.full((len(probes), len(references)), -1, np.float32)
    for probe_embeddings in np.stack(probes, 1):
        np.maximum(scores, normalize_l2(probe_embeddings - mean) @ centered_references.T, out=scores)
    return scores
