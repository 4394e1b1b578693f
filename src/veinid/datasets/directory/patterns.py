"""Labels from a pattern of named fields, such as {person}_{side}_{image}."""

import re
from pathlib import PurePosixPath

import pandas as pd

from veinid.core.errors import UserError, format_truncated_list
from veinid.detection.image_io import has_image_suffix

LABEL_FIELDS = ("person", "side", "hand", "session", "capture")  # any other field is a wildcard


def label_by_pattern(image_paths: list[str], pattern: str) -> pd.DataFrame:
    """Return a `sample` column, and a column for each label field in `pattern`.

    `pattern` is matched against the end of each path, without its suffix. The lazy and the greedy match must agree.
    """
    lazy_regex, greedy_regex = _compile_pattern(pattern, "+?"), _compile_pattern(pattern, "+")
    rows, unmatched_paths = [], []
    for path in image_paths:
        lazy_match, greedy_match = (regex.search(strip_image_suffix(path)) for regex in (lazy_regex, greedy_regex))
        if not (lazy_match and greedy_match):
            unmatched_paths.append(path)
        elif lazy_match.groupdict() != greedy_match.groupdict():
            raise UserError(
                f"the pattern {pattern} matches {path} in two ways, {lazy_match.groupdict()} and "
                f"{greedy_match.groupdict()}: give each part of the name a field"
            )
        else:
            rows.append({"sample": path, **lazy_match.groupdict()})
    if unmatched_paths:
        raise UserError(
            f"the pattern {pattern} does not match {len(unmatched_paths)} of {len(image_paths)} images: "
            f"{format_truncated_list(unmatched_paths)}"
        )
    return pd.DataFrame(rows)


def is_pattern_match(image_paths: list[str], pattern: str) -> bool:
    """Return whether `pattern` matches every path."""
    regex = _compile_pattern(pattern, "+?")
    return all(regex.search(strip_image_suffix(path)) for path in image_paths)


def _compile_pattern(pattern: str, quantifier: str) -> re.Pattern[str]:
    """Return a regular expression with a named group for each label field. A repeated field is a backreference."""
    regex, seen_fields = "", set()
    tokens = re.split(r"(\{\w*\}|\*)", strip_image_suffix(pattern.replace("\\", "/")))
    for index, token in enumerate(tokens):  # literals and fields alternate
        field = token.strip("{}").lower()
        if index % 2 == 0:
            regex += re.escape(token)
        elif field in seen_fields:
            regex += f"(?P={field})"
        elif field in LABEL_FIELDS:
            character_class = r"[^\W\d_]" if field == "side" else "[^/]"  # a side consists of letters
            regex += f"(?P<{field}>{character_class}{quantifier})"
            seen_fields.add(field)
        else:
            regex += f"[^/]{quantifier}"
    if not seen_fields & {"person", "hand"}:
        raise UserError(f"the pattern {pattern} needs a {{person}} or a {{hand}} field")
    return re.compile(f"(?:^|/){regex}$", re.IGNORECASE)


def strip_image_suffix(path: str) -> str:
    suffix = PurePosixPath(path).suffix
    return path.removesuffix(suffix) if has_image_suffix(path) or suffix in (".*", ".{ext}") else path
