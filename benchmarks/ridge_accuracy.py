"""The accuracy of ridge on three real sensors: unperturbed, perturbed, and at a gallery's default thresholds.

python -m benchmarks.ridge_accuracy DATA_DIRECTORY

DATA_DIRECTORY contains wilches/, open-hands/, close-ups/ and veindeep/.
"""

import io
import sys
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.stats import beta

from benchmarks.common import load_preset_settings, print_header, print_row
from benchmarks.real_datasets import (
    DATASET_PERTURBATIONS,
    PROBE_PERTURBATIONS,
    Perturbation,
    apply_identity,
    load_datasets,
    split_probes_and_references,
)
from veinid.detection.detect import DEFAULT_HAND_PARAMS, detect_hand_with_roi
from veinid.detection.image_io import read_frame
from veinid.detection.params import HandParams
from veinid.evaluation.metrics import evaluate_scores
from veinid.evaluation.scores import ScoreTable
from veinid.gallery import Gallery, UserError
from veinid.matching.registry import MATCHERS
from veinid.matching.ridge.calibration import DEFAULT_CALIBRATION
from veinid.matching.ridge.params import DEFAULT_RIDGE_PARAMS
from veinid.matching.ridge.rates import DEFAULT_FMR
from veinid.matching.ridge.template import build_template
from veinid.matching.run import extract_templates
from veinid.report.table import format_percent

EVALUATION_PARAMS = load_preset_settings("quick").evaluation
FOLD_COUNT = 5


def add_templates(
    samples: pd.DataFrame, perturbation: Perturbation = apply_identity, hand_params: HandParams = DEFAULT_HAND_PARAMS
) -> pd.DataFrame:
    """Return `samples` with a `template` column: each perturbed frame's ridge template, or None for an FTA."""

    def extract_perturbed(index: int) -> np.ndarray:
        _, roi = detect_hand_with_roi(perturbation(read_frame(Path(samples.path.iloc[index])), index), hand_params)
        return build_template(roi, DEFAULT_RIDGE_PARAMS)

    with redirect_stdout(io.StringIO()):  # the tables count the failures to acquire
        templates = extract_templates(extract_perturbed, range(len(samples)), samples.path)
    return samples.assign(template=pd.Series(templates, samples.index, dtype=object))


def build_score_table(probes: pd.DataFrame, references: pd.DataFrame) -> ScoreTable:
    """Compare each probe with each reference. Both tables need a `template` column."""
    scores = MATCHERS["ridge"].compute_scores(
        list(probes.template), list(references.template), DEFAULT_RIDGE_PARAMS, list(references.hand)
    )
    return ScoreTable.from_scores(scores, probes.assign(acquired=True), references, "similarity")


def format_rate(outcomes: np.ndarray | list[bool]) -> str:
    """Return "count/trials" for the true values among `outcomes`."""
    return f"{np.count_nonzero(outcomes)}/{len(outcomes)}"


def format_rate_with_upper_bound(outcomes: np.ndarray | list[bool]) -> str:
    """Return "count/trials" and its one-sided 95% Clopper–Pearson bound, which assumes independent trials."""
    count = np.count_nonzero(outcomes)
    upper_bound = beta.ppf(0.95, count + 1, max(len(outcomes) - count, 1e-9))
    return f"{format_rate(outcomes)} (≤ {100 * upper_bound:.2g}%)"


def verify_claims(table: ScoreTable) -> tuple[np.ndarray, np.ndarray]:
    """Return two boolean arrays: whether each mated claim, and each non-mated one, reaches `verify`'s threshold."""
    hand_table = table.reduce_by_hand()
    fmr_per_reference = DEFAULT_FMR * len(hand_table.references) / len(table.references)
    is_accepted = hand_table.scores >= DEFAULT_CALIBRATION.compute_threshold(fmr_per_reference)
    return is_accepted[hand_table.mated_mask], is_accepted[~hand_table.mated_mask]


