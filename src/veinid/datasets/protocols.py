"""Split protocols, which assign a role to each image.

The roles are `train`, `val` and `test`, and for unseen people also `val_enroll` and `test_enroll`. The unit of a split
is the capture: the frames of one capture, and the duplicates of one image, have the same role.
"""

import math
import zlib
from collections.abc import Callable
from typing import Literal, Self

import numpy as np
import pandas as pd
import scipy  # which loads a submodule on first use
from pydantic import Field, model_validator

from veinid.core.errors import UserError, format_truncated_list
from veinid.core.params import Fraction, Section, Seed
from veinid.datasets.samples import ROLES


class SplitParams(Section):
    protocol: Literal["random", "sessions", "unseen"] = "random"
    validation: float = Field(default=0.2, gt=0, lt=1)
    test: float = Field(default=0.2, gt=0, lt=1)
    strangers: Fraction = 0.2
    captures: Literal["detect", "labelled"] = "detect"
    # Fitted to the development halves: a frame with new noise, shifted by 0.02 radii, usually correlates above this.
    burst_correlation: float = Field(default=0.92, gt=0, le=1)
    burst_distance: float = Field(default=0.1, gt=0)
    folds: int = Field(default=1, ge=1)
    fold: int = Field(default=0, ge=0)
    seed: Seed = 0

    @model_validator(mode="after")
    def _validate_fractions_and_fold(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError(
                "validation and test together leave no training data: "
                f"{self.validation} + {self.test} must be less than 1"
            )
        if self.fold >= self.folds:
            raise ValueError(f"fold ({self.fold}) is zero-based, so it must be less than folds ({self.folds})")
        return self


def split_samples(samples: pd.DataFrame, params: SplitParams) -> pd.DataFrame:
    """Return `samples` with a `role` column. An existing `role` column takes precedence over `params.protocol`."""
    is_mislabeled = samples.groupby("digest").hand.transform("nunique") > 1
    if is_mislabeled.any():
        paths = format_truncated_list(samples.path[is_mislabeled], 20)
        raise UserError(f"identical images are labeled as different hands: {paths}")
    capture_ids = _compute_capture_ids(samples)
    if "role" in samples and (has_conflict := samples.role.groupby(capture_ids).transform("nunique") > 1).any():
        paths = format_truncated_list(samples.path[has_conflict])
        raise UserError(
            f"the manifest gives frames of one capture different roles: {paths}. "
            "If the hand was repositioned between them, set split.captures: labelled"
        )
    # Each capture is represented by its first row in session order.
    representatives = capture_ids[samples.sort_values("session", kind="stable").index].drop_duplicates()
    split_captures = _split_by_manifest if "role" in samples else PROTOCOLS[params.protocol]
    roles = split_captures(samples.loc[representatives.index], params)
    role_by_capture_id = dict(zip(representatives, roles[representatives.index], strict=True))
    return samples.assign(role=capture_ids.map(role_by_capture_id))


def get_protocol_name(samples: pd.DataFrame, params: SplitParams) -> str:
    """Return the name of the protocol that applies to `samples`, which must not have been split yet."""
    return "given" if "role" in samples else params.protocol


def describe_missing_roles(samples: pd.DataFrame) -> list[str]:
    """Return a line for each probe role that some training hands have too few captures for. They are still enrolled."""
    hands_by_role = samples.groupby("role").hand.agg(set)
    if "test_enroll" in hands_by_role:
        return []
    return [
        f"too few captures for a {role} probe: {format_truncated_list(missing_hands, 20)}"
        for role in ("val", "test")
        if (missing_hands := sorted(hands_by_role["train"] - hands_by_role.get(role, set())))
    ]


def _compute_capture_ids(samples: pd.DataFrame) -> pd.Series:
    """Return a capture ID for each row: the connected components under equal `digest`, `capture` or `burst`."""
    positions = pd.Series(np.arange(len(samples)), samples.index)
    labels = [samples[column] for column in ("digest", "capture", "burst") if column in samples]
    # An edge joins each row to the first row of the same hand that has the same label.
    sources = np.tile(positions, len(labels))
    targets = np.concatenate([positions.groupby([samples.hand, label]).transform("first") for label in labels])
    adjacency = scipy.sparse.coo_array((np.ones(len(targets)), (sources, targets)), (len(samples),) * 2)
    return pd.Series(scipy.sparse.csgraph.connected_components(adjacency, directed=False)[1], samples.index)


def _split_randomly(captures: pd.DataFrame, params: SplitParams) -> pd.Series:
    """Split each hand's captures at random, regardless of their session (Lefkovits et al.)."""
    roles = pd.Series("train", captures.index)
    for hand, hand_captures in captures.groupby("hand"):
        shuffled = _shuffle(hand_captures.index, hand, params)
        capture_count = len(shuffled)
        test_count = min(_compute_test_count(capture_count, params), max(capture_count - 2, 1), capture_count - 1)
        test_rows = _select_held_out(shuffled, test_count, params)
        remaining_rows = shuffled.difference(test_rows, sort=False)
        validation_count = min(_compute_validation_count(capture_count, params), len(remaining_rows) - 1)
        roles[test_rows] = "test"
        roles[remaining_rows[:validation_count]] = "val"
    return roles


def _split_by_session(captures: pd.DataFrame, params: SplitParams) -> pd.Series:
    """Train and validate on each hand's first session, and test on its later sessions (Wang et al.)."""
    is_first_session = _mask_first_session(captures, params)
    roles = is_first_session.map({True: "train", False: "test"})
    roles[_select_validation_captures(captures[is_first_session], params)] = "val"
    return roles


def _split_by_person(captures: pd.DataFrame, params: SplitParams) -> pd.Series:
    """Split into disjoint sets of people, and test on the last by name.

    The fraction `params.strangers` of the test people is never enrolled, and gives the non-mated probes.
    """
    _require_known_people(captures)
    people = pd.Index(sorted(set(captures.person)))
    test_people = _select_held_out(people[::-1], _compute_test_count(len(people), params), params).sort_values()
    development_people = people.difference(test_people)
    validation_people = _shuffle(development_people, "val", params)[: _compute_validation_count(len(people), params)]
    if len(validation_people) >= len(development_people):
        raise UserError(f"split.protocol unseen: the test and validation sets leave 0 of {len(people)} people to train")
    non_mated_count = min(round(len(test_people) * params.strangers), len(test_people) - 1)
    non_mated_people = _shuffle(test_people, "test", params)[:non_mated_count]
    roles = pd.Series("train", captures.index)
    roles[captures.person.isin(validation_people)] = "val"
    roles[captures.person.isin(test_people)] = "test"
    is_reference = _mask_first_session(captures, params) & (roles != "train") & ~captures.person.isin(non_mated_people)
    return roles.mask(is_reference, roles + "_enroll")


def _split_by_manifest(captures: pd.DataFrame, params: SplitParams) -> pd.Series:
    """Return the manifest's roles, completed where necessary.

    Without a `val` role, the validation set is taken from `train`. Unseen hands enroll a subset of their captures.
    """
    roles = captures.role.copy()
    if params.folds > 1:
        raise UserError(f"split.folds is {params.folds}, but must be 1 when the manifest's role column gives the split")
    if missing_roles := [role for role in ("train", "test") if role not in set(roles)]:
        raise UserError(
            f"the manifest's role column has no {missing_roles[0]} image. Valid roles are {', '.join(ROLES)}"
        )
    if not (roles == "val").any():
        training_captures = captures[roles == "train"]
        if captures.hand[roles == "test"].isin(training_captures.hand).any():
            roles[_select_validation_captures(training_captures, params)] = "val"
        else:  # the test hands are unseen, so the validation hands must be too
            people = _shuffle(pd.Index(sorted(set(training_captures.person))), "val", params)
            validation_people = people[: _compute_validation_count(len(people), params)]
            roles[training_captures.index[training_captures.person.isin(validation_people)]] = "val"
    for role in ("val", "test"):
        role_captures = captures[roles == role]
        if f"{role}_enroll" not in set(roles) and not role_captures.hand.isin(captures.hand[roles == "train"]).any():
            roles[_select_enrollment_captures(role_captures)] = f"{role}_enroll"
    return roles


def _require_known_people(captures: pd.DataFrame) -> None:
    """Raise unless each hand's person is known: a person's two hands are similar, and could leak into training."""
    if "person_known" in captures and (ambiguous_hands := sorted(set(captures.hand[~captures.person_known]))):
        raise UserError(
            "split.protocol unseen needs the person of each hand, and these hand names are ambiguous: "
            f"{format_truncated_list(ambiguous_hands)}. "
            "Give a pattern with a {person} field, or a manifest with a person column. "
            "If each hand is a different person's, that field or column can replace the hand's"
        )


def _select_validation_captures(captures: pd.DataFrame, params: SplitParams) -> list[int]:
    """Return the row indices of a random subset of each hand's captures, which leaves at least one for training."""
    row_indices: list[int] = []
    for hand, hand_captures in captures.groupby("hand"):
        count = min(_compute_validation_count(len(hand_captures), params), len(hand_captures) - 1)
        row_indices.extend(_select_held_out(_shuffle(hand_captures.index, hand, params), count, params))
    return row_indices


def _select_enrollment_captures(captures: pd.DataFrame) -> pd.Index:
    """Return the row indices of each hand's first session, or of its first capture if it has a single session."""
    sessions = captures.groupby("hand").session
    is_first_session = captures.session == sessions.transform("min")
    has_multiple_sessions = sessions.transform("nunique") > 1
    return captures.index[is_first_session & (has_multiple_sessions | ~captures.hand.duplicated())]


def _select_held_out(items: pd.Index, count: int, params: SplitParams) -> pd.Index:
    """Return the first `count` items, or this fold's items if there are several folds and several items."""
    return items[params.fold :: params.folds] if params.folds > 1 and len(items) > 1 else items[:count]


def _mask_first_session(captures: pd.DataFrame, params: SplitParams) -> pd.Series:
    """Return a boolean mask of the captures in their hand's first session. Raise if there are no others."""
    is_first_session = captures.session == captures.groupby("hand").session.transform("min")
    if is_first_session.all():
        raise UserError(f"split.protocol {params.protocol} needs two capture sessions, and the data has one")
    return is_first_session


def _compute_test_count(item_count: int, params: SplitParams) -> int:
    return math.ceil(round(item_count * params.test, 6))  # round first, or floating-point error could add 1


def _compute_validation_count(item_count: int, params: SplitParams) -> int:
    return max(1, round(item_count * params.validation))


def _shuffle(items: pd.Index, seed_key: str, params: SplitParams) -> pd.Index:
    """Return a permutation seeded by `seed_key`, so that adding a hand does not change the split of the others."""
    rng = np.random.default_rng([params.seed, zlib.crc32(seed_key.encode())])
    return items[rng.permutation(len(items))]


PROTOCOLS: dict[str, Callable[[pd.DataFrame, SplitParams], pd.Series]] = {
    "random": _split_randomly,
    "sessions": _split_by_session,
    "unseen": _split_by_person,
}
