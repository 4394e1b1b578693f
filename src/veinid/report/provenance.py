"""The provenance of a result: commit, code digest, params, hardware and library versions."""

import os
import platform
from pathlib import Path
from typing import Any

from veinid.config.pin import compute_code_digest
from veinid.core.git import run_git

CODE_PATHS = ("src", "stages", "methods", "presets", "dvc.yaml")


def collect_provenance(params: dict[str, Any], runs: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the commit, the params, the hardware, and the library versions that the given run.json files record."""
    versions: dict[str, set[str]] = {}
    for run in runs:
        for library, version in run["versions"].items():
            versions.setdefault(library, set()).add(version)
    return {
        "commit": _get_commit(),
        "code": compute_code_digest(),
        "params": params,
        "hardware": describe_hardware(params["train"]["device"], params["train"]["precision"]),
        "versions": {library: " and ".join(sorted(values)) for library, values in versions.items()},
    }


def describe_hardware(requested_device: str, precision: str) -> str:
    """Return the CPU, the GPU and the compute dtype for the given values of train.device and train.precision."""
    import torch

    from veinid.networks.device import choose_device, format_compute_dtype

    device = choose_device(requested_device)
    cpu = f"{os.cpu_count()} cores of {_read_cpu_model()} with {torch.backends.cpu.get_cpu_capability()}"
    gpu = torch.cuda.get_device_name() if device.type == "cuda" else "no GPU"
    return f"{cpu}, {gpu}, {format_compute_dtype(device, precision)}"


def _read_cpu_model() -> str:
    """Return the CPU's model name from /proc/cpuinfo, or the machine type if it is not listed there."""
    cpuinfo_path = Path("/proc/cpuinfo")
    lines = cpuinfo_path.read_text().splitlines() if cpuinfo_path.exists() else []
    model_names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return model_names[0] if model_names else platform.machine()


def _get_commit() -> str | None:
    """Return the hash of HEAD, with "-modified" if CODE_PATHS have uncommitted changes, or None without a commit."""
    head = run_git(Path(), "rev-parse", "--verify", "--quiet", "HEAD", check=False)
    return head and head + ("-modified" if run_git(Path(), "status", "--porcelain", "--", *CODE_PATHS) else "")
