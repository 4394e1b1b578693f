"""Compare the workspace's results with those of an earlier commit."""

import json
from pathlib import Path

from veinid.config.pin import PIN_FILE
from veinid.config.settings import read_settings
from veinid.core.errors import UserError
from veinid.core.files import read_json
from veinid.core.git import run_git
from veinid.core.paths import GATE_METRICS_FILE, IMAGES_DIRECTORY, PARAMS_FILE, PLUGINS_DIRECTORY, SUMMARY_FILE
from veinid.evaluation.regression import iter_regressions
from veinid.experiments.staleness import require_current

ACCEPTANCE_TRAILER = "Metrics-Change"
SETTINGS_PATHS = (PARAMS_FILE, PLUGINS_DIRECTORY, IMAGES_DIRECTORY, PIN_FILE)
WORKSPACE = Path()


def find_regressions(revision: str) -> tuple[list[str], str]:
    """Return the regressions, and a sentence that says what was compared.

    The latest commit after `revision` that has the acceptance trailer replaces it as the base.
    """
    base = run_git(
        WORKSPACE, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}", check=False
    )
    if not base:
        raise UserError(f"there is no commit {revision}: a shallow clone needs `git fetch --unshallow`")
    base = run_git(WORKSPACE, "log", "-1", "--format=%H", f"--grep=^{ACCEPTANCE_TRAILER}:", f"{base}..HEAD") or base
    old_texts = [
        run_git(WORKSPACE, "show", f"{base}:./{path.as_posix()}", check=False)
        for path in (GATE_METRICS_FILE, SUMMARY_FILE)
    ]
    if not all(old_texts):
        return [], f"Nothing was compared, since {base[:7]} has no {GATE_METRICS_FILE}."
    require_current(GATE_METRICS_FILE, WORKSPACE)
    old_metrics, old_summary = (json.loads(str(text)) for text in old_texts)
    summary = read_json(SUMMARY_FILE)
    old_data, data = old_summary.pop("data"), summary.pop("data")
    if (old_data["name"], old_data["protocol"]) != (data["name"], data["protocol"]):
        return [], f"Nothing was compared, since {base[:7]} has another data set or protocol."
    # Synthetic images are themselves an output of the code, and their digest depends on the CPU.
    images_changed = data["name"] != "synthetic" and data["digest"] != old_data["digest"]
    changed_paths = run_git(WORKSPACE, "diff", "--name-only", base, "--", *map(str, SETTINGS_PATHS))
    settings_changed = images_changed or bool(changed_paths)
    regressions = list(
        iter_regressions(old_metrics, read_json(GATE_METRICS_FILE), read_settings().gate, settings_changed)
    )
    regressions += [
        f"{method} on {variant} diverged"
        for method, runs in summary.items()
        for variant, metrics in runs.items()
        if "diverged" in metrics and "diverged" not in old_summary.get(method, {}).get(variant, {})
    ]
    return regressions, f"Compared with {base[:7]}, which has {'other' if settings_changed else 'the same'} settings."
