"""Find duplicates, label errors and poor samples, for the report."""

from dataclasses import asdict

from stages import run_main
from veinid.audit.findings import audit_samples, get_quality_by_sample, measure_samples
from veinid.config.images import list_frame_files
from veinid.config.sections import read_section
from veinid.core.files import write_json
from veinid.core.paths import AUDIT_FILE, DETECTIONS_DIRECTORY, QUALITY_FILE, SAMPLES_FILE
from veinid.datasets.params import DataParams
from veinid.datasets.samples import read_samples
from veinid.detection.results import read_detections
from veinid.matching.ridge.params import RidgeParams


def main() -> None:
    samples, params = read_samples(SAMPLES_FILE), read_section(RidgeParams, "matchers.ridge")
    samples["path"] = list_frame_files(read_section(DataParams, "data").source, samples)
    measurements = measure_samples(samples, params, read_detections(DETECTIONS_DIRECTORY))
    findings = audit_samples(measurements, params)
    write_json(QUALITY_FILE, get_quality_by_sample(measurements))
    write_json(AUDIT_FILE, [asdict(finding) for finding in findings])
    print(f"findings, which the report lists: {len(findings)}")


if __name__ == "__main__":
    run_main(main)
