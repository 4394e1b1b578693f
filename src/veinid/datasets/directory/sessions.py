"""Chronological ordering of capture sessions by name. The order affects results: a hand's first session is enrolled."""

import re
import sys
import warnings

import pandas as pd

from veinid.core.errors import UserError, format_truncated_list
from veinid.datasets.directory.listing import make_natural_sort_key

MONTH_PATTERN = re.compile(r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)", re.IGNORECASE)
YEAR_LAST_PATTERN = re.compile(r"\d\d?[/.-]\d\d?[/.-]\d\d(\d\d)?(?!\d)")
ORDERED_SESSION_PREFIXES = (("train", "enrol", "gallery", "ref"), ("val", "dev"), ("test", "probe", "query", "eval"))
SESSION_ORDER_HINT = "Number the sessions, or write their dates as 2026-02-03"


def assign_session_numbers(session_names: pd.Series, sample_names: pd.Series) -> pd.Series:
    """Return each sample's one-based session number. The order is printed on stderr unless the names equal it."""
    if len(unlabeled_samples := sample_names[session_names == ""]):
        raise UserError(
            f"some images are in a session directory, and these are not: {format_truncated_list(unlabeled_samples)}"
        )
    ordered_names = sort_sessions(session_names)
    numbers = {name: number for number, name in enumerate(ordered_names, 1)}
    if any(name != str(number) for name, number in numbers.items()):
        print(f"sessions, from the first to the last: {format_truncated_list(numbers, 20)}", file=sys.stderr)
    return session_names.map(numbers)


def sort_sessions(session_names: pd.Series) -> list[str]:
    """Return the distinct names in chronological order, or raise UserError if that order is ambiguous."""
    # The natural order is already correct for numbers and for dates that start with the year.
    names = sorted(set(session_names), key=make_natural_sort_key)
    prefix_ranks = {
        name: rank
        for name in names
        for rank, prefixes in enumerate(ORDERED_SESSION_PREFIXES)
        if name.lower().startswith(prefixes)
    }
    if len(prefix_ranks) == len(names):
        return sorted(names, key=prefix_ranks.__getitem__)
    if len(names) == 1 or not all(YEAR_LAST_PATTERN.match(name) or MONTH_PATTERN.search(name) for name in names):
        return names
    orders = {order for day_first in (False, True) if (order := _try_sort_by_date(names, day_first))}
    if len(orders) != 1:
        cause = "depends on whether the day or the month comes first" if orders else "cannot be inferred from the names"
        raise UserError(f"the order of the sessions {format_truncated_list(names)} {cause}. {SESSION_ORDER_HINT}")
    return list(orders.pop())


def _try_sort_by_date(names: list[str], day_first: bool) -> tuple[str, ...] | None:
    """Return `names` sorted by date, or None if a name has no year or is not a date under `day_first`."""
    with warnings.catch_warnings(action="ignore"):
        dates = pd.to_datetime(pd.Series(names, names), format="mixed", dayfirst=day_first, errors="coerce")
    # pandas falls back to the other field order for each value, but one column must use one order.
    leading_fields = dates.dt.day if day_first else dates.dt.month
    has_swapped_fields = any(
        YEAR_LAST_PATTERN.match(name) and make_natural_sort_key(name)[0][1] != leading_fields[name] for name in names
    )
    lacks_year = not all(re.search(r"\d\d", name) for name in names) or dates.dt.year.min() < 1990
    if dates.isna().any() or has_swapped_fields or lacks_year:
        return None
    return tuple(dates.sort_values(kind="stable").index)
