"""A gallery's error rates under sensor artifacts and marks on the skin, and as other hands come and go.

python -m benchmarks.gallery_trust DATA_DIRECTORY [--development]
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.common import print_header, print_row
from benchmarks.real_datasets import load_datasets, split_probes_and_references
from benchmarks.ridge_accuracy import add_templates, format_rate
from benchmarks.sensor_artifacts import MARKS, apply_artifact, apply_mark, build_artifacts
from veinid.detection.quality_score import Quality
from veinid.gallery import Gallery, UnusableImage
from veinid.gallery.capture import Capture
from veinid.gallery.database import open_transaction
from veinid.gallery.enrollment import EnrollmentSample, find_inconsistent_samples
from veinid.gallery.index import GalleryIndex
from veinid.matching.ridge.rates import DEFAULT_FMR, DEFAULT_FPIR

GALLERY_SIZES = (1, 5, 20)  # hands
GALLERY_COUNT = 10  # per size
NON_MATED_PROBE_COUNT = 20  # per gallery
MIXED_ENROLLMENT_COUNT = 20
NO_MATCH = ""

Condition = Callable[[np.ndarray], np.ndarray]  # maps a clean frame to the frame that the sensor captures


def build_conditions(seed: int) -> dict[str, Condition]:
    artifacts = {"Clean": None} | build_artifacts(seed)
    conditions = {title: partial(apply_artifact, artifact=artifact) for title, artifact in artifacts.items()}
    return conditions | {title: partial(apply_mark, name=title) for title in MARKS}


def add_templates_under(samples: pd.DataFrame, condition: Condition) -> pd.DataFrame:
    return add_templates(samples, lambda frame, _: condition(frame))


@contextmanager
def create_index(*batches: pd.DataFrame, removed_hands: tuple[str, ...] = ()) -> Iterator[GalleryIndex]:
    """Yield the index of a temporary gallery. Each batch of references is one import, without its label checks."""
    with TemporaryDirectory() as directory:
        gallery_file = Path(directory, "gallery")
        for batch in batches:
            references = batch.dropna(subset="template")
            with open_transaction(gallery_file, "create") as store:
                GalleryIndex(store).update_noise_model(list(references.hand), list(references.template))
                for reference in references.itertuples():
                    store.add(reference.hand, reference.template)
                store.update_digest()
        for hand in removed_hands:
            Gallery(gallery_file).remove(hand)
        with open_transaction(gallery_file, "read") as store:
            yield GalleryIndex(store)


def to_capture(template: np.ndarray) -> Capture:
    """Wrap a template. Its quality is a placeholder, which no decision reads."""
    return Capture("", template, Quality(100, None))


def identify_template(index: GalleryIndex, template: np.ndarray | None) -> str:
    """Return the matched hand at the default thresholds, or NO_MATCH for a non-match or a refused probe."""
    if template is None:
        return NO_MATCH
    try:
        return index.identify(to_capture(template), DEFAULT_FMR, DEFAULT_FPIR).match or NO_MATCH
    except UnusableImage:
        return NO_MATCH


def identify_probes(references: pd.DataFrame, probes: pd.DataFrame) -> np.ndarray:
    """Return each probe's matched hand in a temporary gallery of `references`. Both need a `template` column."""
    with create_index(references) as index:
        return np.array([identify_template(index, template) for template in probes.template])


def count_true_positives(references: pd.DataFrame, probes: pd.DataFrame) -> int:
    """Return the number of probes that match their mated hand."""
    return int(np.sum(identify_probes(references, probes) == probes.hand))


def count_positives(references: pd.DataFrame, probes: pd.DataFrame) -> int:
    """Return the number of probes that match any hand. For non-mated probes, these are the false positives."""
    return int(np.sum(identify_probes(references, probes) != NO_MATCH))


def count_false_positives(references: pd.DataFrame, probes: pd.DataFrame, gallery_size: int) -> int:
    """Return the false positives of NON_MATED_PROBE_COUNT probes in each of GALLERY_COUNT random galleries.

    At least three hands stay out of each gallery, so a small dataset gives fewer hands than `gallery_size`.
    """
    rng, hands = np.random.default_rng(gallery_size), references.hand.unique()
    count = 0
    for _ in range(GALLERY_COUNT):
        gallery_hands = rng.choice(hands, min(gallery_size, len(hands) - 3), replace=False)
        gallery_references = references[references.hand.isin(gallery_hands)]
        non_mated_probes = probes[~probes.person.isin(gallery_references.person)]
        count += count_positives(gallery_references, non_mated_probes.sample(NON_MATED_PROBE_COUNT, random_state=rng))
    return count


