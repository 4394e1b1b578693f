"""A search of a large gallery of synthetic hands: its latency, its memory, and the accuracy cost of the shortlist.

python -m benchmarks.ridge_search GALLERY_FILE [TEMPLATES]

GALLERY_FILE is created and populated unless it exists. Rendering a hand is slow, so each gives eight templates: its
ROI and the mirror image, each in four rotations.
"""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.common import load_preset_settings, measure_median_seconds, time_call
from veinid.core.progress import map_parallel
from veinid.datasets.synthetic.generate import generate_frames
from veinid.detection.results import try_detect_hand
from veinid.detection.roi import DorsalRoi, extract_roi
from veinid.gallery import Gallery
from veinid.gallery.database import open_transaction
from veinid.gallery.index import GalleryIndex
from veinid.matching.ridge.params import DEFAULT_RIDGE_PARAMS
from veinid.matching.ridge.template import build_template, extract_template

DEFAULT_TEMPLATE_COUNT = 100_000
ORIENTATION_COUNT = 8
PROBE_COUNT = 50
SYNTHETIC_PARAMS = load_preset_settings("quick", data={"synthetic": {"images": 1, "variation": 1.0}}).data.synthetic


def reorient_roi(roi: DorsalRoi, orientation: int) -> DorsalRoi:
    """Return `roi` rotated by `orientation` times 90°. Orientations 4 to 7 mirror it first."""

    def reorient_plane(plane: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.rot90(np.fliplr(plane) if orientation >= 4 else plane, orientation))

    return replace(
        roi,
        image=reorient_plane(roi.image),
        edge_distance=reorient_plane(roi.edge_distance),
        saturation_mask=reorient_plane(roi.saturation_mask),
    )


def generate_templates(person: int) -> list[np.ndarray]:
    """Return a template for each orientation of the person's left hand, or none if the detector rejects it."""
    frame = next(generate_frames(person, "L", SYNTHETIC_PARAMS))[2]
    if isinstance(hand := try_detect_hand(frame), str):
        return []
    roi = extract_roi(frame, hand)
    return [
        build_template(reorient_roi(roi, orientation), DEFAULT_RIDGE_PARAMS) for orientation in range(ORIENTATION_COUNT)
    ]


def populate_gallery(gallery_file: Path, person_count: int) -> None:
    with open_transaction(gallery_file, "create") as store:
        for person, templates in enumerate(map_parallel(generate_templates, range(person_count), description="render")):
            for orientation, template in enumerate(templates):
                store.add(f"{person}/{orientation}", template)
        store.update_digest()


def search_without_shortlist(gallery_file: Path, probes: dict[str, np.ndarray]) -> dict[str, str]:
    """Return the rank-1 hand for each probe frame, from scores against every reference."""
    predictions = {}
    with open_transaction(gallery_file, "read") as store:
        index = GalleryIndex(store)
        for hand, frame in probes.items():
            scores = index.prepare_probe(extract_template(frame)).compute_scores(index.references, max_aligned=1000)
            predictions[hand] = index.hands[scores.argmax()]
    return predictions


def main(gallery_file: Path, template_count: int) -> None:
    person_count = template_count // ORIENTATION_COUNT
    if not gallery_file.exists():
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:  # so that the peak RSS excludes it
            executor.submit(populate_gallery, gallery_file, person_count).result()
    gallery = Gallery(gallery_file)
    probes = {
        f"{person}/0": list(generate_frames(person, "L", SYNTHETIC_PARAMS))[1][2]
        for person in range(0, person_count, person_count // PROBE_COUNT)
    }
    cold_seconds, _ = time_call(gallery.identify, probes["0/0"])
    warm_seconds = measure_median_seconds(gallery.identify, probes.values())
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"{len(gallery.hands())} templates: first search {cold_seconds:.2f} s, then {warm_seconds:.3f} s, "
        f"in {peak_gb:.2f} GB"
    )

    predictions_by_method = {
        "the shortlist": {hand: gallery.identify(frame).candidates[0].hand for hand, frame in probes.items()},
        "no shortlist, and 1,000 aligned": search_without_shortlist(gallery_file, probes),
    }
    for method, predictions in predictions_by_method.items():
        correct_count = sum(hand == predicted_hand for hand, predicted_hand in predictions.items())
        print(f"Rank-1 with {method}: {correct_count}/{len(predictions)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else DEFAULT_TEMPLATE_COUNT)
