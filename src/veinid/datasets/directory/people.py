"""Inference of the person from a hand label such as `001L`, `left_ana` or `ana/right`."""

import re

import pandas as pd

SIDE_SUFFIX_PATTERN = re.compile(r"(?P<person>.*?)(?:[/ _.-]|(?<=\d))(?:left|right|l|r)(?:[ _-]?hand)?", re.IGNORECASE)
SIDE_PREFIX_PATTERN = re.compile(
    r"(?P<parent>(?:.*/)??)(?:left|right|l|r)(?:[ _-]?hand)?(?:[/ _.-]|(?=\d))(?P<person>[^/]+)", re.IGNORECASE
)
SIDE_WORD_PATTERN = r"(?i)(?<![a-z])(l|r)(?:eft|ight)?(?![a-z])"
SIDE_CODES = {"l": "L", "left": "L", "r": "R", "right": "R"}


def extract_file_name_sides(image_paths: pd.Series) -> pd.Series:
    """Return the side, `l` or `r`, that each path's file name mentions, or NaN."""
    return image_paths.str.replace(".*/", "", regex=True).str.extract(SIDE_WORD_PATTERN)[0].str.lower()


def parse_person(hand: str) -> str | None:
    """Return the label `hand` without its side, or None if it has no side and so does not identify the person."""
    if suffix_match := SIDE_SUFFIX_PATTERN.fullmatch(hand):
        return suffix_match["person"]
    if prefix_match := SIDE_PREFIX_PATTERN.fullmatch(hand):
        return prefix_match["parent"] + prefix_match["person"]
    return None


def infer_people(hands: pd.Series) -> pd.DataFrame:
    """Return the columns `person` and `person_known`.

    A hand label without a side is used as the person label, and its `person_known` is false.
    """
    people = hands.map({hand: parse_person(hand) for hand in set(hands)})
    # `Ana_left` and `ana_right`, or `1L` and `01R`, may be one person or two.
    normalized = people.fillna("").astype(str).str.casefold().str.replace(r"(?<!\d)0+(?=\d)|[\W_]", "", regex=True)
    has_unique_spelling = people.groupby(normalized).transform("nunique") == 1
    return pd.DataFrame({"person": people.fillna(hands), "person_known": people.notna() & has_unique_spelling})
