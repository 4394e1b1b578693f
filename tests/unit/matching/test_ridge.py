from functools import cache

import cv2
import numpy as np
import pytest
from helpers import REAL_DATA_DIRECTORY, generate_hand_frames, needs_real_images
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.real_datasets import (
    DATASET_PERTURBATIONS,
    PROBE_PERTURBATIONS,
    blur_veins,
    load_datasets,
    transform_frame,
)
from veinid.core.errors import UserError
from veinid.detection.detect import detect_hand
from veinid.detection.image_io import read_frame
from veinid.detection.roi import extract_roi
from veinid.matching.ridge import compare, rigid
from veinid.matching.ridge.calibration import DEFAULT_CALIBRATION, Calibration, fit_calibration, validate_calibration
from veinid.matching.ridge.compare import Probe, ReferenceSet, compare_templates
from veinid.matching.ridge.field import smooth_field
from veinid.matching.ridge.params import DEFAULT_RIDGE_PARAMS
from veinid.matching.ridge.significance import compute_significance
from veinid.matching.ridge.template import build_template, extract_template

PEOPLE = range(1, 7)
THRESHOLD = DEFAULT_CALIBRATION.compute_threshold(1e-4)


@cache
def make_template(person, image_index=0):
    return extract_template(generate_hand_frames(person)[image_index])


def assert_only_mated_pairs_match(probes, references):
    assert ((compare_templates(probes, references) >= THRESHOLD) == np.eye(len(probes))).all()


@pytest.mark.parametrize("perturbation", [name for name in PROBE_PERTURBATIONS if "blurred" not in name])
def test_compare_templates_matches_perturbed_cross_session_probe_only_to_its_mate(perturbation):
    perturb = PROBE_PERTURBATIONS[perturbation]
    probes = [extract_template(perturb(generate_hand_frames(person)[3], person)) for person in PEOPLE]
    assert_only_mated_pairs_match(probes, [make_template(person) for person in PEOPLE])


