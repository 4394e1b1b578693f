"""Suggestion of patterns for an ambiguous layout, derived from its paths and checked against them."""

import re
from collections.abc import Iterator
from itertools import pairwise, product

import pandas as pd

from veinid.core.errors import UserError
from veinid.datasets.directory.patterns import label_by_pattern, strip_image_suffix
from veinid.datasets.directory.people import SIDE_CODES, extract_file_name_sides, parse_person
from veinid.datasets.directory.sessions import ORDERED_SESSION_PREFIXES, sort_sessions

WILDCARD = "*"
SESSION_NAME_PATTERN = re.compile(
    r"(session|sess|visit|series|day|week)[ _-]?\d+|\d{4}-\d\d-\d\d.*|"
    rf"({'|'.join(prefix for prefixes in ORDERED_SESSION_PREFIXES for prefix in prefixes)})[a-z]*",
    re.IGNORECASE,
)
IDENTITY_FIELD_ORDERS = {("{hand}",), ("{person}", "{hand}"), ("{person}", "{side}"), ("{side}", "{person}")}
MAX_AMBIGUOUS_PARTS = 4  # bounds the number of candidates
MAX_SUGGESTIONS = 3
MAX_PLAUSIBLE_CONDITIONS = 4  # sessions or lights per hand that are plausible however few subjects there are


def format_layout_advice(image_paths: list[str]) -> str:
    """Return the sentences that tell the user how to label `image_paths`, with the counts that each pattern gives."""
    if not (suggestions := suggest_patterns(image_paths)):
        return "Specify the hands with a pattern (--pattern or data.folder.pattern) or with a manifest"
    lines = [f"  '{pattern}' gives {_format_counts(labels)}" for pattern, labels in suggestions.items()]
    return "\n".join(
        ["Give a manifest, or a pattern (--pattern or data.folder.pattern) whose counts are right:", *lines]
    )


def suggest_patterns(image_paths: list[str]) -> dict[str, pd.DataFrame]:
    """Return the patterns that match every path and give a sound study, each with its labels."""
    parts, separators = _split_paths(image_paths)
    sides, suggestions = extract_file_name_sides(pd.Series(image_paths)), {}
    for fields in _enumerate_fields(parts, separators):
        if not _is_sound(parts, fields, sides):
            continue
        pattern = _format_pattern(fields, separators)
        try:
            labels = label_by_pattern(image_paths, pattern)
            if "session" in labels:
                sort_sessions(labels.session)
        except UserError:
            continue
        suggestions[pattern] = labels
        if len(suggestions) == MAX_SUGGESTIONS:
            break
    return suggestions


def _split_paths(image_paths: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """Return a column for each directory level and each part of the file name, and the separator after each column.

    The table has no columns if the paths differ in depth.
    """
    paths = pd.Series(image_paths).map(strip_image_suffix)
    if paths.str.count("/").nunique() > 1:
        return pd.DataFrame(), []
    levels = paths.str.split("/", expand=True)
    names = levels.pop(levels.columns[-1])
    separator = next((mark for mark in "_- " if mark in names[0] and names.str.count(mark).nunique() == 1), "/")
    name_parts = names.str.split(separator, expand=True)
    separators = ["/"] * levels.shape[1] + [separator] * (name_parts.shape[1] - 1) + [""]
    return pd.concat([levels, name_parts], axis=1, ignore_index=True), separators


def _enumerate_fields(parts: pd.DataFrame, separators: list[str]) -> Iterator[tuple[str, ...]]:
    """Yield each assignment of a field to every column of `parts`."""
    choices = [_list_possible_fields(parts, index, separator) for index, separator in enumerate(separators)]
    ambiguous_count = sum(len(fields) > 1 for fields in choices)
    if not ambiguous_count and ((WILDCARD,), ("{side}",)) in pairwise(choices):  # the images are of one person
        choices[choices.index(("{side}",)) - 1] = ("{person}",)
    if ambiguous_count <= MAX_AMBIGUOUS_PARTS:
        yield from product(*choices)


def _list_possible_fields(parts: pd.DataFrame, index: int, separator: str) -> tuple[str, ...]:
    values, is_last = parts[index].drop_duplicates(), not separator
    earlier_count = len(parts.iloc[:, :index].drop_duplicates()) if index else 1
    if len(parts.iloc[:, : index + 1].drop_duplicates()) == earlier_count:
        return ("{image}" if is_last else WILDCARD,)  # it is constant, or the earlier parts determine it
    if values.str.lower().isin(SIDE_CODES).all():
        return ("{side}",)
    if is_last:
        return ("{side}{image}" if values.str.fullmatch(r"(?i)[lr]\d+").all() else "{image}",)
    if _has_session_names(values):
        return ("{session}",)
    if values.map(parse_person).notna().all():
        return ("{hand}",)
    # A wildcard for a directory would merge directories that the user keeps apart.
    return ("{hand}", "{person}", "{session}") + (() if separator == "/" else (WILDCARD,))


def _is_sound(parts: pd.DataFrame, fields: tuple[str, ...], file_name_sides: pd.Series) -> bool:
    """Return whether `fields` give several hands, at most two per person, which each have one side and recur."""
    identity_columns = {
        index: field.removesuffix("{image}") for index, field in enumerate(fields) if _is_identity(field)
    }
    if tuple(identity_columns.values()) not in IDENTITY_FIELD_ORDERS or fields.count("{session}") > 1:
        return False
    identities = pd.DataFrame({field: parts[index] for index, field in identity_columns.items()})
    if fields[-1] == "{side}{image}":
        identities["{side}"] = identities["{side}"].str[0]
    hands = identities.groupby(list(identities)).ngroup()
    if hands.nunique() < 2 or file_name_sides.groupby(hands).nunique().max() > 1:
        return False
    if "{person}" in identities and hands.groupby(identities["{person}"]).nunique().max() > 2:
        return False
    if "{session}" in fields:
        image_counts = hands.groupby([hands, parts[fields.index("{session}")]]).size()
        session_counts = image_counts.groupby(level=0).size()
        if session_counts.median() == 1 or image_counts.max() == 1:  # no probes to test on, or none to validate on
            return False
    # A hand with more sessions or lights than there are subjects suggests that the fields are exchanged.
    conditions = parts.loc[:, [field in ("{session}", WILDCARD) for field in fields]]
    max_count = max(identities.get("{person}", hands).nunique(), MAX_PLAUSIBLE_CONDITIONS)
    return all(
        _has_session_names(values) or values.groupby(hands).nunique().max() <= max_count
        for _, values in conditions.items()
    )


def _is_identity(field: str) -> bool:
    return field.startswith(("{person}", "{hand}", "{side}"))


def _has_session_names(values: pd.Series) -> bool:
    return all(map(SESSION_NAME_PATTERN.fullmatch, values.unique()))


def _format_pattern(fields: tuple[str, ...], separators: list[str]) -> str:
    """Join `fields`, without the leading directories and the parts of the file name that carry no label."""
    pattern = "".join(field + separator for field, separator in zip(fields, separators, strict=True))
    return re.sub(r"/(\*[^/])+\{image\}$", "/{image}", re.sub(r"^(\*/)+", "", pattern))


def _format_counts(labels: pd.DataFrame) -> str:
    hands = labels.filter(["person", "hand", "side"]).drop_duplicates()
    people = f" of {hands.person.nunique()} people" if "person" in hands else ""
    sessions = f" in {labels.session.nunique()} sessions" if "session" in labels else ""
    return f"{len(hands)} hands{people}{sessions}"
