"""Sensor artifacts and marks on the skin must not cause false matches. They have more contrast than the veins here."""

import sqlite3
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from helpers import run_veinid
from PIL import Image

from benchmarks.sensor_artifacts import MARKS, apply_artifact, apply_mark, build_artifacts
from veinid.datasets.synthetic.hands import draw_hand
from veinid.datasets.synthetic.sessions import NOMINAL_CONDITIONS, SENSORS, render_frame
from veinid.gallery import Gallery, UnusableImage, UserError
from veinid.gallery.database import open_transaction
from veinid.gallery.store import GalleryStore
from veinid.matching.ridge import compare
from veinid.matching.ridge.calibration import DEFAULT_CALIBRATION
from veinid.matching.ridge.cohort import compare_with_enrolled
from veinid.matching.ridge.compare import compare_templates
from veinid.matching.ridge.noise_model import SensorNoiseModel
from veinid.matching.ridge.params import DEFAULT_RIDGE_PARAMS
from veinid.matching.ridge.template import extract_template
from veinid.matching.ridge.whole_pattern import is_partial_match, measure_line_contrast

ARTIFACTS = build_artifacts(seed=1)
HEAVY_SMEARS = "Smears, 25% dark"
ENROLLED_PEOPLE, UNENROLLED_PEOPLE = range(12), range(12, 18)
ENROLLED_HANDS = [str(person) for person in ENROLLED_PEOPLE]
THRESHOLD = DEFAULT_CALIBRATION.compute_threshold(1e-4)


@cache
def render_sessions(person):
    """Return one clean frame for each of two sessions."""
    rng = np.random.default_rng([7, person])
    hand = draw_hand(rng, "open", scale=60)
    hand = replace(hand, veins=hand.veins * np.float32(0.3))
    return [render_frame(hand, NOMINAL_CONDITIONS.sample_variation(rng, 0.6), SENSORS["open"], rng) for _ in range(2)]


@cache
def make_frame(person, session, artifact_name=HEAVY_SMEARS):
    if artifact_name in MARKS:
        return apply_mark(render_sessions(person)[session], artifact_name)
    return apply_artifact(render_sessions(person)[session], ARTIFACTS.get(artifact_name))


@cache
def make_templates(people, session, artifact_name):
    return [extract_template(make_frame(person, session, artifact_name)) for person in people]


def try_identify(gallery, image):
    """Return the name of the matching hand, or None for a non-match or a rejected image."""
    with suppress(UnusableImage):
        return gallery.identify(image).match


def test_compare_templates_gives_false_matches_without_artifact_check(monkeypatch):
    monkeypatch.setattr(compare, "is_static_artifact", lambda *_: False)
    monkeypatch.setattr(compare, "is_partial_match", lambda *_: False)
    probes = make_templates(UNENROLLED_PEOPLE, 1, HEAVY_SMEARS)
    references = make_templates(ENROLLED_PEOPLE, 0, HEAVY_SMEARS)
    assert np.mean(compare_templates(probes, references) >= THRESHOLD) > 0.2


@pytest.mark.parametrize("artifact_name", ARTIFACTS)
def test_compare_with_enrolled_subtracts_pattern_estimated_from_references(artifact_name):
    def score_probes(probes):
        references = make_templates(ENROLLED_PEOPLE, 0, artifact_name)
        return compare_with_enrolled(probes, references, DEFAULT_RIDGE_PARAMS, ENROLLED_HANDS)

    mated_probes = make_templates(ENROLLED_PEOPLE, 1, artifact_name)
    scores = score_probes(mated_probes)
    assert np.mean(scores.diagonal() >= THRESHOLD) > 0.8
    assert scores[~np.eye(len(scores), dtype=bool)].max() < THRESHOLD
    assert score_probes(make_templates(UNENROLLED_PEOPLE, 1, artifact_name)).max() < THRESHOLD
    assert np.array_equal(score_probes(mated_probes[:1]), scores[:1])


def test_sensor_noise_model_finds_no_pattern_on_clean_sensor():
    templates = make_templates(ENROLLED_PEOPLE, 0, None)
    assert not SensorNoiseModel.fit(ENROLLED_HANDS, templates, DEFAULT_RIDGE_PARAMS).patterns


@pytest.mark.parametrize("clean_hand_count", [0, 10])
def test_gallery_with_single_smeared_reference_rejects_non_mated_probes(tmp_path, clean_hand_count):
    gallery, error_messages = Gallery(tmp_path / "gallery"), []
    clean_images = [(str(person), make_frame(person, 0, None)) for person in range(clean_hand_count)]
    gallery.enroll_all([*clean_images, ("smeared", make_frame(11, 0))])
    for person in UNENROLLED_PEOPLE:
        for decide in (gallery.identify, lambda image: gallery.verify("smeared", image)):
            try:
                assert not decide(make_frame(person, 1))
            except UnusableImage as error:
                error_messages.append(str(error))
    assert error_messages and all("clean the sensor" in message for message in error_messages)


