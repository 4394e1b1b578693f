"""The detector's accuracy on four real sensors: unperturbed, on other backgrounds, rotated, and on negative images.

python -m benchmarks.finder_accuracy DATA_DIRECTORY PHOTO_DIRECTORY [--development]

DATA_DIRECTORY contains wilches/, open-hands/, close-ups/ and veindeep/. PHOTO_DIRECTORY contains images without hands.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import print_header, print_row
from benchmarks.compositing import build_background_perturbations, generate_negatives, read_photographs, rotate_randomly
from benchmarks.gallery_trust import count_positives, count_true_positives
from benchmarks.real_datasets import apply_identity, load_datasets, split_probes_and_references
from benchmarks.ridge_accuracy import EVALUATION_PARAMS, FOLD_COUNT, add_templates, build_score_table
from pretraining.detector.veindeep import LabeledFrame
from veinid.detection.image_io import read_frame
from veinid.detection.params import HandParams
from veinid.detection.results import try_detect_hand
from veinid.evaluation.metrics import evaluate_scores
from veinid.matching.ridge.template import extract_template
from veinid.report.table import format_percent

IMAGES_PER_HAND = 2  # the number of references, and of probes, for each hand of Wilches in the perturbed trials


def measure_identification(probes: pd.DataFrame, references: pd.DataFrame) -> list[str]:
    """Return the TPIR and the FPIR as "count/probes". Both tables need a `template` column.

    For the FPIR, each of FOLD_COUNT folds of the people is excluded from the gallery in turn, and probes it.
    """
    true_positive_count, false_positive_count = count_true_positives(references, probes), 0
    people = references.person.unique()
    for excluded_people in np.array_split(people, min(FOLD_COUNT, len(people))):
        fold_references = references[~references.person.isin(excluded_people)]
        false_positive_count += count_positives(fold_references, probes[probes.person.isin(excluded_people)])
    return [f"{true_positive_count}/{len(probes)}", f"{false_positive_count}/{len(probes)}"]


def report_unperturbed(datasets: dict[str, pd.DataFrame]) -> None:
    """Print the error rates. The last two are of a stored gallery, whose references the first detector cropped."""
    print_header("Dataset", "FTA", "Rank-1 errors", "Pair EER %", "TPIR", "FPIR", "Version 1: TPIR", "FPIR")
    for name, samples in datasets.items():
        samples = add_templates(samples)
        probes, references = split_probes_and_references(samples)
        metrics = evaluate_scores(build_score_table(probes, references), EVALUATION_PARAMS)
        print_row(
            name,
            f"{samples.template.isna().sum()}/{len(samples)}",
            f"{metrics['errors']}/{metrics['probes']}",
            format_percent(metrics["pair_generalised_eer"], 3),
            *measure_identification(probes, references),
            *measure_identification(probes, add_templates(references, hand_params=HandParams(detector_version=1))),
        )


def count_detected_fists(samples: pd.DataFrame) -> int:
    """Return the number of VeinDeep frames whose detection is within one radius of the label from the depth map."""
    count = 0
    for path in map(Path, samples.path):
        detection, label = try_detect_hand(read_frame(path)), LabeledFrame.read(path).pose
        if not isinstance(detection, str) and abs(detection.pose.centre - label.centre) < label.radius:
            count += 1
    return count


def report_perturbed(datasets: dict[str, pd.DataFrame], photos: list[np.ndarray]) -> None:
    backgrounds = build_background_perturbations(photos)
    # Each value is the perturbation of the probes, and that of the references.
    perturbations = {title: (perturbation, perturbation) for title, perturbation in backgrounds.items()} | {
        "Probes at any angle": (rotate_randomly, apply_identity),
        "Probes mirrored": (lambda frame, _: np.fliplr(frame).copy(), apply_identity),
    }
    subsets = {
        "Wilches": datasets["Wilches"].groupby(["hand", "enrolls"]).head(IMAGES_PER_HAND),
        "Open hands": datasets["Open hands"],
    }
    print_header("Perturbation", *(f"{name}: {metric}" for name in subsets for metric in ("TPIR", "FPIR")))
    for title, (probe_perturbation, reference_perturbation) in perturbations.items():
        rates = []
        for samples in subsets.values():
            probes, references = split_probes_and_references(samples)
            rates += measure_identification(
                add_templates(probes, probe_perturbation), add_templates(references, reference_perturbation)
            )
        print_row(title, *rates)


def report_negatives(datasets: dict[str, pd.DataFrame], photos: list[np.ndarray]) -> None:
    """Print how many images without a hand the detector rejects, and how many a gallery of all datasets matches."""
    references = pd.concat([samples[samples.enrolls] for samples in datasets.values()], ignore_index=True)
    references = add_templates(references)
    templates_by_category = defaultdict(list)
    for category, frame in generate_negatives(datasets, photos):
        is_rejected = isinstance(try_detect_hand(frame), str)
        templates_by_category[category].append(None if is_rejected else extract_template(frame))
    print_header("Negative images", "Rejected", "False-positive identifications")
    for category, templates in templates_by_category.items():
        probes = pd.DataFrame({"template": pd.Series(templates, dtype=object)})
        print_row(category, f"{probes.template.isna().sum()}/{len(probes)}", count_positives(references, probes))


def main(data_directory: Path, photos: list[np.ndarray], development: bool) -> None:
    datasets = load_datasets(data_directory)
    if development:
        datasets = {name: samples[~samples.held_out] for name, samples in datasets.items()}
    veindeep = datasets["VeinDeep"]
    held_out = veindeep.query("held_out")
    report_unperturbed(datasets if development else datasets | {"VeinDeep, left out of training": held_out})
    print(f"\nVeinDeep's fists detected: {count_detected_fists(veindeep)}/{len(veindeep)}", end="")
    print(f", and of those left out of training {count_detected_fists(held_out)}/{len(held_out)}")
    report_negatives(datasets, photos)
    report_perturbed(datasets, photos)


if __name__ == "__main__":
    main(Path(sys.argv[1]), read_photographs(Path(sys.argv[2])), "--development" in sys.argv)
