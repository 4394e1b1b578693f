"""Labels from a manifest: a CSV file with one row per image."""

import io
import os
import re
import sys
import unicodedata
from pathlib import Path

import pandas as pd

from veinid.core.errors import UserError, format_truncated_list
from veinid.datasets.directory.patterns import LABEL_FIELDS
from veinid.datasets.samples import ATTRIBUTE_PREFIX, ROLES

# Matches a row with the field `path`, and captures the adjacent delimiter. Earlier rows are a title or Excel's `sep=;`.
HEADER_PATTERN = re.compile(r'^(?:.*?([,;\t|]))??[ "]*path[ "]*(?(1)(?:\1|$)|([,;\t|]))', re.IGNORECASE | re.MULTILINE)
REQUIRED_COLUMNS_MESSAGE = "needs the columns path and hand (or person and side), each unique and non-empty"
RESERVED_COLUMNS = ("path", "role", *LABEL_FIELDS)  # any other column is an attribute
ROLE_SYNONYMS = {"training": "train", "validation": "val", "valid": "val", "testing": "test"}


def label_by_manifest(image_paths: list[str], manifest: Path, directory: Path) -> pd.DataFrame:
    """Return the manifest's labels, with a `sample` column from `image_paths`, which are relative to `directory`.

    Images that the manifest omits are reported on stderr.
    """
    table = read_manifest(manifest)
    paths_by_nfc_form = {unicodedata.normalize("NFC", path): path for path in image_paths}
    sample_names = table.path.map(lambda path: paths_by_nfc_form.get(to_relative_path(path, directory)))
    if len(missing_paths := table.path[sample_names.isna()]):
        raise UserError(f"{manifest} lists images that are not in {directory}: {format_truncated_list(missing_paths)}")
    if len(duplicate_paths := table.path[sample_names.duplicated()]):
        raise UserError(f"{manifest} lists images twice: {format_truncated_list(duplicate_paths)}")
    if unlisted_paths := sorted(set(image_paths) - set(sample_names)):
        print(f"skipped, as {manifest} does not list them: {format_truncated_list(unlisted_paths)}", file=sys.stderr)
    table = table.rename(columns=lambda name: name if name in RESERVED_COLUMNS else ATTRIBUTE_PREFIX + name)
    return table.drop(columns="path").assign(sample=sample_names)


def read_manifest(manifest: Path) -> pd.DataFrame:
    """Return the non-empty columns as validated strings, under lowercase names."""
    rows = _read_rows(manifest)
    if len(rows) < 2:
        raise UserError(f"{manifest} lists no images")
    header = rows.iloc[0].tolist()
    table = rows[1:].set_axis([name.lower() for name in header], axis=1)
    table = table.loc[:, table.ne("").any()]
    reserved_names = table.columns[table.columns.isin(RESERVED_COLUMNS)]
    if "path" not in table or not {"hand", "person"} & set(table) or reserved_names.has_duplicates:
        raise UserError(f"{manifest} {REQUIRED_COLUMNS_MESSAGE}. Its header is: {format_truncated_list(header)}")
    is_unusable = table.columns.duplicated(keep=False) | (table.columns == "")
    if unusable_names := [repr(name) for name in table.columns[is_unusable]]:
        print(
            f"columns of {manifest} are not used, as their names are empty or repeated: "
            f"{format_truncated_list(unusable_names)}",
            file=sys.stderr,
        )
    return _normalize_values(table.loc[:, ~is_unusable], manifest)


def to_relative_path(path: str, directory: Path) -> str:
    """Return `path` relative to `directory`, with forward slashes and in NFC, even if Windows or macOS wrote it."""
    absolute_path = os.path.normpath(directory.absolute() / path.replace("\\", "/"))
    return unicodedata.normalize("NFC", Path(os.path.relpath(absolute_path, directory)).as_posix())


def _read_rows(manifest: Path) -> pd.DataFrame:
    """Return the non-empty rows as stripped strings, starting with the header."""
    try:
        text = manifest.read_text("utf-8-sig")
        if not (header_match := HEADER_PATTERN.search(text)):
            raise UserError(f"{manifest} {REQUIRED_COLUMNS_MESSAGE}. No row names a column path")
        stream, delimiter = io.StringIO(text[header_match.start() :]), header_match[1] or header_match[2]
        rows = pd.read_csv(stream, sep=delimiter, header=None, dtype=str, keep_default_na=False)
    except UnicodeError as error:
        raise UserError(f"{manifest} is not UTF-8 text: save it as CSV UTF-8") from error
    except ValueError as error:
        raise UserError(f"{manifest} is not a CSV table: {error}") from error
    rows = rows.fillna("").map(str.strip)
    return rows[rows.ne("").any(axis=1)]


def _normalize_values(table: pd.DataFrame, manifest: Path) -> pd.DataFrame:
    """Return `table` with canonical labels and roles. Raise for an empty label or an unknown role."""
    for column in table.columns.intersection(RESERVED_COLUMNS):
        if len(incomplete_rows := table[table[column] == ""]):
            row_texts = [" ".join(row).strip() for row in incomplete_rows.to_numpy()]
            raise UserError(f"{manifest}: {column} is empty in the rows of {format_truncated_list(row_texts)}")
    table = table.replace(r"^'([=+\-@'])", r"\1", regex=True)  # the inverse of escape_formulas
    # A spreadsheet or pandas may have written some of a column's integers as 11.0.
    table = table.replace(r"^(\d+)[.,]0$", r"\1", regex=True)
    if "role" in table:
        table["role"] = table.role.str.lower().replace(ROLE_SYNONYMS)
        if unknown_roles := sorted(set(table.role) - set(ROLES)):
            raise UserError(
                f"{manifest}: role is {format_truncated_list(unknown_roles)} in some rows. "
                f"Valid roles are {', '.join(ROLES)}"
            )
    return table
