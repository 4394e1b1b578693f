"""The layouts of bob's score files, and the detection of a file's layout from its first lines."""

import csv
from dataclasses import dataclass
from pathlib import Path

from veinid.core.errors import UserError, format_truncated_list

COMMENT_PREFIX = "#"
CSV_SEPARATORS = ",;\t"
MAX_QUOTED_LINE_LENGTH = 120
# The CSV columns that may hold each field, in order of precedence.
CSV_COLUMNS_BY_FIELD = {
    "reference_hand": ("bio_ref_subject_id",),
    "probe_hand": ("probe_subject_id",),
    "probe": ("probe_key", "probe_template_id"),
    "score": ("score",),
    "reference": ("bio_ref_key", "bio_ref_template_id"),
    "person": ("probe_person",),
    "attack_type": ("probe_attack_type",),
}
REQUIRED_FIELDS = ("reference_hand", "probe_hand", "probe", "score")
# bob calls these claimed_id, model_label, real_id, test_label and score.
FIELDS_BY_COLUMN_COUNT = {
    4: ("reference_hand", "probe_hand", "probe", "score"),
    5: ("reference_hand", "reference", "probe_hand", "probe", "score"),
}


@dataclass(frozen=True)
class Layout:
    """The separator and the columns of a score file. Its rows start after `header_line_count` lines."""

    separator: str
    column_count: int
    column_index_by_field: dict[str, int]
    header_line_count: int = 0

    @property
    def is_csv(self) -> bool:
        return self.separator in CSV_SEPARATORS


def detect_layout(first_lines: list[str], path: Path) -> Layout:
    """Return the CSV layout if one of `first_lines` is its header, and otherwise the 4-column or 5-column layout."""
    if any("\0" in line for line in first_lines):
        raise UserError(f"{path} is not text in UTF-8. If it is an archive, extract the score file from it")
    for index, line in enumerate(first_lines):
        separator = max(CSV_SEPARATORS, key=line.count)
        if separator in line and "_subject_id" in line.lower():
            return _parse_csv_header(line, separator, index + 1, path)
    first_row = next((line for line in map(str.strip, first_lines) if line and line[0] != COMMENT_PREFIX), None)
    if first_row is None:
        raise UserError(f"{path} has no scores")
    column_count = len(first_row.split())
    if not (fields := FIELDS_BY_COLUMN_COUNT.get(column_count)):
        csv_columns = ", ".join(CSV_COLUMNS_BY_FIELD[field][0] for field in REQUIRED_FIELDS)
        raise UserError(
            f"{path} has neither a CSV header with the columns {csv_columns}, nor 4 or 5 columns that are separated by "
            f"spaces. It starts with {first_row[:MAX_QUOTED_LINE_LENGTH]!r}"
        )
    return Layout(" ", column_count, {field: index for index, field in enumerate(fields)})


def _parse_csv_header(header: str, separator: str, header_line_count: int, path: Path) -> Layout:
    cells = next(csv.reader([header.removeprefix(COMMENT_PREFIX)], delimiter=separator, skipinitialspace=True))
    names = [cell.strip().lower() for cell in cells]
    name_by_field = {
        field: name
        for field, candidates in CSV_COLUMNS_BY_FIELD.items()
        if (name := next((candidate for candidate in candidates if candidate in names), None))
    }
    if missing_names := [CSV_COLUMNS_BY_FIELD[field][0] for field in REQUIRED_FIELDS if field not in name_by_field]:
        raise UserError(
            f"{path} lacks the columns {', '.join(missing_names)}. Its header is: {format_truncated_list(names)}"
        )
    if repeated_names := [name for name in name_by_field.values() if names.count(name) > 1]:
        raise UserError(f"{path} has more than one column named {repeated_names[0]}")
    column_index_by_field = {field: names.index(name) for field, name in name_by_field.items()}
    return Layout(separator, len(names), column_index_by_field, header_line_count)
