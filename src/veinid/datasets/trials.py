"""The training set and the comparisons that a split defines for every method.

Each table keeps the index of the samples table, which is also the row index in the image caches.
"""

from dataclasses import dataclass

import pandas as pd

from veinid.core.errors import UserError


@dataclass(frozen=True)
class Trial:
    """A set of comparisons: each row of `probes` against the references in `enrolled`."""

    enrolled: pd.DataFrame
    probes: pd.DataFrame


@dataclass(frozen=True)
class Trials:
    """The training samples, and the validation and test trials.

    `is_closed_set` means that the enrolled hands are the training hands, so that a classifier can identify them.
    """

    train: pd.DataFrame
    val: Trial
    test: Trial
    is_closed_set: bool


def build_trials(samples: pd.DataFrame) -> Trials:
    """Return the trials of a samples table that has `role` and `acquired` columns.

    A probe that failed to acquire is kept, and counts as an error. So does a probe of a hand that failed to enroll,
    which the `mated` column distinguishes from a non-mated probe.
    """
    roles = set(samples.role)
    training_samples = samples[(samples.role == "train") & samples.acquired]
    if (hand_count := training_samples.hand.nunique()) < 2:
        raise UserError(f"training needs at least 2 hands, and the split leaves {hand_count}")
    return Trials(
        train=training_samples,
        val=_build_trial(samples, "val", ["val_enroll"] if "val_enroll" in roles else ["train"]),
        test=_build_trial(samples, "test", ["test_enroll"] if "test_enroll" in roles else ["train", "val"]),
        is_closed_set=not roles & {"val_enroll", "test_enroll"},
    )


def _build_trial(samples: pd.DataFrame, probe_role: str, reference_roles: list[str]) -> Trial:
    references, probes = samples[samples.role.isin(reference_roles)], samples[samples.role == probe_role]
    enrolled = references[references.acquired]
    if not (probes.acquired & probes.hand.isin(enrolled.hand)).any():
        raise UserError(
            f"the split leaves no {probe_role} image with an enrolled hand in it. Some hands need 3 separate captures, "
            "of which 2 are from their first session; `veinid compare` works with fewer. Frames between which "
            "the hand did not move are one capture, unless split.captures is labelled"
        )
    return Trial(enrolled, probes.assign(mated=probes.hand.isin(references.hand)))
