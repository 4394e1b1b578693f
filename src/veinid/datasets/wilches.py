"""The dataset of F. Wilches-Bernal, B. Núñez-Álvarez and P. Vizcaya, "A Database of Dorsal Hand Vein Images".

See arXiv:2012.05383. The subset used is the 113 people who attended both sessions: 226 hands, each with 4 images in
the first session and 3 in the second.
"""

import os
from pathlib import Path

import pandas as pd

from veinid.core.files import copy_file
from veinid.datasets.download import download_images
from veinid.datasets.samples import SAMPLE_COLUMNS

BASE_URL = "https://raw.githubusercontent.com/wilchesf/dorsalhandveins/68f5e862c3839e1d36fdfd7ef465cde7c69804ac"
FILE_NAME_PATTERN = r"(?P<sample>person_(?P<person>\d+)_db(?P<session>\d)_(?P<side>[LR])\d)"
# Erratum: the left and right labels of this person are swapped in this session.
SWAPPED_PERSON, SWAPPED_SESSION = "004", "2"
# People 1 to 56 are the development set for cross-session methods. The others are used only to report results.
HELD_OUT_PEOPLE = frozenset(f"{person:03d}" for person in range(57, 114))


def list_samples() -> pd.DataFrame:
    """Return the samples table, with the erratum applied."""
    files = pd.read_csv(Path(__file__).with_name("wilches-digests.csv"), dtype=str)
    labels = files.path.str.extract(FILE_NAME_PATTERN)
    is_swapped = (labels.person == SWAPPED_PERSON) & (labels.session == SWAPPED_SESSION)
    sides = labels.side.mask(is_swapped, labels.side.map({"L": "R", "R": "L"}))
    return labels.assign(
        path=files.path,
        hand=labels.person + sides,
        session=labels.session.astype(int),
        digest=files.pixel_sha256_16,
    )[SAMPLE_COLUMNS]


def fetch_dataset(output_directory: Path, download_directory: Path) -> pd.DataFrame:
    """Download the images, copy them to `output_directory`, and return the samples table.

    `download_directory` persists after a failure, so that the next call resumes.
    """
    samples = list_samples()
    mirror = os.environ.get("VEINID_MIRROR") or BASE_URL
    download_images(mirror, dict(zip(samples.path, samples.digest, strict=True)), download_directory)
    for path in samples.path:
        copy_file(download_directory / path, output_directory / path)
    return samples