def count_mixed_enrollments(references: pd.DataFrame) -> int:
    """Return how many of MIXED_ENROLLMENT_COUNT pairs of different hands an empty gallery accepts under one name."""
    templates = references.dropna(subset="template").drop_duplicates("hand").template
    rng, count = np.random.default_rng(0), 0
    with create_index(references[:0]) as index:
        for _ in range(MIXED_ENROLLMENT_COUNT):
            pair = [to_capture(template) for template in templates.sample(2, random_state=rng)]
            count += not find_inconsistent_samples("one", EnrollmentSample.from_captures("one", pair, index), index)
    return count


def report_conditions(name: str, samples: pd.DataFrame, conditions: dict[str, Condition]) -> None:
    """Print a row for each condition. In the "Late" columns, it arises after enrollment has begun."""
    hands = samples.hand.unique()[: max(GALLERY_SIZES)]
    clean_references = add_templates(samples[samples.enrolls & samples.hand.isin(hands)])
    for title, condition in conditions.items():
        probes, references = split_probes_and_references(add_templates_under(samples, condition))
        mated_probes = probes[probes.hand.isin(hands)]
        # The artifact appears before the last two hands of this gallery are enrolled.
        mixed_references = pd.concat(
            [clean_references[clean_references.hand.isin(hands[:-5])], references[references.hand.isin(hands[-5:-3])]]
        )
        non_mated_probes = probes[~probes.person.isin(mixed_references.person)]
        non_mated_probes = non_mated_probes.head(GALLERY_COUNT * NON_MATED_PROBE_COUNT)
        print_row(
            name,
            title,
            f"{count_true_positives(references[references.hand.isin(hands)], mated_probes)}/{len(mated_probes)}",
            *(count_false_positives(references, probes, size) for size in GALLERY_SIZES),
            f"{count_true_positives(clean_references, mated_probes)}/{len(mated_probes)}",
            f"{count_positives(mixed_references, non_mated_probes)}/{len(non_mated_probes)}",
            count_mixed_enrollments(references),
        )


def report_history(open_hands: pd.DataFrame, wilches: pd.DataFrame, condition: Condition) -> None:
    """Print the decisions on ten open hands under `condition`, after other hands are enrolled or removed."""
    hands = open_hands.hand.unique()
    enrolled_hands, later_hands = hands[: len(hands) // 2], hands[len(hands) // 2 : -3]
    probes, references = split_probes_and_references(add_templates_under(open_hands, condition))
    mated_probes = probes[probes.hand.isin(enrolled_hands[:3])]
    non_mated_probes = probes[probes.hand.isin(hands[-3:])]
    later_references = references[references.hand.isin(later_hands)]
    other_sensor = wilches[wilches.enrolls & wilches.hand.isin(wilches.hand.unique()[:40])]
    histories = {
        "Nothing": ([], ()),
        "40 hands are enrolled on another sensor": ([add_templates(other_sensor)], ()),
        "The sensor is cleaned, and more hands are enrolled": ([add_templates(later_references)], ()),
        "More hands are enrolled through the smears": ([later_references], ()),
        "All but three hands are removed": ([], tuple(enrolled_hands[3:])),
    }
    print_header("Afterwards", "TPIR", "FPIR")
    for title, (batches, removed_hands) in histories.items():
        first_batch = references[references.hand.isin(enrolled_hands)]
        with create_index(first_batch, *batches, removed_hands=removed_hands) as index:
            true_positives = [identify_template(index, row.template) == row.hand for row in mated_probes.itertuples()]
            false_positives = [identify_template(index, template) != NO_MATCH for template in non_mated_probes.template]
        print_row(title, format_rate(true_positives), format_rate(false_positives))


def main(data_directory: Path, development: bool) -> None:
    datasets = load_datasets(data_directory)
    wilches = datasets["Wilches"].query("not held_out" if development else "held_out")
    open_hands = datasets["Open hands"].query("not held_out") if development else datasets["Open hands"]
    conditions = build_conditions(seed=0 if development else 2)
    false_positive_columns = [f"FP, {size} {'hand' if size == 1 else 'hands'}" for size in GALLERY_SIZES]
    print_header("Dataset", "Condition", "TPIR", *false_positive_columns, "Late: TPIR", "Late: FPIR", "Mixed")
    report_conditions("Wilches", wilches.groupby(["hand", "enrolls"]).head(2), conditions)
    report_conditions("Open hands", open_hands, conditions)
    report_history(open_hands, wilches, conditions["Smears, 10% dark"])


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--development" in sys.argv)