def test_gallery_decisions_read_undecided_flag_and_not_score(tmp_path, monkeypatch):
    gallery, (reference, probe) = Gallery(tmp_path / "gallery"), render_sessions(0)
    gallery.enroll("ana", reference)

    def mock_comparison(score, undecided):
        comparison = compare.Comparison(np.float32([score]), np.array([undecided]), np.float32([score]))
        monkeypatch.setattr(compare.Probe, "compare", lambda *_, **__: comparison)

    mock_comparison(11.0, undecided=False)
    assert not gallery.identify(probe) and not gallery.verify("ana", probe)
    with pytest.raises(UserError, match="does not match the other images"):
        gallery.enroll("ana", probe)

    mock_comparison(5.0, undecided=True)
    for decide in (gallery.identify, lambda image: gallery.verify("ana", image)):
        with pytest.raises(UnusableImage, match="fixed in the frame"):
            decide(probe)
    with pytest.raises(UserError, match=r"does not match the other images.*clean the sensor"):
        gallery.enroll("ana", probe)


def test_gallery_stores_pattern_of_single_enrollments_until_last_removal(tmp_path):
    gallery = Gallery(tmp_path / "gallery")
    for person in ENROLLED_PEOPLE:
        gallery.enroll(str(person), make_frame(person, 0))
    assert np.mean([try_identify(gallery, make_frame(person, 1)) == str(person) for person in ENROLLED_PEOPLE]) > 0.8
    assert not any(try_identify(gallery, make_frame(person, 1)) for person in UNENROLLED_PEOPLE)
    assert gallery.identify(make_frame(2, 1, None)).match == "2", "a probe from the cleaned sensor must still match"

    assert Gallery(gallery.path).identify(make_frame(4, 1)) == gallery.identify(make_frame(4, 1))
    for person in ENROLLED_PEOPLE:
        assert b"hand_count" in gallery.path.read_bytes()
        gallery.remove(str(person))
    assert b"hand_count" not in gallery.path.read_bytes()


def test_gallery_without_stored_patterns_estimates_them_and_stores_them_on_removal(tmp_path):
    gallery, probe = Gallery(tmp_path / "gallery"), make_frame(2, 1)
    gallery.enroll_all((str(person), make_frame(person, 0)) for person in range(6))
    expected_score = gallery.verify("2", probe).score
    with closing(sqlite3.connect(gallery.path, isolation_level=None)) as connection:  # as veinid 0.5 wrote it
        connection.execute("DELETE FROM settings WHERE key = 'patterns'")
        GalleryStore(connection).update_digest()
    assert gallery.verify("2", probe).score == expected_score > THRESHOLD
    for hand in "0134":
        gallery.remove(hand)
    assert gallery.verify("2", probe).score == expected_score


@pytest.mark.parametrize("condition", [*ARTIFACTS, *MARKS])
def test_property_two_hands_never_enroll_under_one_name(tmp_path, condition):
    rng = np.random.default_rng(0)
    for _ in range(5):
        frames = [make_frame(person, 0, condition) for person in rng.choice(6, 2, replace=False)]
        with pytest.raises(UserError, match="does not match the other images"):
            Gallery(tmp_path / "gallery").enroll("ana", frames)


@pytest.mark.parametrize("mark", MARKS)
def test_property_shared_mark_never_makes_hands_match(mark):
    scores = compare_templates(make_templates(range(8), 1, mark), make_templates(range(8), 0, mark))
    assert scores[~np.eye(8, dtype=bool)].max() < THRESHOLD
    assert np.mean(scores.diagonal() >= THRESHOLD) > 0.5


def test_compare_templates_gives_false_matches_without_whole_pattern_check(monkeypatch):
    monkeypatch.setattr(compare, "is_partial_match", lambda *_: False)
    probes, references = (make_templates(range(8), session, "A tattoo") for session in (1, 0))
    assert np.mean(compare_templates(probes, references)[~np.eye(8, dtype=bool)] >= THRESHOLD) > 0.2


@pytest.mark.parametrize(
    ("probe_mark", "reference_mark", "residual_score", "expected"),
    [
        (None, None, 7.5, False),
        ("A plaster", "A plaster", 7.5, True),
        ("A stamp, 7% dark", "A stamp, 7% dark", 7.5, True),
        ("A plaster", "A plaster", 9.5, False),
        ("A tattoo", "A tattoo", 11.2, True),
        ("A tattoo", "A tattoo", 12.0, False),
        ("A tattoo", "A plaster", 7.5, False),
        ("A tattoo", None, 7.5, False),
    ],
)
def test_is_partial_match_raises_limit_with_shared_line_contrast(probe_mark, reference_mark, residual_score, expected):
    (probe,), (reference,) = make_templates((2,), 1, probe_mark), make_templates((2,), 0, reference_mark)
    assert is_partial_match(probe, reference, 14, residual_score) == expected
    close_up = reference.copy()
    close_up["upright"] = False
    assert not is_partial_match(probe, close_up, 14, residual_score)


