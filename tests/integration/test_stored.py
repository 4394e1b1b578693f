"""Backward compatibility with the files of earlier releases. The fixtures were made from synthetic hands."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from helpers import REPOSITORY_ROOT, generate_hand_frames

from veinid.core.runs import read_run
from veinid.detection.image_io import read_frame
from veinid.evaluation.scores import ScoreTable
from veinid.gallery import Gallery, UserError
from veinid.gallery.store import GALLERY_FORMAT_VERSION
from veinid.preprocessing.config import PreprocessingConfig
from veinid.study.predict import predict

FIXTURE_DIRECTORY = REPOSITORY_ROOT / "tests/stored"


def read_format_version(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


@pytest.mark.parametrize("run_name", ["format-1", "format-2", "format-3", "format-4", "format-5"])
def test_predict_reproduces_scores_of_stored_run(run_name):
    run_directory = FIXTURE_DIRECTORY / run_name
    scores = predict(run_directory, [run_directory / "synthetic-probe.png"])
    assert list(scores) == ["001L", "001R"]
    # The earliest were computed with OpenCV 4, which rounded a warp's coordinates to 1/32 of a pixel.
    expected_scores = ScoreTable.load(run_directory / "test.npz").scores[0]
    assert scores.iloc[0].tolist() == pytest.approx(expected_scores, abs=0.02)


@pytest.mark.parametrize("probe_file", ["format-1/synthetic-probe.png", "gallery-1/sideways-probe.png"])
def test_preprocessing_config_of_format_1_reproduces_stored_crop(probe_file):
    settings = read_run(FIXTURE_DIRECTORY / "format-1")["preprocessing"] | {"variant": "orig"}
    crop = PreprocessingConfig.model_validate(settings).process_frame(read_frame(FIXTURE_DIRECTORY / probe_file)).image
    expected_crop = read_frame(FIXTURE_DIRECTORY / probe_file.replace("probe", "crop"))
    differences = np.abs(crop - expected_crop.astype(int))
    assert differences.mean() < 0.15 and np.mean(differences > 2) < 1e-3


@pytest.mark.parametrize(
    ("gallery_file", "probe_file", "hand", "image_counts"),
    [
        ("gallery-1/synthetic.db", "gallery-1/synthetic-probe.png", "one", {"one": 2, "two": 1}),
        ("gallery-1/sideways.db", "gallery-1/sideways-probe.png", "sideways", {"other": 1, "sideways": 1}),
        ("gallery-2/synthetic.db", "gallery-1/sideways-probe.png", "sideways", {"other": 1, "sideways": 1}),
    ],
)
def test_gallery_of_earlier_release_identifies_old_and_new_hands(
    tmp_path, gallery_file, probe_file, hand, image_counts
):
    original_bytes = (FIXTURE_DIRECTORY / gallery_file).read_bytes()
    gallery = Gallery(shutil.copy(FIXTURE_DIRECTORY / gallery_file, tmp_path))
    probe = read_frame(FIXTURE_DIRECTORY / probe_file)
    original_result = gallery.identify(probe)
    assert original_result.match == hand and gallery.verify(hand, np.rot90(probe, 2))
    assert gallery.path.read_bytes() == original_bytes

    with pytest.raises(UserError, match=f"already enrolled as {hand}"):
        gallery.enroll("duplicate", probe)
    assert gallery.path.read_bytes() == original_bytes

    gallery.enroll("new", generate_hand_frames(3)[0])
    reopened = Gallery(gallery.path)
    assert read_format_version(gallery.path) == GALLERY_FORMAT_VERSION
    assert reopened.hands() == image_counts | {"new": 1}
    assert reopened.identify(probe).score == original_result.score
    assert [reopened.identify(generate_hand_frames(person)[1]).match for person in (3, 4)] == ["new", None]


def test_gallery_subtracts_its_stored_sensor_pattern(tmp_path):
    """Six hands were enrolled through smears, and four removed. The other two are too few to estimate the pattern."""
    gallery = Gallery(shutil.copy(FIXTURE_DIRECTORY / "gallery-2/smeared.db", tmp_path))
    assert gallery.hands() == {"0": 1, "1": 1}
    assert gallery.identify(FIXTURE_DIRECTORY / "gallery-2/smeared-probe.png").match == "0"
