"""The gate's metrics, and the comparison of two commits' values of them.

Another CPU or thread count rounds differently. That barely changes a method without gradient descent, but it changes
the trajectory of a training, so networks are compared by their means.
"""

from collections.abc import Iterator
from math import sqrt
from statistics import mean
from typing import Any

from pydantic import Field

from veinid.core.params import Section
from veinid.evaluation.metrics import compute_d_prime, compute_summary_metrics
from veinid.evaluation.summary import RunResult

DETERMINISTIC_KINDS = ("pooling", "matcher", "imported")
RUN_METRICS = ("d_prime", "rank1")


class GateParams(Section):
    """The relative tolerances. That of the mean over all n runs of networks is `networks` / √n."""

    deterministic: float = Field(default=0.03, gt=0)
    networks: float = Field(default=0.35, gt=0)


def compute_gate_metrics(results: list[RunResult], contrast_by_variant: dict[str, float]) -> dict[str, Any]:
    """Return the contents of metrics/gate.json: d′ and rank-1 of each run, and the contrast of each variant."""
    runs = {
        f"{result.method} on {result.variant}": {
            "method": result.method,
            "kind": result.run["kind"],
            "d_prime": compute_d_prime(result.table),
            "rank1": compute_summary_metrics(result.table)["rank1"],
        }
        for result in results
    }
    return {"runs": runs, "contrast": contrast_by_variant}


def iter_regressions(
    old_metrics: dict[str, Any], new_metrics: dict[str, Any], params: GateParams, settings_changed: bool
) -> Iterator[str]:
    """Yield a message for each metric that fell by more than its tolerance.

    Unless `settings_changed`, no change is expected, so a deterministic metric that rose and a missing run are also
    reported.
    """
    changes = _iter_changes(old_metrics, new_metrics, params, settings_changed)
    for label, change, tolerance, is_deterministic in changes:
        if change < -tolerance or (change > tolerance and is_deterministic and not settings_changed):
            yield f"{label} changed by {change:+.1%}, and the tolerance is {tolerance:.1%}"
    if not settings_changed:
        for name in old_metrics["runs"]:
            if name not in new_metrics["runs"]:
                yield f"{name} has no scores any more"


def _iter_changes(
    old_metrics: dict[str, Any], new_metrics: dict[str, Any], params: GateParams, settings_changed: bool
) -> Iterator[tuple[str, float, float, bool]]:
    """Yield each metric's label, relative change and tolerance, and whether it is deterministic."""
    for variant, contrast in old_metrics["contrast"].items():
        if variant in new_metrics["contrast"] and not settings_changed:  # a contrast is neither better nor worse
            change = _compute_relative_change(contrast, new_metrics["contrast"][variant])
            yield f"the contrast of {variant}", change, params.deterministic, True
    common_runs = [name for name in old_metrics["runs"] if name in new_metrics["runs"]]
    for metric in RUN_METRICS:
        changes_by_method: dict[str, list[float]] = {}
        network_changes = []
        for name in common_runs:
            run = old_metrics["runs"][name]
            change = _compute_relative_change(run[metric], new_metrics["runs"][name][metric])
            if run["kind"] in DETERMINISTIC_KINDS:
                yield f"{metric} of {name}", change, params.deterministic, True
            else:
                changes_by_method.setdefault(run["method"], []).append(change)
            if run["kind"] == "network":
                network_changes.append(change)
        for method, changes in changes_by_method.items():
            yield f"the mean {metric} of {method}", mean(changes), params.networks, False
        if len(network_changes) > 1:
            tolerance = params.networks / sqrt(len(network_changes))
            yield f"the mean {metric} of all networks", mean(network_changes), tolerance, False


def _compute_relative_change(old_value: float | None, new_value: float | None) -> float:
    return ((new_value or 0) - old_value) / abs(old_value) if old_value else 0
