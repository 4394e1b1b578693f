"""Labels that differ only in letter case, in spacing or in invisible characters."""

import unicodedata
from pathlib import Path

import pandas as pd

from veinid.core.errors import UserError, format_truncated_list
from veinid.datasets.directory.people import SIDE_CODES

IDENTITY_COLUMNS = ("person", "hand")


def unify_spellings(labels: pd.DataFrame, source: Path) -> pd.DataFrame:
    """Return `labels` in NFC, with one spelling of each label.

    Raise if two names of hands or people differ only in case: `a1` and `A1` may be a typing error or two codes.
    """
    labels = labels.map(lambda text: unicodedata.normalize("NFC", text))
    for column, values in labels.items():
        visible_texts = values.map({text: _to_visible_text(text) for text in set(values)})
        is_identity = column in IDENTITY_COLUMNS
        if is_identity:
            _reject_case_variants(visible_texts, column, source)
        labels[column] = values.groupby(visible_texts if is_identity else visible_texts.str.casefold()).transform("min")
    return labels


def _to_visible_text(text: str) -> str:
    """Return `text` with single ordinary spaces, without zero-width characters, and with full-width forms narrowed."""
    characters = (character for character in text if unicodedata.category(character) != "Cf")
    return " ".join(unicodedata.normalize("NFKC", "".join(characters)).split())


def _reject_case_variants(names: pd.Series, column: str, source: Path) -> None:
    names = names[~names.str.lower().isin(SIDE_CODES)].drop_duplicates()  # a side is case-insensitive
    if len(variants := names[names.str.casefold().duplicated(keep=False)]):
        raise UserError(
            f"{source} has {column} names that differ only in letter case: "
            f"{format_truncated_list([repr(name) for name in sorted(variants, key=str.casefold)])}. "
            f"Spell them alike if they are one {column}, and otherwise rename one"
        )
