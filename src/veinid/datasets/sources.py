"""The registry of datasets, keyed by `data.source`."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from veinid.datasets import wilches
from veinid.datasets.directory.labels import read_study_samples
from veinid.datasets.params import DataParams
from veinid.datasets.synthetic.generate import generate_dataset


@dataclass(frozen=True)
class DataSource:
    """A dataset that a study can use.

    `load_samples(params, image_directory, download_directory)` returns the samples table. `download_directory` keeps
    incomplete downloads. `held_out_people` must not influence any design decision, and their metrics are reported
    separately.
    """

    load_samples: Callable[[DataParams, Path, Path], pd.DataFrame]
    held_out_people: Collection[str] = ()


DATA_SOURCES: dict[str, DataSource] = {
    "synthetic": DataSource(lambda params, image_directory, _: generate_dataset(image_directory, params.synthetic)),
    "folder": DataSource(lambda params, image_directory, _: read_study_samples(image_directory, params.folder)),
    "wilches": DataSource(
        lambda _, image_directory, download_directory: wilches.fetch_dataset(image_directory, download_directory),
        held_out_people=wilches.HELD_OUT_PEOPLE,
    ),
}