def test_denoise_removes_line_contrast_of_known_pattern():
    templates = make_templates(ENROLLED_PEOPLE, 0, HEAVY_SMEARS)
    noise_model = SensorNoiseModel.fit(ENROLLED_HANDS, templates, DEFAULT_RIDGE_PARAMS)
    ratios = [
        measure_line_contrast(noise_model.denoise(sample)) / measure_line_contrast(sample) for sample in templates
    ]
    assert np.median(ratios) < 0.5


@pytest.mark.parametrize("seed", range(3))
def test_property_other_hands_never_change_a_decision(tmp_path, seed):
    rng, gallery = np.random.default_rng(seed), Gallery(tmp_path / "gallery")
    people = rng.permutation(18).tolist()
    condition = (HEAVY_SMEARS, "Fixed-pattern noise", None)[seed]
    gallery.enroll_all((str(person), make_frame(person, 0, condition)) for person in people[:6])

    def assert_decisions():
        matches = [try_identify(gallery, make_frame(person, 1, condition)) for person in (*people[:2], *people[-2:])]
        assert matches == [str(people[0]), str(people[1]), None, None]

    assert_decisions()
    for batch, capture in (
        (people[6:10], lambda person: np.rot90(make_frame(person, 0))),  # another sensor
        (people[10:14], lambda person: make_frame(person, 0, None)),  # the cleaned sensor
        (people[14:16], lambda person: make_frame(person, 0, condition)),
    ):
        assert not gallery.enroll_all((str(person), capture(person)) for person in batch).refused
        assert_decisions()
    for person in people[2:16]:
        gallery.remove(str(person))
    assert_decisions()


@pytest.mark.parametrize(("period", "axis"), [(17, 0), (40, 0), (26, 1)])
def test_extract_template_removes_flicker_of_any_phase(period, axis):
    for person in range(4):
        frame = render_sessions(person)[1]
        bands = np.sin(person + 2 * np.pi * np.indices(frame.shape)[axis] / period)
        probes = [extract_template(frame), extract_template(apply_artifact(frame, lambda _: 0.95 + 0.05 * bands))]  # noqa: B023
        clean_score, flicker_score = compare_templates(probes, make_templates((person,), 0, None))
        assert flicker_score > max(THRESHOLD, 0.8 * clean_score)


def test_gallery_and_compare_with_enrolled_reject_ambiguous_probe(tmp_path):
    gallery, (reference, probe) = Gallery(tmp_path / "gallery"), render_sessions(0)
    gallery.enroll("one", reference)
    gallery.enroll("two", reference, force=True)
    with open_transaction(gallery.path, "write") as store:  # later enrollments must not hide the first two
        for number in range(50):
            store.add(f"later {number}", make_templates((1,), 0, None)[0])
        store.update_digest()
    for decide in (gallery.identify, lambda image: gallery.verify("one", image)):
        with pytest.raises(UnusableImage, match="it matches both one and two"):
            decide(probe)
    probes, references = [extract_template(probe)], [extract_template(reference)] * 2
    assert compare_with_enrolled(probes, references, DEFAULT_RIDGE_PARAMS, ["one", "one"]).min() > THRESHOLD
    assert compare_with_enrolled(probes, references, DEFAULT_RIDGE_PARAMS, ["one", "two"]).max() < THRESHOLD


@pytest.mark.parametrize("gray_level", [0, 255])
def test_compare_templates_ignores_caption_without_noise_model(gray_level):
    def make_captioned_template(person, session):
        dimmed = render_sessions(person)[session] // 3 * 2
        return extract_template(np.where(ARTIFACTS["A caption"](dimmed.shape) < 0.5, np.uint8(gray_level), dimmed))

    probes = [make_captioned_template(person, 1) for person in range(6)]
    references = [make_captioned_template(person, 0) for person in range(6)]
    scores = compare_templates(probes, references)
    assert np.mean(scores.diagonal() >= THRESHOLD) > 0.8
    assert scores[~np.eye(6, dtype=bool)].max() < THRESHOLD - 1


def test_audit_reports_fixed_pattern_and_no_label_errors(tmp_path):
    for person in ENROLLED_PEOPLE:
        (tmp_path / str(person)).mkdir()
        Image.fromarray(make_frame(person, 0)).save(tmp_path / f"{person}/0.png")
    stdout = run_veinid("audit", tmp_path, check=True).stdout
    assert "frames of 640×480 share a fixed pattern: clean the sensor" in stdout and "label:" not in stdout


def test_audit_reports_caption(tmp_path):
    (tmp_path / "one").mkdir()
    Image.fromarray(make_frame(0, 0, "A caption")).save(tmp_path / "one/0.png")
    assert "sensor: one/0.png: something opaque" in run_veinid("audit", tmp_path, check=True).stdout
