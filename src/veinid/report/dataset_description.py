"""The sentences that name the dataset and the protocol of a result."""

from typing import Any

import pandas as pd

from veinid.config.report import ReportParams
from veinid.datasets.trials import build_trials

PROTOCOL_DESCRIPTIONS = {
    "random": "random split",
    "sessions": "across sessions",
    "unseen": "unseen subjects",
    "given": "the manifest's split",
}


def is_user_dataset(dataset: dict[str, Any]) -> bool:
    """Return whether the study runs on the user's images. Its results are then not compared with the papers."""
    return dataset["name"] == "folder"


def describe_dataset(dataset: dict[str, Any]) -> str:
    image_counts = ", ".join(f"{count} {role}" for role, count in dataset["images"].items())
    return (
        f"{_format_dataset_name(dataset)}: {dataset['people']} people, {dataset['hands']} hands. "
        f"Protocol {dataset['protocol']}: {image_counts} images."
    )


def describe_source(dataset: dict[str, Any], params: ReportParams) -> str:
    """Return the dataset and the protocol in a few words, for a caption."""
    name = params.names.get(dataset["name"]) or _format_dataset_name(dataset)
    size = f" ({dataset['people']} people, {dataset['hands']} hands)" if "people" in dataset else ""
    return f"{name}{size}. Protocol: {PROTOCOL_DESCRIPTIONS[dataset['protocol']]}"


def describe_session_overlap(samples: pd.DataFrame, protocol: str) -> str:
    """Return a warning if test probes share a capture session with their own references, and else an empty string."""
    trial = build_trials(samples).test
    probes = trial.probes[trial.probes.mated]
    overlap_count = len(probes.merge(trial.enrolled[["hand", "session"]].drop_duplicates()))
    if not overlap_count:
        return ""
    if samples.groupby("hand").session.nunique().max() == 1:
        advice = "No hand has a second session, so these images cannot measure recognition on another day."
    elif protocol == "random":
        advice = "Set split.protocol to sessions or unseen to measure recognition on another day."
    else:
        advice = "Only probes from a later session measure recognition on another day."
    return (
        f"This {'random ' * (protocol == 'random')}split overestimates accuracy: {overlap_count} of the {len(probes)} "
        f"mated test probes were captured in the same session as an enrolled image of their hand. {advice}"
    )


def _format_dataset_name(dataset: dict[str, Any]) -> str:
    if dataset["name"] == "synthetic":
        return "Synthetic data, not real hands"
    return "User dataset" if is_user_dataset(dataset) else f"Dataset {dataset['name']}"
