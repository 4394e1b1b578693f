from helpers import REPOSITORY_ROOT

from benchmarks.publish import format_reference_markdown
from veinid.report.network_tables import (
    build_network_tables,
)
from veinid.report.table import Table

REFERENCE_DIRECTORY = REPOSITORY_ROOT / "metrics/reference"


def test_format_reference_markdown_equals_the_committed_page():
    committed_page = (REPOSITORY_ROOT / "docs/results.md").read_text("utf-8")
    assert committed_page == format_reference_markdown(REFERENCE_DIRECTORY), "run `python -m benchmarks.publish`"


def test_build_network_tables_keeps_veinnet_out_of_the_papers_tables():
    rows = [{"method": name, "variant": "orig", "kind": "network", "rank1": 0.5} for name in ("a", "b", "c", "veinnet")]
    test_rank1 = {"a+veinnet": 0.9, "b+c": 0.7, "a+b": 0.8}  # by validation rank
    candidates = {name: {"test": rank1, "rank": rank} for rank, (name, rank1) in enumerate(test_rank1.items(), 1)}
    ensemble = {"members": ["a", "veinnet"], "rank1": 0.9, "candidates": dict(reversed(candidates.items()))}
    rows.append({"method": "ensemble", "variant": "orig", "kind": "ensemble"} | ensemble)
    networks, ensembles, veinnet = build_network_tables(rows, cite_papers=True)
    assert dict(networks.rows) == {"a": "50.00", "b": "50.00", "c": "50.00", "ensemble": "70.00"}
    assert dict(ensembles.rows) == {"a + b": "80.00", "b + c": "70.00 ✓"}
    assert dict(veinnet.rows) == {"veinnet": "50.00", "ensemble": "90.00"}


def test_table_to_csv_escapes_spreadsheet_formulas():
    table = Table("50%\nmore", ["Name", "Rank-1 %"], [[r"a_b & \input{x}", "-1.5"], ["=1+1", "[1]"]])
    assert table.to_csv().splitlines()[1:] == [r"a_b & \input{x},-1.5", "'=1+1,[1]"]
