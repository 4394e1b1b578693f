"""Parsing of a score file's rows, in blocks, so that its text is never in memory as a whole."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from veinid.core.errors import UserError
from veinid.evaluation.score_layouts import COMMENT_PREFIX, MAX_QUOTED_LINE_LENGTH, Layout, detect_layout

BLOCK_SIZE = 1 << 22  # characters
GZIP_SIGNATURE = b"\x1f\x8b"
MAX_HEADER_SEARCH_LINES = 200
FTA_MARKERS = ["", "na", "n/a", "none"]  # besides nan, which parses as a number
LABEL_FIELDS = ("reference_hand", "reference", "probe_hand", "probe", "person")


def read_row_blocks(path: Path) -> Iterator[pl.DataFrame]:
    """Yield the rows of a CSV, 4-column or 5-column file, which may be gzipped.

    The columns are those of LABEL_FIELDS that the file has, and `score`, which is NaN for a failure to acquire.
    """
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek().startswith(GZIP_SIGNATURE) else file
            with io.TextIOWrapper(stream, encoding="utf-8-sig") as text_file:
                yield from _parse_blocks(text_file, path)
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not text in UTF-8: {error}") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path} is a damaged gzip file: {error}") from error
    except pl.exceptions.ComputeError as error:
        raise UserError(f"{path} is not valid CSV; check its quotation marks: {str(error).splitlines()[0]}") from error


def _parse_blocks(file: io.TextIOWrapper, path: Path) -> Iterator[pl.DataFrame]:
    first_lines = list(islice(file, MAX_HEADER_SEARCH_LINES))
    layout = detect_layout(first_lines, path)
    label_fields = [field for field in LABEL_FIELDS if field in layout.column_index_by_field]
    block, first_line_number = "".join(first_lines[layout.header_line_count :]), layout.header_line_count + 1
    while True:
        if layout.is_csv and '"' in block and block.count('"') % 2:
            block += "".join(_read_to_closing_quote(file))
        rows = _split_fields(block, layout)
        if not layout.is_csv and (COMMENT_PREFIX in block or "\t" in block or _find_irregular_rows(rows).any()):
            rows = _split_fields(_normalize_columns(block, layout, first_line_number, path), layout)
        yield _validate_rows(rows, layout, first_line_number, path).select(*label_fields, score="number")
        first_line_number += len(rows)
        if not (block := file.read(BLOCK_SIZE) + file.readline()):
            return


def _read_to_closing_quote(file: io.TextIOWrapper) -> Iterator[str]:
    """Yield the remaining lines of a quoted CSV field that spans several lines."""
    for line in file:
        yield line
        if line.count('"') % 2:
            return


def _split_fields(block: str, layout: Layout) -> pl.DataFrame:
    """Return each line's fields as strings, the one past the last column as `excess`, and the parsed `number`."""
    column_index_by_field = layout.column_index_by_field | {"excess": layout.column_count}
    header = layout.separator.join(map(str, range(layout.column_count + 1)))
    rows = pl.scan_csv(
        f"{header}\n{block}".encode(),
        separator=layout.separator,
        quote_char='"' if layout.is_csv else None,
        infer_schema=False,
        truncate_ragged_lines=True,
    ).select(pl.col(str(index)).alias(field) for field, index in column_index_by_field.items())
    return rows.with_columns(number=pl.col("score").cast(pl.Float64, strict=False)).collect()


def _find_irregular_rows(rows: pl.DataFrame) -> pl.Series:
    """Return the mask of the rows that lack a label or a plain number, or that have an excess field."""
    required_columns = [name for name in (*LABEL_FIELDS, "number") if name in rows.columns]
    is_irregular = pl.any_horizontal(pl.col(required_columns).is_null(), pl.col("excess").is_not_null())
    return rows.select(is_irregular).to_series()


def _normalize_columns(block: str, layout: Layout, first_line_number: int, path: Path) -> str:
    """Return a block of a 4-column or 5-column file with single spaces between fields, and empty lines for comments."""
    lines = [" ".join(line.split()) for line in block.removesuffix("\n").split("\n")]
    commented_row = re.compile(rf"{COMMENT_PREFIX}(\S+ ){{{layout.column_count - 1}}}[-+]?[\d.][\d.eE+-]*")
    for index, line in enumerate(lines):
        if line.startswith(COMMENT_PREFIX):
            if commented_row.fullmatch(line):
                raise UserError(
                    f"{path}, line {first_line_number + index}: {line[:MAX_QUOTED_LINE_LENGTH]!r} may be a comment "
                    f"or a row. Put a space after {COMMENT_PREFIX} for a comment, or remove it from the ID"
                )
            lines[index] = ""
    return "\n".join(lines) + "\n"


def _validate_rows(rows: pl.DataFrame, layout: Layout, first_line_number: int, path: Path) -> pl.DataFrame:
    """Return `rows` without the empty ones, and with a `number` in each. Raise UserError at the first invalid row."""
    if "attack_type" not in rows.columns and not _find_irregular_rows(rows).any():
        return rows
    text = pl.col("score").fill_null("").str.strip_chars(' \t\xa0"')
    if layout.separator != ",":
        text = text.str.replace(",", ".", literal=True)  # a decimal comma
    is_failure_to_acquire = text.str.to_lowercase().is_in(FTA_MARKERS)
    is_blank = pl.col(pl.String).fill_null("").str.strip_chars() == ""
    rows = (
        rows.with_row_index("line_number", first_line_number)
        .filter(~pl.all_horizontal(is_blank))
        .with_columns(number=pl.when(is_failure_to_acquire).then(np.nan).otherwise(text.cast(pl.Float64, strict=False)))
    )
    # In CSV, an empty score is a failure to acquire.
    required_fields = [name for name in rows.columns if name in LABEL_FIELDS or (name == "score" and not layout.is_csv)]
    condition_by_cause = {
        f"has more than {layout.column_count} fields": pl.col("excess").str.strip_chars() != "",
        f"has fewer than {layout.column_count} fields, or an empty label": pl.any_horizontal(
            pl.col(required_fields).is_null()
        ),
        "has the score {score!r}, which is not a number": pl.col("number").is_null(),
    }
    if "attack_type" in rows.columns:  # such a row would count as a mated pair
        cause = "is a presentation attack ({attack_type!r}), which veinid does not evaluate: remove those rows"
        condition_by_cause[cause] = ~pl.col("attack_type").str.strip_chars().str.to_lowercase().is_in(FTA_MARKERS)
    for cause, condition in condition_by_cause.items():
        for row in rows.filter(condition).head(1).iter_rows(named=True):
            raise UserError(f"{path}, line {row['line_number']}, {cause.format(**row)}")
    return rows
