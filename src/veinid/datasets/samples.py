"""The samples table, which has one row per image. The identity is the hand, never the person.

Its columns are `sample`, `path` (relative to the image directory, or absolute), `person`, `hand`, `session` (one-based)
and `digest` (of the pixels). A user's images may also have `person_known`, `capture` and `role`. A split adds `role`,
`burst`, and `acquired`, which is whether a hand was detected in the image.

An attribute is a label that only groups results, such as a manifest's column `sex`. Its column is `attribute:sex`.
"""

import hashlib
from collections import defaultdict
from pathlib import Path

import pandas as pd

from veinid.core.files import write_text

SAMPLE_COLUMNS = ["sample", "path", "person", "hand", "session", "digest"]
ROLES = ("train", "val", "test", "val_enroll", "test_enroll")
ATTRIBUTE_PREFIX = "attribute:"


def read_samples(path: Path) -> pd.DataFrame:
    """Read a CSV file that `write_samples` wrote. Labels such as `007` and `NA` remain strings."""
    dtypes = defaultdict(lambda: "str", session="int", acquired="bool", person_known="bool")
    samples = pd.read_csv(path, dtype=dtypes, keep_default_na=False)
    return samples.replace("^'", "", regex=True)  # the inverse of escape_formulas


def write_samples(path: Path, samples: pd.DataFrame) -> None:
    write_text(path, escape_formulas(samples).to_csv(index=False, lineterminator="\n"))


def escape_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with an apostrophe before each value that a spreadsheet would evaluate as a formula."""
    return table.replace(r"^([=+\-@\t\r'])", r"'\1", regex=True)


def get_attributes(samples: pd.DataFrame) -> pd.DataFrame:
    """Return the attribute columns under their names without the prefix. An unknown value is the empty string."""
    attributes = samples.loc[:, samples.columns.str.startswith(ATTRIBUTE_PREFIX)]
    return attributes.rename(columns=lambda name: name.removeprefix(ATTRIBUTE_PREFIX))


def describe_samples(samples: pd.DataFrame) -> str:
    """Return a line of counts, followed by the labels of the first and the last sample."""
    image_counts = samples.groupby("hand").size()
    min_count, max_count = image_counts.min(), image_counts.max()
    count_range = str(min_count) if min_count == max_count else f"{min_count} to {max_count}"
    summary = (
        f"people: {samples.person.nunique()}, hands: {len(image_counts)}, "
        f"capture sessions: {samples.session.nunique()}, images: {len(samples)} ({count_range} a hand)"
    )
    examples = [
        f"  {row.sample}: person {row.person}, hand {row.hand}, session {row.session}"
        for row in samples.iloc[[0, -1]].itertuples()
    ]
    return "\n".join([summary, *examples])


def compute_dataset_digest(samples: pd.DataFrame) -> str:
    """Return a digest of the pixels and of the hand and session labels of all samples."""
    csv_text = samples[["hand", "session", "digest"]].to_csv(index=False, lineterminator="\n")
    return hashlib.sha256(csv_text.encode()).hexdigest()[:16]
