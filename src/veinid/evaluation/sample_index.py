"""The numbering of the probes or the references of a score file, which keeps each one's labels only once."""

import numpy as np
import pandas as pd
import polars as pl


class SampleIndex:
    """The distinct rows of labels that `encode` has seen, in order of appearance.

    Rows are looked up by a 64-bit hash, which is several times faster than a lookup by their strings. Among a million
    distinct rows, the probability of any collision is 3e-8.
    """

    def __init__(self) -> None:
        self._hashes = pd.Index([], dtype=np.uint64)
        self._label_tables: list[pd.DataFrame] = []

    def encode(self, labels: pl.DataFrame) -> np.ndarray:
        """Return the (rows,) int32 code of each row of `labels`, and add the rows that are new."""
        hashes = np.bitwise_xor.reduce([column.hash(seed).to_numpy() for seed, column in enumerate(labels)])
        codes = self._hashes.get_indexer(hashes)
        if len(new_rows := np.flatnonzero(codes < 0)):
            new_codes, new_hashes = pd.factorize(hashes[new_rows])
            codes[new_rows] = len(self._hashes) + new_codes
            first_rows = new_rows[np.unique(new_codes, return_index=True)[1]]
            self._hashes = self._hashes.append(pd.Index(new_hashes))
            self._label_tables.append(_normalize_labels(labels[first_rows]))
        return codes.astype(np.int32)

    def build_table(self) -> tuple[np.ndarray, pd.DataFrame]:
        """Return the index of each code in the table of distinct (sample, hand) labels, and that table."""
        labels = pd.concat(self._label_tables, ignore_index=True)
        indices = labels.groupby(["sample", "hand"], sort=False).ngroup().to_numpy(np.int32)
        return indices, labels.drop_duplicates(["sample", "hand"], ignore_index=True)


def _normalize_labels(labels: pl.DataFrame) -> pd.DataFrame:
    """Return the labels in Unicode NFC, without surrounding whitespace or the apostrophe that an export prepends."""
    # The parser keeps the quotation marks of a field that starts with a space.
    unquoted = pl.all().str.strip_chars().str.replace('^"(.*)"$', "$1")
    return pd.DataFrame(labels.select(unquoted.str.normalize("NFC").str.strip_prefix("'")).to_dict(as_series=False))