@pytest.mark.parametrize(
    "perturb",
    [*DATASET_PERTURBATIONS.values(), lambda frame, _: frame[150:400, 250:500], lambda frame, _: 101 + frame // 3],
    ids=[*DATASET_PERTURBATIONS, "close-up", "narrow gray range"],
)
def test_compare_templates_handles_other_sensors_with_default_params(perturb):
    probes = [extract_template(perturb(generate_hand_frames(person)[0], 0)) for person in PEOPLE]
    references = [extract_template(perturb(generate_hand_frames(person)[1], 0)) for person in PEOPLE]
    assert_only_mated_pairs_match(probes, references)


@given(st.floats(-30, 30), st.floats(0.85, 1.15), st.floats(-0.1, 0.1), st.floats(-0.1, 0.1))
def test_probe_matches_under_any_pose_within_limits(angle, scale, shift_x, shift_y):
    probe = Probe(extract_template(transform_frame(generate_hand_frames(2)[1], angle, scale, shift_x, shift_y)))
    mated_score, non_mated_score = probe.compute_scores(ReferenceSet([make_template(2), make_template(3)]))
    assert mated_score > THRESHOLD + 4 and non_mated_score < THRESHOLD


def test_elastic_aligner_compensates_for_deformation():
    frame = generate_hand_frames(1)[0]
    y, x = np.indices(frame.shape, np.float32)
    deformed = extract_template(cv2.remap(frame, x + 12 * np.sin(y / 90), y + 12 * np.sin(x / 90), cv2.INTER_LINEAR))
    rigid_score, elastic_score = (
        compare_templates([deformed], [make_template(1)], DEFAULT_RIDGE_PARAMS.model_copy(update={"bend": bend}))
        for bend in (0.01, 3)
    )
    assert elastic_score > rigid_score + 3


@pytest.mark.parametrize("person", PEOPLE)
def test_compare_templates_rejects_outline_without_veins(person):
    frame = generate_hand_frames(person)[0]
    hand = detect_hand(frame)  # from the original frame, because the detector may reject the blurred one
    veinless = build_template(extract_roi(blur_veins(frame, 1 / 4), hand), DEFAULT_RIDGE_PARAMS)
    scores = compare_templates([veinless], [make_template(person)], DEFAULT_RIDGE_PARAMS.with_wide_refinement())
    assert scores[0, 0] < DEFAULT_CALIBRATION.compute_threshold(1e-2)


def test_compare_templates_scores_are_bit_identical_whatever_the_other_references():
    templates = [make_template(person, image_index) for person in PEOPLE for image_index in range(4)]
    params = DEFAULT_RIDGE_PARAMS.model_copy(update={"refine": 0.15})
    batch_scores = compare_templates(templates[:3], templates, params)
    assert (batch_scores > 1).sum(1).min() > compare.ALIGNMENT_BATCH_SIZE
    pairwise_scores = [
        [Probe(probe, params).compute_scores(ReferenceSet([reference]))[0] for reference in templates]
        for probe in templates[:3]
    ]
    assert np.array_equal(batch_scores, pairwise_scores)


def test_probe_search_with_shortlist_agrees_with_exhaustive_scoring(monkeypatch):
    monkeypatch.setattr(compare, "SHORTLIST_SIZE", 3)
    references = ReferenceSet([make_template(person) for person in PEOPLE])
    for mated_row, person in enumerate(PEOPLE):
        probe = Probe(make_template(person, 4))
        rows, scores = probe.search(references, np.arange(len(PEOPLE)))
        assert len(rows) == 3 and (rows[0], scores[0]) == (mated_row, probe.compute_scores(references).max())


def test_probe_flags_and_caps_only_undecided_pairs(monkeypatch):
    references = ReferenceSet([make_template(2), make_template(1, 0), make_template(1, 1)])
    monkeypatch.setattr(compare, "is_static_artifact", lambda _, reference, *__: reference is references.templates[1])
    probe = Probe(make_template(1, 2))
    comparison = probe.compare(references)
    assert comparison.undecided.tolist() == [False, True, False]
    assert comparison.scores[0] < comparison.scores[1] == np.float32(11.8) < comparison.scores[2]
    rows, ranked_comparison = probe.rank_references(references, np.array([1, 2]))
    assert (rows.tolist(), ranked_comparison.undecided.tolist()) == ([2, 1], [False, True])


def test_spectral_prefilter_keeps_every_mated_pair(monkeypatch):
    templates = [make_template(person, image_index) for person in PEOPLE for image_index in (0, 3, 5)]
    is_mated = np.kron(np.eye(len(PEOPLE)), np.ones((3, 3))) > 0
    filtered_scores = compare_templates(templates, templates)
    monkeypatch.setattr(rigid, "SPECTRAL_CORRELATION_FACTOR", 100)
    exhaustive_scores = compare_templates(templates, templates)
    assert np.array_equal(filtered_scores[is_mated], exhaustive_scores[is_mated])
    assert (filtered_scores != exhaustive_scores).mean() > 0.5


@pytest.mark.parametrize(("sigma", "overlap_size"), [(0.6, 64), (1.5, 64), (1.0, 32)])
def test_compute_significance_is_standard_normal_for_unrelated_fields(sigma, overlap_size):
    noise = np.random.default_rng(0).normal(size=(601, 64, 64, 2)) @ [1, 1j]
    fields = np.array([smooth_field(field, sigma) for field in noise])
    skin = np.zeros((64, 64), np.float32)
    skin[:overlap_size, :overlap_size] = 1
    scores = compute_significance(fields[0] * skin, skin, fields[1:], np.ones((600, 64, 64), np.float32))
    assert np.sqrt(2 * np.mean(scores**2)) == pytest.approx(1, abs=0.12)  # the negative half is clipped to 0


def simulate_non_mated_scores(rng, hand_count, images_per_hand):
    """Return the arguments of fit_calibration. A score is the sum of per-hand, per-pair and per-image effects."""
    hands = np.repeat(np.arange(hand_count), images_per_hand)
    hand_effects = rng.normal(0, 0.4, hand_count)
    pair_means = hand_effects + hand_effects[:, None] + rng.gumbel(4, 0.4, (hand_count, hand_count))
    return pair_means[np.ix_(hands, hands)] + rng.normal(0, 0.3, (len(hands),) * 2), hands, hands


@pytest.mark.parametrize("score_offset", [0, 5])
def test_fit_calibration_on_few_hands_keeps_fmr_and_never_lowers_threshold(score_offset):
    rng = np.random.default_rng(0)
    held_out_scores = np.sort(simulate_non_mated_scores(rng, 2000, 1)[0] + score_offset, axis=None)
    false_match_rates = []
    for _ in range(100):
        scores, *hands = simulate_non_mated_scores(rng, 40, 3)
        threshold = fit_calibration(scores + score_offset, *hands).compute_threshold(1e-4)
        assert threshold >= THRESHOLD
        false_match_rates.append(1 - np.searchsorted(held_out_scores, threshold) / len(held_out_scores))
    assert np.median(false_match_rates) < 1e-4


def test_fit_calibration_on_many_hands_lowers_threshold_and_keeps_fmr():
    rng = np.random.default_rng(0)
    threshold = fit_calibration(*simulate_non_mated_scores(rng, 600, 1)).compute_threshold(1e-4)
    false_match_rate = np.mean(simulate_non_mated_scores(rng, 2000, 1)[0] >= threshold)
    assert threshold < THRESHOLD and 1e-5 < false_match_rate < 1.2e-4


def test_fit_calibration_rejects_too_few_pairs():
    for hand_count, score, message in ((15, 5.0, "needs 3000 pairs"), (100, 0.2, "too few pairs")):
        with pytest.raises(UserError, match=message):
            fit_calibration(np.full((hand_count, hand_count), score), np.arange(hand_count), np.arange(hand_count))


@pytest.mark.parametrize(("threshold", "mated_scores"), [(41.0, [0, 0]), (15.0, [13, 14, 20, 0])])
def test_validate_calibration_rejects_threshold_above_mated_scores(threshold, mated_scores):
    validate_calibration(Calibration(score=12.5, slope=1.0, pairs=3000), np.array(mated_scores))
    with pytest.raises(UserError, match="would reject too many mated probes"):
        validate_calibration(Calibration(score=threshold, slope=1.0, pairs=3000), np.array(mated_scores))


@needs_real_images
@pytest.mark.parametrize("dataset_name", ["Wilches", "Open hands", "Close-ups", "VeinDeep"])
def test_compare_templates_separates_real_hands_of_development_half(dataset_name):
    def extract_templates(samples):
        return [extract_template(read_frame(REAL_DATA_DIRECTORY / path)) for path in samples.path]

    samples = load_datasets(REAL_DATA_DIRECTORY)[dataset_name].query("not held_out").sort_values("hand").head(140)
    probes, references = samples[~samples.enrolls], samples[samples.enrolls]
    scores = compare_templates(extract_templates(probes), extract_templates(references))
    is_mated = probes.hand.to_numpy()[:, None] == references.hand.to_numpy()
    assert is_mated[np.arange(len(is_mated)), scores.argmax(1)].all() and scores[~is_mated].max() < THRESHOLD
    assert np.mean((scores * is_mated).max(1) >= THRESHOLD) > 0.95
