"""The Python API of veinid, for notebooks.

An image is a path, bytes, an open file, a PIL image or an array. Invalid input raises UserError. If the working
directory is a study, its params.yaml and its plugins apply.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from veinid.config.settings import read_settings
from veinid.core.errors import UserError
from veinid.core.params import Section
from veinid.detection import detect, quality_score
from veinid.detection.hand import Hand, UnusableImage
from veinid.detection.quality_score import Quality
from veinid.evaluation.identification import compute_cmc
from veinid.evaluation.score_lists import ScoreList, require_polarity
from veinid.gallery.frames import ImageInput, load_frame
from veinid.inference.compare import resolve_method
from veinid.matching.params import MatcherParams
from veinid.preprocessing.crop import crop_hand
from veinid.preprocessing.variants import VARIANTS

__all__ = [
    "Hand",
    "MatcherParams",
    "Measures",
    "Quality",
    "Section",
    "UnusableImage",
    "UserError",
    "assess_quality",
    "compare",
    "embed",
    "find_hand",
    "measure",
    "read_image",
    "variants",
]


def read_image(image: ImageInput) -> np.ndarray:
    """Return the image as (height, width) grayscale: uint8, or uint16 if it has more than 8 bits."""
    return load_frame(image, "the image")


def find_hand(image: ImageInput) -> Hand:
    """Return the detected hand, whose `pose` has the center, radius and direction.

    Raise UnusableImage, with the reason, if the image has no usable hand.
    """
    return detect.detect_hand(read_image(image), read_settings().hand)


def assess_quality(image: ImageInput) -> Quality:
    """Return the sample's quality: a `score` from 0 to 100, and a `reason` if it is low.

    Raise UnusableImage, with the reason, if the image has no usable hand.
    """
    _, roi = detect.detect_hand_with_roi(read_image(image), read_settings().hand)
    return quality_score.assess_quality(roi)


def variants(image: ImageInput) -> dict[str, np.ndarray]:
    """Return every preprocessing variant by name as (224, 224) uint8, and the boolean skin mask under `mask`."""
    settings, frame = read_settings(), read_image(image)
    crop = crop_hand(frame, detect.detect_hand(frame, settings.hand), settings.hand)
    image_by_variant = {name: settings.build_preprocessing(name).process_crop(crop).image for name in VARIANTS}
    return image_by_variant | {"mask": crop.mask}


def compare(probe: ImageInput, reference: ImageInput, *, method: str | Path = "ridge") -> float:
    """Return the similarity score of two images. With `ridge`, non-mated pairs score under about 12.

    `method` is a matcher's name, or the run directory of a network or pooling.
    """
    extract, matcher, params = resolve_method(str(method), read_settings())
    probe_template, reference_template = extract(read_image(probe)), extract(read_image(reference))
    return float(matcher.compute_scores([probe_template], [reference_template], params, ["reference"])[0, 0])


def embed(image: ImageInput, *, run: str | Path) -> np.ndarray:
    """Return the hand's embedding, of unit length, from the network or pooling in the run directory `run`."""
    from veinid.inference.trained_model import TrainedModel

    model = TrainedModel.load(Path(run))
    return model.compute_embeddings([model.preprocess_frame(read_image(image))])[0]


@dataclass(frozen=True)
class Measures:
    """The metrics of a set of scores, as fractions.

    `fmr` and `fnmr` are the ROC curve over the acquired pairs, by ascending threshold. `cmc[k]` is the fraction of
    mated probes whose rank is at most k + 1; it is None unless every probe is compared with every hand. `fta` is the
    failure-to-acquire rate; the CMC counts those probes as errors.
    """

    eer: float
    fmr: np.ndarray
    fnmr: np.ndarray
    cmc: np.ndarray | None
    fta: float

    @property
    def rank1(self) -> float | None:
        return None if self.cmc is None else float(self.cmc[0])


def measure(
    scores: ArrayLike, *, probes: Sequence[Any], references: Sequence[Any], distances: bool = False
) -> Measures:
    """Return the metrics of a (probes, references) score matrix, or of a (pairs,) list of scores.

    `probes` and `references` give the hand label of each row and each column, or of each pair. NaN is a failure to
    acquire, and the masked entries of a masked array are pairs that were not compared. A higher score means more
    similar, or less similar if `distances` is true.
    """
    score_list = ScoreList.from_array(scores, probes, references, distances)
    if not (curve := score_list.compute_curve()):
        is_mated = score_list.mated_mask[np.isfinite(score_list.scores)]
        raise UserError(
            f"probes and references must give mated and non-mated pairs with scores; got {is_mated.sum()} and "
            f"{(~is_mated).sum()}. A pair is mated if its two labels are equal"
        )
    require_polarity(curve, distances, "the argument scores", f"pass distances={not distances}")
    hand_table = score_list.reduce_by_hand()
    cmc = compute_cmc(hand_table) if hand_table else None
    return Measures(
        curve.compute_eer(), curve.fmr, curve.fnmr, cmc, float(score_list.find_failures_to_acquire().mean())
    )
