"""Scores and embeddings of raw images, computed from a run directory."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from veinid.config.images import resolve_frames_directory
from veinid.config.settings import read_settings
from veinid.core.errors import UserError
from veinid.core.params import parse_section
from veinid.core.paths import RUNS_DIRECTORY, SPLIT_FILE
from veinid.core.runs import read_run
from veinid.datasets.samples import read_samples
from veinid.datasets.trials import build_trials
from veinid.detection.hand import UnusableImage
from veinid.detection.image_io import read_frame
from veinid.evaluation.scores import compute_max_by_hand
from veinid.inference.compare import build_extractor, extract_file_templates
from veinid.matching.registry import MATCHERS
from veinid.preprocessing.config import PreprocessingConfig


def predict(folder: Path, images: Sequence[Path]) -> pd.DataFrame:
    """Return the scores that the pipeline would compute with the run directory `folder`.

    The result has one row for each image and one column for each hand. A higher score means more similar.
    """
    is_matcher = read_run(folder)["kind"] == "matcher"
    if is_matcher and folder.resolve().parent == (RUNS_DIRECTORY / "matchers").resolve():
        scores, reference_hands = _score_with_matcher(folder, images)
    else:
        scores, reference_hands = _score_with_trained_model(folder, images)
    hands, hand_scores = compute_max_by_hand(scores, reference_hands)
    return pd.DataFrame(hand_scores, index=[str(path) for path in images], columns=hands)


def embed_images(run_directory: Path, image_paths: Sequence[Path]) -> np.ndarray:
    """Return (images, dimensions) embeddings of unit length. The cosine of two is the similarity of their hands."""
    from veinid.inference.trained_model import TrainedModel

    model = TrainedModel.load(run_directory)
    return model.compute_embeddings(_map_frames(model.preprocess_frame, image_paths))


def _score_with_trained_model(run_directory: Path, image_paths: Sequence[Path]) -> tuple[np.ndarray, pd.Series]:
    """Return the (images, references) scores, and the hand of each reference."""
    from veinid.inference.trained_model import TrainedModel

    model = TrainedModel.load(run_directory)
    images = np.stack(_map_frames(model.preprocess_frame, image_paths))
    return model.method.compute_scores(images), model.method.references.hand


def _score_with_matcher(run_directory: Path, image_paths: Sequence[Path]) -> tuple[np.ndarray, pd.Series]:
    """Return the (images, references) scores, and the hand of each reference.

    A matcher's run directory stores no templates, so they are extracted again from the study's enrolled images.
    """
    settings, enrolled = read_settings(), build_trials(read_samples(SPLIT_FILE)).test.enrolled
    matcher_name, stored_config, preprocessing = run_directory.name, read_run(run_directory)["preprocessing"], None
    if stored_config["variant"] != "raw":
        preprocessing = parse_section(PreprocessingConfig, stored_config, run_directory / "run.json", "preprocessing")
    extract = build_extractor(matcher_name, settings, preprocessing)
    frames_directory = resolve_frames_directory(settings.data.source)
    probes = _map_frames(extract, image_paths)
    references = extract_file_templates(extract, [frames_directory / path for path in enrolled.path])
    params = settings.get_matcher_params(matcher_name)
    return MATCHERS[matcher_name].compute_scores(probes, references, params, list(enrolled.hand)), enrolled.hand


def _map_frames[T](transform: Callable[[np.ndarray], T], image_paths: Sequence[Path]) -> list[T]:
    """Return `transform` of each file's frame, or raise one UserError that names every unusable file."""
    results, error_messages = [], []
    for path in image_paths:
        try:
            results.append(transform(read_frame(path)))
        except UnusableImage as reason:
            error_messages.append(f"{path} is refused: {reason}")
        except UserError as error:
            error_messages.append(str(error))
    if error_messages:
        raise UserError("; ".join(error_messages))
    return results
