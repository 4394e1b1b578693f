"""The tables that `veinid evaluate` prints."""

from typing import Any

from veinid.report.formatting import format_interval
from veinid.report.table import Table, format_percent

# What a verification metric is over, by the prefix of its key.
UNIT_BY_PREFIX = {"": "hands", "pair_": "pairs"}


def build_score_file_tables(title: str, metrics: dict[str, Any]) -> list[Table]:
    """Return the output of `evaluate_score_file` as tables in percent."""
    # With one score for each probe and hand, the metrics over hands repeat those over pairs.
    has_distinct_hand_metrics = any(metrics.get(key) != metrics[f"pair_{key}"] for key in ("genuine", "impostor"))
    units = UNIT_BY_PREFIX if "eer" in metrics and has_distinct_hand_metrics else {"pair_": UNIT_BY_PREFIX["pair_"]}
    tables = [_build_metrics_table(title, metrics, units)]
    return [*tables, _build_threshold_table(metrics, units)] if "pair_thresholds" in metrics else tables


def _build_metrics_table(title: str, metrics: dict[str, Any], units: dict[str, str]) -> Table:
    rows = []
    if "rank1" in metrics:
        rows.append(_format_row("Rank-1", metrics["rank1"], metrics["rank1_interval"]))
        rows.append(_format_row("Rank-5", metrics["rank5"]))
    rows += [_format_row("FTA", metrics["fta"]), _format_row("FTE", metrics["fte"])]
    for prefix, unit in units.items():
        intervals = metrics[f"{prefix}eer_interval"], metrics[f"{prefix}eer_extrapolated_interval"]
        rows.append(_format_row(f"EER over {unit}", metrics[f"{prefix}eer"], *intervals, digits=3))
        for fmr, fnmr in metrics[f"{prefix}fnmr"].items():
            interval = metrics[f"{prefix}fnmr_extrapolated_interval"][fmr]
            rows.append(_format_row(f"FNMR over {unit} at FMR {fmr}", fnmr, extrapolated_interval=interval))
    rows += [_format_row(f"TPIR at FPIR {fpir}", tpir) for fpir, tpir in metrics.get("open_set_rate", {}).items()]
    return Table(title, ["Metric", "%", "Interval", "Extrapolated"], rows, _format_note(metrics))


def _format_row(
    name: str,
    rate: float | None,
    interval: list[float] | None = None,
    extrapolated_interval: list[float] | None = None,
    digits: int = 2,
) -> list[str]:
    cells = [format_interval(bounds, digits) if bounds else "" for bounds in (interval, extrapolated_interval)]
    return [name, format_percent(rate, digits), *cells]


def _format_note(metrics: dict[str, Any]) -> str:
    polarity = "distances" if metrics["distances"] else "similarities"
    sentences = [
        f"EER and FNMR are over the acquired pairs: {metrics['pair_genuine']} mated and {metrics['pair_impostor']} "
        f"non-mated, with scores read as {polarity}.",
        f"{metrics['probes']} mated and {metrics['strangers']} non-mated probes."
        if "rank1" in metrics
        else "There are no ranks, because the probes are not all compared with the same references.",
        "Interval allows for an unseen person who always fails; Extrapolated predicts that person's scores instead.",
        "n/a: too few non-mated comparisons to estimate that rate.",
    ]
    if same_key_count := metrics["same_key_pairs"]:
        sentences.append(
            f"In {same_key_count} mated pairs, the probe and the reference have the same key. If those compare an "
            "image with itself, remove them: they lower every error rate."
        )
    return " ".join(sentences)


def _build_threshold_table(metrics: dict[str, Any], units: dict[str, str]) -> Table:
    rows = [
        [unit, "EER" if criterion == "eer" else f"FMR {criterion}", str(row["threshold"])]
        + [format_percent(row[rate], 3) for rate in ("fmr", "fnmr", "hter")]
        for prefix, unit in units.items()
        for criterion, row in metrics.get(f"{prefix}thresholds", {}).items()
        if row
    ]
    rule = "distance is at most" if metrics["distances"] else "score is at least"
    note = (
        f"A pair is a match if its {rule} the threshold. The rates are those of the test scores. "
        "An FMR is omitted if the validation scores have too few non-mated pairs to fix its threshold."
    )
    header = ["Over", "Criterion", "Threshold", "FMR %", "FNMR %", "HTER %"]
    return Table("Thresholds fixed on the validation scores", header, rows, note, labels=2)
