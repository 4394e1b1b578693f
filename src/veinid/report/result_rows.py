"""Selection among the rows of reports/details.json."""

from typing import Any

from veinid.evaluation.ensembles import NON_PAPER_NETWORK

ResultRow = dict[str, Any]


def filter_by_kind(rows: list[ResultRow], *kinds: str) -> list[ResultRow]:
    return [row for row in rows if row["kind"] in kinds]


def list_distinct(rows: list[ResultRow], key: str) -> list[str]:
    """Return the distinct values of `key`, in order of appearance."""
    return list(dict.fromkeys(row[key] for row in rows))


def find_cross_layer_row(rows: list[ResultRow], layer: str, masked: bool) -> ResultRow | None:
    """Return the first row of cross-layer pooling at `layer`, with or without the mask."""
    methods = ("psp_lmp", f"masked_{layer}") if masked else (f"unmasked_{layer}",)
    return next((row for row in rows if row["method"] in methods and row.get("layer") == layer), None)


def select_matcher_rows(rows: list[ResultRow]) -> list[ResultRow]:
    """Return the rows of the matchers and of `psp_lmp`, which Wang et al. compare with them."""
    return [row for row in rows if row["method"] == "psp_lmp" or row["kind"] == "matcher"]


def select_paper_network_rows(rows: list[ResultRow]) -> list[ResultRow]:
    """Return the rows of networks and ensembles as if the grid had no veinnet. An ensemble keeps only its rank-1."""
    paper_rows = [row for row in filter_by_kind(rows, "network") if row["method"] != NON_PAPER_NETWORK]
    for row in filter_by_kind(rows, "ensemble"):
        candidates = {name: c for name, c in row["candidates"].items() if NON_PAPER_NETWORK not in name.split("+")}
        if NON_PAPER_NETWORK not in row["members"]:
            paper_rows.append(row | {"candidates": candidates})
        elif candidates:
            best = min(candidates, key=lambda name: candidates[name]["rank"])
            selection = {"members": best.split("+"), "rank1": candidates[best]["test"], "candidates": candidates}
            paper_rows.append({key: row[key] for key in ("method", "variant", "kind")} | selection)
    return paper_rows
