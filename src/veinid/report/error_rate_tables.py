"""The tables of error rates at fixed operating points."""

from veinid.evaluation.summary import get_ranking_key
from veinid.report.formatting import format_method_name
from veinid.report.result_rows import ResultRow
from veinid.report.table import Table, format_percent

# What the references of a verification metric are, by the prefix of its key.
REFERENCE_TYPE_BY_PREFIX = {"": "hands", "pair_": "images"}


def build_verification_table(rows: list[ResultRow]) -> Table:
    table_rows = [
        [
            format_method_name(row),
            row["variant"],
            reference_type,
            f"{row[prefix + 'genuine']}/{row[prefix + 'impostor']}",
            *(format_percent(fnmr) for fnmr in row[prefix + "fnmr"].values()),
        ]
        for row in sorted(rows, key=get_ranking_key)
        for prefix, reference_type in REFERENCE_TYPE_BY_PREFIX.items()
        if prefix + "fnmr" in row
    ]
    header = ["Method", "Input", "References", "Mated/non-mated pairs"]
    header += [f"FMR {fmr}" for fmr in _list_operating_points(rows, "fnmr")]
    note = (
        "The false non-match rate (FNMR) at each false match rate (FMR), over the acquired pairs. "
        "n/a: too few non-mated pairs to estimate that FMR."
    )
    return Table("Verification: FNMR %", header, table_rows, note, labels=3, name="verification")


def build_open_set_table(rows: list[ResultRow]) -> Table:
    table_rows = [
        [
            format_method_name(row),
            row["variant"],
            str(row["strangers"]),
            str(row["failures_to_acquire"]),
            *(format_percent(tpir) for tpir in row["open_set_rate"].values()),
        ]
        for row in sorted(rows, key=get_ranking_key)
        if row["failures_to_acquire"] or any(tpir is not None for tpir in row["open_set_rate"].values())
    ]
    header = ["Method", "Input", "Non-mated probes", "FTA count"]
    header += [f"FPIR {fpir}" for fpir in _list_operating_points(rows, "open_set_rate")]
    note = (
        "The true-positive identification rate (TPIR, or 1 – FNIR) is the fraction of mated probes that are accepted "
        "with their hand at rank 1. The false-positive identification rate (FPIR) is the fraction of non-mated probes "
        "that are accepted. If the protocol has no non-mated probes, each probe is searched again without its mated "
        "references, which is not valid for a classifier."
    )
    return Table("Open-set identification: TPIR %", header, table_rows, note, labels=2, name="open-set")


def _list_operating_points(rows: list[ResultRow], metric: str) -> list[str]:
    """Return the operating points of `metric`, which are the same in every row."""
    return list(rows[0][metric]) if rows else []
