"""Labels from the directory hierarchy, with one directory per hand at any depth. Ambiguous layouts are rejected."""

import re

import pandas as pd

from veinid.core.errors import UserError, format_truncated_list
from veinid.datasets.directory.advice import format_layout_advice
from veinid.datasets.directory.patterns import is_pattern_match, label_by_pattern
from veinid.datasets.directory.people import SIDE_SUFFIX_PATTERN, extract_file_name_sides, infer_people

WILCHES_PATTERN = "person_{person}_db{session}_{side}{image}"
SESSION_PATTERN = re.compile(
    r"(?:^|[ _-])((?:session|sess|visit)[ _-]?\d+|\d{4}-\d\d-\d\d(?:[T _-][\d:.-]+)?)$", re.IGNORECASE
)
MAX_IMAGES_PER_DIRECTORY = 200


def label_by_hierarchy(image_paths: list[str]) -> pd.DataFrame:
    """Return the `sample`, `hand` and, if there is one, `session` label of each relative path.

    A directory whose name ends like `session2` or `2026-03-01` is a capture session. File names in the format of the
    Wilches dataset give the labels instead, unless the directories are hands.
    """
    labels = pd.DataFrame([_parse_directories(path) for path in image_paths])
    if is_pattern_match(image_paths, WILCHES_PATTERN):
        file_labels = label_by_pattern(image_paths, WILCHES_PATTERN)
        if not _has_directory_per_hand(labels.hand, file_labels):
            return file_labels
        if labels.session.eq("").all():
            labels = labels.assign(session=file_labels.session)
    else:
        _reject_multi_hand_directories(labels)
    _reject_ambiguous_layout(labels)
    return labels if labels.session.ne("").any() else labels.drop(columns="session")


def _parse_directories(image_path: str) -> dict[str, str]:
    hand_parts: list[str] = []
    session_parts: list[str] = []
    for directory_name in image_path.split("/")[:-1]:
        prefix, *session_suffix = SESSION_PATTERN.split(directory_name)[:2]
        session_parts += session_suffix
        is_repeated_hand = session_suffix and prefix in hand_parts  # as in 001L/001L_2026-03-01
        if prefix and not is_repeated_hand:
            hand_parts.append(prefix)
    return {"sample": image_path, "hand": "/".join(hand_parts), "session": "/".join(session_parts)}


def _has_directory_per_hand(directories: pd.Series, file_labels: pd.DataFrame) -> bool:
    """Return whether, in each directory and session, a majority of the file names give the same hand."""
    groups = (file_labels.person + file_labels.side.str.upper()).groupby([directories, file_labels.session])
    majority_fractions = groups.agg(lambda hands: hands.value_counts(normalize=True).max())
    return bool(directories.ne("").all() and (majority_fractions > 0.5).all())


def _reject_ambiguous_layout(labels: pd.DataFrame) -> None:
    hands = set(labels.hand)
    if "" in hands:
        unlabeled_paths = format_truncated_list(labels["sample"][labels.hand == ""])
        raise _make_layout_error(f"images are not in a hand's directory: {unlabeled_paths}", labels)
    ancestors = {hand.rsplit("/", depth)[0] for hand in hands for depth in range(1, hand.count("/") + 1)}
    if mixed_hands := sorted(hands & ancestors):
        raise UserError(
            "directories contain both images and subdirectories of images: "
            f"{_format_directories(mixed_hands, labels)}. Move either the images or the subdirectories"
        )
    people = infer_people(labels.hand).person.set_axis(labels.hand).drop_duplicates()
    same_name_people = people[people.str.rpartition("/")[2].duplicated(keep=False)]
    # Sorting by the reversed path makes paths with the same last component adjacent.
    ambiguous_hands = list(same_name_people.sort_values(key=lambda paths: paths.str[::-1]).index)
    if ambiguous_hands := ambiguous_hands or sorted(filter(_can_be_session, hands)):
        directories = _format_directories(ambiguous_hands, labels)
        raise _make_layout_error(f"these directories may be one hand or several: {directories}", labels)


def _format_directories(hands: list[str], labels: pd.DataFrame) -> str:
    """List a directory of each hand. A hand's label is not a path, since it lacks the session."""
    first_paths = labels.drop_duplicates("hand").set_index("hand")["sample"]
    return format_truncated_list([path.rpartition("/")[0] for path in first_paths[hands]], 4)


def _make_layout_error(cause: str, labels: pd.DataFrame) -> UserError:
    return UserError(f"{cause}. {format_layout_advice(list(labels['sample']))}")


def _can_be_session(hand: str) -> bool:
    """Return whether the directory's parent has a side (001L/a), or its name extends its parent's (ana/ana_2)."""
    parent, _, name = hand.rpartition("/")
    if not parent or SIDE_SUFFIX_PATTERN.fullmatch(hand):
        return False
    return bool(SIDE_SUFFIX_PATTERN.fullmatch(parent)) or name.startswith(parent.rpartition("/")[2])


def _reject_multi_hand_directories(labels: pd.DataFrame) -> None:
    labeled = labels[labels.hand != ""]
    has_both_sides = extract_file_name_sides(labeled["sample"]).groupby(labeled.hand).nunique() > 1
    # A side in the directory's name takes precedence over the sides in its file names.
    has_both_sides &= ~infer_people(has_both_sides.index.to_series()).person_known.astype(bool)
    is_oversized = labeled.groupby("hand").size() > MAX_IMAGES_PER_DIRECTORY
    if hands := list(has_both_sides.index[has_both_sides | is_oversized]):
        example_path = labeled["sample"][labeled.hand == hands[0]].iloc[0]
        raise _make_layout_error(
            f"directories appear to contain several hands each: {_format_directories(hands, labels)}, "
            f"with images such as {example_path}",
            labels,
        )
