"""The cells and the notes that several result tables share."""

from veinid.report.result_rows import ResultRow, filter_by_kind
from veinid.report.table import format_percent

ABSENT, DIVERGED = "–", "diverged"


def format_method_name(row: ResultRow) -> str:
    """Return the method's name, with a dagger if it had no pretrained weights."""
    return row["method"] + ("" if row.get("pretrained", True) else "†")


def format_with_published(rate: float | None, published_percent: float | None, digits: int = 2) -> str:
    return format_percent(rate, digits) + ("" if published_percent is None else f" ({published_percent:.{digits}f})")


def format_interval(bounds: list[float] | None, digits: int) -> str:
    return "–".join(format_percent(bound, digits) for bound in bounds) if bounds else "n/a"


def format_p_value(p_value: float) -> str:
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def format_veinnet_note(rows: list[ResultRow]) -> str:
    is_matcher = any(row["method"] == "veinnet" for row in filter_by_kind(rows, "matcher"))
    return "`veinnet` on `raw` is the pretrained network as shipped, with no fine-tuning. " if is_matcher else ""