def report_unperturbed(datasets: dict[str, pd.DataFrame], tables: dict[str, ScoreTable]) -> None:
    print_header(
        "Dataset",
        "Rank-1 errors",
        "Rank-1 CI",
        "Mated/non-mated pairs",
        "EER %",
        "EER CI",
        "FNMR % at FMR 1e-4",
        "FNMR % at FMR 1e-5",
    )
    for name, table in tables.items():
        probes, references = split_probes_and_references(datasets[name])
        for subset, held_out_values in (("development", [False]), ("held out", [True]), ("whole", [False, True])):
            rows = probes.held_out.isin(held_out_values).to_numpy()
            columns = references.held_out.isin(held_out_values).to_numpy()
            subset_table = ScoreTable(table.scores[:, columns], table.probes, table.references[columns], table.kind)
            metrics = evaluate_scores(subset_table.select_probes(rows), EVALUATION_PARAMS)
            print_row(
                f"{name}, {subset}",
                f"{metrics['errors']}/{metrics['probes']}",
                "–".join(format_percent(bound, 1) for bound in metrics["rank1_interval"]),
                f"{metrics['pair_genuine']}/{metrics['pair_impostor']}",
                format_percent(metrics["pair_generalised_eer"], 3),
                "–".join(format_percent(bound, 3) for bound in metrics["pair_eer_interval"]),
                *(format_percent(metrics["pair_fnmr"][fmr]) for fmr in ("1e-4", "1e-5")),
            )


def report_perturbed(name: str, samples: pd.DataFrame) -> None:
    """Print a row for each perturbation. `samples` needs the unperturbed templates in a `template` column."""
    print_header(name, "Rank-1 errors", "Pair EER %", "Mated claims accepted")
    probes, references = split_probes_and_references(samples)
    if name == "Wilches":
        probes = probes.drop_duplicates("hand")
    for title, perturbation in (PROBE_PERTURBATIONS | DATASET_PERTURBATIONS).items():
        trial_references = add_templates(references, perturbation) if title in DATASET_PERTURBATIONS else references
        table = build_score_table(add_templates(probes, perturbation), trial_references)
        metrics = evaluate_scores(table, EVALUATION_PARAMS)
        mated_accepts, _ = verify_claims(table)
        eer = format_percent(metrics["pair_generalised_eer"], 3)
        print_row(title, metrics["errors"], eer, format_rate(mated_accepts))


def run_identification_folds(samples: pd.DataFrame) -> tuple[list[bool], list[bool], int]:
    """Return whether each mated search is a true positive, each non-mated one a false positive, and the FTE count.

    Each fold of the people is excluded from the gallery in turn. All its images are the non-mated probes, and the
    next fold supplies the mated probes.
    """
    fold_count = min(FOLD_COUNT, samples.person.nunique())
    folds = pd.factorize(samples.person)[0] % fold_count
    true_positives: list[bool] = []
    false_positives: list[bool] = []
    enrollment_failure_count = 0
    for excluded_fold in range(fold_count):
        with TemporaryDirectory() as directory:
            gallery = Gallery(Path(directory, "gallery"))
            for hand, paths in samples[samples.enrolls & (folds != excluded_fold)].groupby("hand").path:
                try:
                    gallery.enroll(hand, paths)
                except UserError:
                    enrollment_failure_count += 1
            mated_probes = samples[~samples.enrolls & (folds == (excluded_fold + 1) % fold_count)]
            non_mated_probes = samples[folds == excluded_fold]
            true_positives += [identify_file(gallery, probe.path) == probe.hand for probe in mated_probes.itertuples()]
            false_positives += [identify_file(gallery, path) is not None for path in non_mated_probes.path]
    return true_positives, false_positives, enrollment_failure_count


def identify_file(gallery: Gallery, path: str) -> str | None:
    """Return the matched hand, or None for a non-match or a refused image."""
    try:
        return gallery.identify(path).match
    except UserError:
        return None


def report_gallery_decisions(datasets: dict[str, pd.DataFrame], tables: dict[str, ScoreTable]) -> None:
    print_header(
        "Dataset",
        "`verify`: mated claims accepted",
        "`verify`: FMR",
        "`identify`: TPIR",
        "`identify`: FPIR",
        "Failures to enroll",
    )
    for name, samples in datasets.items():
        mated_accepts, non_mated_accepts = verify_claims(tables[name])
        true_positives, false_positives, enrollment_failure_count = run_identification_folds(samples)
        print_row(
            name,
            format_rate(mated_accepts),
            format_rate_with_upper_bound(non_mated_accepts),
            format_rate(true_positives),
            format_rate_with_upper_bound(false_positives),
            enrollment_failure_count,
        )


def main(data_directory: Path) -> None:
    datasets = load_datasets(data_directory)
    del datasets["VeinDeep"]  # benchmarks.finder_accuracy measures it
    datasets = {name: add_templates(samples) for name, samples in datasets.items()}
    tables = {name: build_score_table(*split_probes_and_references(samples)) for name, samples in datasets.items()}
    report_unperturbed(datasets, tables)
    for name, samples in datasets.items():
        report_perturbed(name, samples)
    report_gallery_decisions(datasets, tables)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
