"""Measure every method on its validation and its test scores."""

from stages import run_main
from veinid.config.settings import read_settings
from veinid.core.files import read_json, write_json, write_text
from veinid.core.paths import (
    CMC_POINTS_FILE,
    DET_POINTS_FILE,
    DETAILS_FILE,
    GATE_METRICS_FILE,
    MEAN_METRICS_FILE,
    SAMPLES_FILE,
    SPLIT_FILE,
    SUMMARY_FILE,
    VALIDATION_FILE,
    VARIANTS_DIRECTORY,
)
from veinid.core.training_log import remove_other_logs
from veinid.datasets.protocols import get_protocol_name
from veinid.datasets.samples import compute_dataset_digest, read_samples
from veinid.datasets.sources import DATA_SOURCES
from veinid.evaluation.breakdowns import select_breakdown_labels
from veinid.evaluation.inputs import record_inputs
from veinid.evaluation.plot_data import format_cmc_points, format_det_points
from veinid.evaluation.regression import compute_gate_metrics
from veinid.evaluation.summary import (
    average_validation_metrics,
    compute_detailed_metrics,
    load_results,
    summarize_results,
)


def main() -> None:
    settings, samples = read_settings(), read_samples(SPLIT_FILE)
    data = {
        "name": settings.data.source,
        "digest": compute_dataset_digest(samples),
        "protocol": get_protocol_name(read_samples(SAMPLES_FILE), settings.split),
        "people": samples.person.nunique(),
        "hands": samples.hand.nunique(),
        "images": samples.role.value_counts().sort_index().to_dict(),
    }
    results, diverged = load_results(settings.list_runs())
    breakdown_labels, omitted_value_counts = select_breakdown_labels(samples, settings.evaluation)
    for column, value_count in omitted_value_counts.items():
        print(
            f"results are not broken down by {column!r}: it has {value_count} values, and "
            f"evaluation.max_breakdown_values is {settings.evaluation.max_breakdown_values}"
        )
    held_out_people = DATA_SOURCES[settings.data.source].held_out_people
    rows = compute_detailed_metrics(results, held_out_people, breakdown_labels, settings.evaluation)
    write_json(DETAILS_FILE, {"data": data, "results": rows, "diverged": diverged})
    write_json(SUMMARY_FILE, summarize_results(data, results, diverged, "test"))
    validation_summary = summarize_results(data, results, diverged, "val")
    write_json(VALIDATION_FILE, validation_summary)
    write_json(MEAN_METRICS_FILE, average_validation_metrics(validation_summary))
    variants = {name: read_json(VARIANTS_DIRECTORY / f"{name}.json") for name in settings.grid.list_cached_variants()}
    write_json(
        GATE_METRICS_FILE, compute_gate_metrics(results, {name: variants[name]["contrast"] for name in variants})
    )
    write_text(DET_POINTS_FILE, format_det_points(results))
    write_text(CMC_POINTS_FILE, format_cmc_points(results))
    run_directories = [run_directory for _, run_directory in settings.list_runs()]
    record_inputs(DETAILS_FILE.parent, run_directories)
    remove_other_logs([run_directory.name for run_directory in run_directories])


if __name__ == "__main__":
    run_main(main)
