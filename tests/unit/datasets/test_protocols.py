import numpy as np
import pandas as pd
import pytest
from helpers import generate_hand_frames, make_samples_table, make_settings
from hypothesis import given
from hypothesis import strategies as st

from veinid.core.errors import UserError
from veinid.datasets import wilches
from veinid.datasets.bursts import find_bursts
from veinid.datasets.protocols import describe_missing_roles, split_samples
from veinid.datasets.trials import build_trials
from veinid.detection.detect import detect_hand
from veinid.detection.mask_ops import to_uint8
from veinid.evaluation.metrics import evaluate_scores
from veinid.evaluation.scores import ScoreTable


def split_by_protocol(samples, protocol, **overrides):
    settings = make_settings(split={"protocol": protocol, "validation": 0.2, "test": 0.2} | overrides)
    return split_samples(samples, settings.split)


@pytest.mark.parametrize(
    ("protocol", "sessions", "expected"),
    [("random", (5, 5), (6, 2, 2)), ("random", (4, 3), (4, 1, 2)), ("sessions", (4, 3), (3, 1, 3))],
)
def test_split_samples_splits_each_hand_by_the_given_fractions(protocol, sessions, expected):
    table = split_by_protocol(make_samples_table(sessions=sessions), protocol)
    assert (pd.crosstab(table.hand, table.role)[["train", "val", "test"]] == list(expected)).all(axis=None)
    assert protocol == "random" or ((table.role == "test") == (table.session == 2)).all()


@given(st.sampled_from(["random", "sessions", "unseen"]), st.integers(0, 999), st.integers(3, 6))
def test_split_samples_gives_duplicate_images_the_same_role(protocol, seed, image_count):
    table = make_samples_table(sessions=(image_count, 3))
    duplicates = table.sample(20, random_state=seed).assign(session=2)
    table = split_by_protocol(pd.concat([table, duplicates], ignore_index=True), protocol, seed=seed)
    assert (table.groupby("digest").role.nunique() == 1).all()


def test_split_samples_unseen_is_person_disjoint_and_has_non_mated_probes():
    table = split_by_protocol(wilches.list_samples().assign(acquired=True), "unseen", test=0.5, validation=0.1)
    assert (table.role.str.removesuffix("_enroll").groupby(table.person).nunique() == 1).all()
    trial = build_trials(table).test
    assert set(trial.probes.person) == wilches.HELD_OUT_PEOPLE
    assert len(set(trial.probes.person) - set(trial.enrolled.person)) == 11
    assert set(trial.enrolled.session) == {1}


def test_split_samples_and_build_trials_reject_unusable_data():
    table = make_samples_table()
    with pytest.raises(UserError, match=r"no val image.*need 3 separate captures"):
        build_trials(split_by_protocol(make_samples_table(sessions=(1, 1)), "sessions"))
    with pytest.raises(UserError, match="needs two capture sessions"):
        split_by_protocol(table[table.session == 1], "sessions")
    with pytest.raises(UserError, match=r"different hands: 001L_1_0\.png, 001R_1_0\.png"):
        split_by_protocol(table.replace({"digest": {"001R_1_0": "001L_1_0"}}), "random")
    with pytest.raises(UserError, match="no test image with an enrolled hand in it"):
        build_trials(split_by_protocol(table.assign(acquired=table.session == 1), "sessions"))


@pytest.mark.parametrize("protocol", ["random", "sessions"])
def test_describe_missing_roles_lists_enrolled_hands_with_few_captures(protocol):
    table = split_by_protocol(make_samples_table().drop([*range(1, 7), 8, 9, 10, 12, 13]), protocol)
    assert sorted(table.role[table.person == "001"]) == ["test", "train", "train"]
    assert describe_missing_roles(table) == [
        "too few captures for a val probe: 001L, 001R",
        "too few captures for a test probe: 001L",
    ]


def test_build_trials_counts_failure_to_enroll_as_errors():
    table = make_samples_table()
    table["acquired"] = (table.hand != "002R") | (table.session == 2)
    trial = build_trials(split_by_protocol(table, "sessions")).test
    perfect_scores = trial.probes.hand.to_numpy()[:, None] == trial.enrolled.hand.to_numpy()
    score_table = ScoreTable.from_scores(perfect_scores, trial.probes, trial.enrolled, "similarity")
    metrics = evaluate_scores(score_table, make_settings().evaluation)
    assert (metrics["errors"], metrics["probes"], metrics["strangers"]) == (3, 36, 0)


def test_find_bursts_groups_frames_so_that_they_get_the_same_role():
    rng = np.random.default_rng(0)
    frames = [
        to_uint8(np.roll(capture, shift, 1) + rng.normal(0, 3, capture.shape))
        for person in (1, 2)
        for capture in generate_hand_frames(person)[:4]
        for shift in (0, 1, -1)
    ]
    table = make_samples_table(1, (12,)).assign(true_burst=np.arange(24) // 3)
    table["burst"] = find_bursts(table, lambda row: (frames[row], detect_hand(frames[row])), make_settings().split)
    assert list(pd.factorize(table.burst)[0]) == list(table.true_burst)
    assert (split_by_protocol(table, "random").groupby("true_burst").role.nunique() == 1).all()
    assert (split_by_protocol(table.drop(columns="burst"), "random").groupby("true_burst").role.nunique() > 1).any()


@pytest.mark.parametrize(("protocol", "role", "column"), [("random", "test", "sample"), ("unseen", "test", "person")])
def test_split_samples_folds_partition_the_data(protocol, role, column):
    folds = [split_by_protocol(make_samples_table(), protocol, folds=3, fold=fold) for fold in range(3)]
    test_labels = [name for table in folds for name in set(table[column][table.role == role])]
    assert sorted(test_labels) == sorted(set(make_samples_table()[column]))


def test_split_samples_keeps_manifest_roles_and_takes_validation_from_training():
    table = make_samples_table()
    manifest = table.assign(role=np.where(table.session == 2, "train", "test"))
    result = split_by_protocol(manifest, "unseen")
    assert result.role.replace("val", "train").equals(manifest.role) and (result.role == "val").sum() == 12
    assert split_by_protocol(result, "random").role.equals(result.role)
    with pytest.raises(UserError, match=r"frames of one capture different roles: 001L_1_0\.png"):
        split_by_protocol(manifest.assign(burst=manifest["sample"].replace("001L_2_0", "001L_1_0")), "random")


def test_split_samples_enrolls_first_capture_of_unseen_manifest_hands():
    table = make_samples_table(8, (4,))
    table["role"] = np.where(table.person > "006", "test", "train")
    trials = build_trials(split_by_protocol(table, "random"))
    assert not trials.is_closed_set and (len(trials.test.enrolled), len(trials.test.probes)) == (4, 12)
    assert not set(trials.train.person) & {*trials.val.probes.person, *trials.test.probes.person}
