"""Assign each image its role in the protocol."""

from stages import run_main
from veinid.config.images import list_frame_files
from veinid.config.sections import read_section
from veinid.core.errors import format_truncated_list
from veinid.core.paths import DETECTIONS_DIRECTORY, SAMPLES_FILE, SPLIT_FILE
from veinid.datasets.bursts import find_bursts
from veinid.datasets.params import DataParams
from veinid.datasets.protocols import SplitParams, describe_missing_roles, get_protocol_name, split_samples
from veinid.datasets.samples import read_samples, write_samples
from veinid.datasets.trials import build_trials
from veinid.detection.hand import Hand
from veinid.detection.image_io import read_frame
from veinid.detection.results import read_detections


def main() -> None:
    samples, params, detections = (
        read_samples(SAMPLES_FILE),
        read_section(SplitParams, "split"),
        read_detections(DETECTIONS_DIRECTORY),
    )
    hands = {row: hand for row, hand in enumerate(detections) if isinstance(hand, Hand)}
    samples["acquired"] = samples.index.isin(list(hands))
    if params.captures == "detect" and "capture" not in samples:
        files = list_frame_files(read_section(DataParams, "data").source, samples)
        samples["burst"] = find_bursts(samples, lambda row: (read_frame(files[row]), hands[row]), params)
        if joined := samples["sample"][samples.burst != samples["sample"]].tolist():
            names = format_truncated_list(joined, 4)
            print(f"{len(joined)} frames share the role of another, since the hand had not moved: {names}")
    protocol, samples = get_protocol_name(samples, params), split_samples(samples, params)
    test = build_trials(samples).test  # refuses a split that no method could use
    write_samples(SPLIT_FILE, samples)

    print(f"protocol {protocol}:", ", ".join(f"{count} {role}" for role, count in samples.role.value_counts().items()))
    for line in describe_missing_roles(samples):
        print(line)
    for row in samples.index[~samples.acquired]:
        print(f"{samples.path[row]} is refused: {detections[row]}. It trains nothing, and as a probe it is an error")
    if unenrolled := sorted(set(test.probes.hand[test.probes.mated]) - set(test.enrolled.hand)):
        print(f"these hands failed to enroll, so their probes count as errors: {format_truncated_list(unenrolled)}")


if __name__ == "__main__":
    run_main(main)
