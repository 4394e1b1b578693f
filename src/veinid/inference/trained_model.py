"""A run directory's network or pooling, with the preprocessing that it was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors import SafetensorError

from veinid.config.plugins import require_plugins
from veinid.core.errors import UserError
from veinid.core.params import parse_section
from veinid.core.runs import read_run, require_scores
from veinid.detection.detect import detect_hand
from veinid.networks.run import TrainedNetwork
from veinid.pooling.run import FittedPooling
from veinid.preprocessing.config import PreprocessingConfig

MODEL_CLASSES: dict[str, type[TrainedNetwork | FittedPooling]] = {"network": TrainedNetwork, "pooling": FittedPooling}


@dataclass(frozen=True)
class TrainedModel:
    method: TrainedNetwork | FittedPooling
    preprocessing: PreprocessingConfig

    @classmethod
    def load(cls, run_directory: Path) -> Self:
        run: dict[str, Any] = read_run(run_directory)
        if run.get("kind") not in MODEL_CLASSES:
            raise UserError(
                f"{run_directory} holds no trained network or SVM, since its kind is {run.get('kind')}: "
                "choose a run directory in runs/networks or runs/poolings"
            )
        require_scores(run, run_directory)
        require_plugins(run, run_directory)
        run_file = run_directory / "run.json"
        preprocessing = parse_section(PreprocessingConfig, run.get("preprocessing"), run_file, "preprocessing")
        try:
            preprocessing.steps  # noqa: B018 (raises KeyError for an unknown variant)
            return cls(MODEL_CLASSES[run["kind"]].load(run_directory, run), preprocessing)
        except SafetensorError as error:
            raise UserError(f"the weights in {run_directory} are corrupt: {error}") from error
        except KeyError as error:
            raise UserError(
                f"{run_directory} needs {error}, which neither its files nor this version of veinid define"
            ) from error

    def preprocess_frame(self, frame: np.ndarray) -> np.ndarray:
        """Return the model's uint8 input image for a raw frame, or raise UnusableImage with the reason."""
        # Thresholding accepts any bright region as a hand, so the detector validates the frame first.
        if self.preprocessing.hand.finder == "threshold":
            detect_hand(frame, self.preprocessing.hand.model_copy(update={"finder": "learned"}))
        return self.preprocessing.process_frame(frame).image

    def compute_embeddings(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """Return (images, dimensions) embeddings of unit length for outputs of `preprocess_frame`."""
        return self.method.compute_embeddings(np.stack(images))
