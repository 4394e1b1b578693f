"""The preset that a study of a user's images starts from."""

from pathlib import Path
from typing import Any

import pandas as pd

from veinid.datasets.directory.labels import reject_symlinked_directories
from veinid.datasets.protocols import SplitParams, split_samples
from veinid.datasets.trials import build_trials


def build_initial_preset(
    samples: pd.DataFrame, images: Path, pattern: str | None, manifest: Path | None
) -> dict[str, Any]:
    """Return a preset that tests across capture sessions if a hand has several. Refuse data that cannot be split."""
    reject_symlinked_directories(samples, images)
    params = SplitParams(protocol="sessions" if samples.groupby("hand").session.nunique().max() > 1 else "random")
    build_trials(split_samples(samples, params).assign(acquired=True))
    layout = {"layout": "pattern", "pattern": pattern} if pattern else {"layout": "manifest" if manifest else "folders"}
    return {"extends": "own", "data": {"folder": layout}, "split": {"protocol": params.protocol}}
