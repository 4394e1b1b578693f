"""The detection result of each image in a dataset, stored so that later stages do not run the detector again."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from veinid.core.files import read_json, write_atomically, write_json
from veinid.detection.detect import DEFAULT_HAND_PARAMS, detect_hand
from veinid.detection.hand import Hand, Pose, UnusableImage
from veinid.detection.params import HandParams

DetectionResult = Hand | str  # the hand, or the reason why the image was rejected


def try_detect_hand(frame: np.ndarray, params: HandParams = DEFAULT_HAND_PARAMS) -> DetectionResult:
    """Return the hand in `frame`, or the rejection reason where `detect_hand` would raise UnusableImage."""
    try:
        return detect_hand(frame, params)
    except UnusableImage as error:
        return str(error)


def write_detections(directory: Path, detections: Sequence[DetectionResult]) -> None:
    """Write the poses and rejection reasons to found.json, and the skin maps to skins.npz, keyed by index."""
    records = [
        {"refused": detection} if isinstance(detection, str) else _serialize_hand(detection) for detection in detections
    ]
    write_json(directory / "found.json", records)
    skin_maps: dict[str, Any] = {
        str(index): detection.skin for index, detection in enumerate(detections) if isinstance(detection, Hand)
    }
    with write_atomically(directory / "skins.npz") as temporary_path:
        np.savez_compressed(temporary_path, **skin_maps)


def read_detections(directory: Path) -> list[DetectionResult]:
    """Return the results that `write_detections` wrote, in the same order."""
    with np.load(directory / "skins.npz") as skin_maps:
        return [
            record.get("refused") or _deserialize_hand(record, skin_maps[str(index)])
            for index, record in enumerate(read_json(directory / "found.json"))
        ]


def _serialize_hand(hand: Hand) -> dict[str, Any]:
    center, direction = hand.pose.centre, hand.pose.direction
    return {
        "centre": [center.real, center.imag],
        "radius": hand.pose.radius,
        "direction": direction and [direction.real, direction.imag],
        "certainty": hand.certainty,
        "skin_box": hand.skin_box.tolist(),
    }


def _deserialize_hand(record: dict[str, Any], skin: np.ndarray) -> Hand:
    pose = Pose(complex(*record["centre"]), record["radius"], record["direction"] and complex(*record["direction"]))
    return Hand(pose, skin, np.array(record["skin_box"]), record["certainty"])
