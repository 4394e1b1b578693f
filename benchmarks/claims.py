"""The claims of the two papers, as comparisons between the runs of a preset, and the tables of their verdicts."""

from collections.abc import Callable, Collection, Iterator
from statistics import mean
from typing import Any

from benchmarks.verdicts import Claim, Comparison, Evidence, Metric, RunGroup, collect_evidence, decide_claim
from veinid.report.formatting import format_p_value
from veinid.report.paper_results import WANG_LAYER_RANK1, WANG_POOLING_RANK1
from veinid.report.result_rows import ResultRow, filter_by_kind, find_cross_layer_row, list_distinct
from veinid.report.table import Table, format_percent

KEYPOINT_MATCHERS = ("sift", "rootsift", "asift", "surf")
LOCAL_PATTERN_MATCHERS = ("lbp", "ldp", "ltp", "llbp")
VERDICT_RULES = """## How a claim is decided

A claim consists of comparisons: "the best of four" has three. It **held** if every comparison supports it, and \
**did not hold** if one contradicts it. Otherwise it is **undecided**: this data cannot tell, which is no evidence \
against the paper. Each table shows the comparison that decided, or the least favorable of several. A comparison \
counts only if it passes both of these checks:

- **The p-value is below 0.05,** in a two-sided [paired test](metrics.md#paired-tests) with people as the unit. To \
contradict a claim, it must be below 0.05 divided by the number of comparisons. A p-value marked "unpaired" belongs \
to a result that was recorded without paired tests, or to a claim about a fixed figure. It is the level at which the \
Clopper–Pearson intervals separate, with each person as one trial. That is conservative, so a paired test may decide \
more.
- **The difference exceeds the seed noise,** given in percentage points. That is the standard deviation of the \
difference between seeds, times the two-sided 95% quantile of Student's t. Every network is assumed to vary as much as \
the noisiest one that was repeated. Of the other methods, only `fisher` and `vlad` have a seed, for their codebooks. \
The matchers and the remaining poolings are deterministic on a given split, so they have no seed noise.
"""


def list_lefkovits_claims(rows: list[ResultRow]) -> Iterator[Claim]:
    """Yield the claims of Lefkovits et al. `rows` must cover the full grid of networks and variants."""
    network_rows = filter_by_kind(rows, "network")
    variants, networks = _group_rows(network_rows, "variant"), _group_rows(network_rows, "method")

    yield Claim("`inhclahe` is the best variant", _compare_with_others("inhclahe", variants))
    gain = Comparison("rank1", variants["inhclahe"], variants["orig"], margin=0.02)
    yield Claim("It gains at least 2 points over `orig`", [gain])
    yield Claim("`segment` is the worst variant", _compare_others_with("segment", variants))
    yield Claim("ResNet-50 is the best network", _compare_with_others("resnet50", networks))
    yield Claim("SqueezeNet is the worst", _compare_others_with("squeezenet", networks))
    yield Claim("6conv-2FC beats 4conv-2FC", [Comparison("rank1", networks["6conv2fc"], networks["4conv2fc"])])

    (ensemble,) = [row for row in filter_by_kind(rows, "ensemble") if row["variant"] == "inhclahe"]
    pairs = [
        RunGroup(name, [ensemble | {"method": name, "rank1": rates["test"]}])
        for name, rates in ensemble["candidates"].items()
        if name.count("+") == 1
    ]
    comparisons = [Comparison("rank1", pair, None, margin=-0.01) for pair in pairs]
    yield Claim("Any two networks together reach 99% on `inhclahe`", comparisons)


def list_wang_claims(rows: list[ResultRow]) -> Iterator[Claim]:
    """Yield the claims of Wang et al. `rows` must cover all of that paper's poolings, on one input variant.

    A claim about matchers is evaluated among those in `rows`, and is omitted if there is nothing to compare.
    """
    unmasked, masked = (
        {
            layer: RunGroup(row["method"], [row])
            for layer in WANG_LAYER_RANK1
            if (row := find_cross_layer_row(rows, layer, is_masked))
        }
        for is_masked in (False, True)
    )
    comparisons = [Comparison("rank1", masked[layer], unmasked[layer]) for layer in WANG_LAYER_RANK1]
    yield Claim("The mask helps at every layer", comparisons)
    yield Claim("conv5_2 is the best layer", _compare_with_others("conv5_2", masked))

    def group_methods(names: Collection[str]) -> dict[str, RunGroup]:
        return _group_rows([row for row in rows if row["method"] in names], "method")

    yield Claim("PSP-LMP beats the other poolings", _compare_with_others("psp_lmp", group_methods(WANG_POOLING_RANK1)))
    for text, name, competitors in (
        ("PSP-LMP beats the hand-crafted matchers", "psp_lmp", KEYPOINT_MATCHERS + LOCAL_PATTERN_MATCHERS),
        ("RootSIFT is the best key-point matcher", "rootsift", KEYPOINT_MATCHERS),
        ("LDP is the best local pattern", "ldp", LOCAL_PATTERN_MATCHERS),
    ):
        methods = group_methods((name, *competitors))
        if name in methods and len(methods) > 1:
            yield Claim(text, _compare_with_others(name, methods, "eer"))


# The presets that can test a paper: the title of its claims, and the function that lists them.
CLAIMS_BY_PRESET: dict[str, tuple[str, Callable[[list[ResultRow]], Iterator[Claim]]]] = {
    "wilches": ("Lefkovits et al.", list_lefkovits_claims),
    "wilches-sessions": ("Wang et al., under veinid's reading", list_wang_claims),
    "wang": ("Wang et al., read literally", list_wang_claims),
}


def build_claims_table(preset: str, reference: dict[str, Any], repeats: dict[str, Any] | None) -> Table:
    """Return the verdicts from a preset's reference result, and from its repeats over seeds if it has any."""
    authors, list_claims = CLAIMS_BY_PRESET[preset]
    table_rows = []
    for claim in list_claims(reference["details"]["results"]):
        evidence = [collect_evidence(comparison, reference, repeats) for comparison in claim.comparisons]
        verdict, deciding_evidence = decide_claim(evidence)
        held_count = sum(item.decide_verdict(len(evidence)) == "held" for item in evidence)
        table_rows.append(
            [claim.text, verdict, f"{held_count} of {len(evidence)}", *_format_evidence(deciding_evidence)]
        )
    header = ["Claim", "Verdict", "Comparisons held", "Deciding comparison", "p", "Seed noise"]
    return Table(f"The claims of {authors}", header, table_rows, labels=4)


def build_component_table(rows: list[ResultRow]) -> Table:
    table_rows = [[row["method"], str(row["components"])] for row in filter_by_kind(rows, "pooling")]
    note = "Selected on validation images of the first session. The verdicts above are for these numbers."
    return Table("Principal components", ["Pooling", "Components"], table_rows, note)


def _group_rows(rows: list[ResultRow], key: str) -> dict[str, RunGroup]:
    """Return a group for each distinct value of `row[key]`."""
    return {name: RunGroup(name, [row for row in rows if row[key] == name]) for name in list_distinct(rows, key)}


def _compare_with_others(name: str, groups: dict[str, RunGroup], metric: Metric = "rank1") -> list[Comparison]:
    """Return the comparisons that make `name` the best of `groups`."""
    return [Comparison(metric, groups[name], group) for other_name, group in groups.items() if other_name != name]


def _compare_others_with(name: str, groups: dict[str, RunGroup]) -> list[Comparison]:
    """Return the comparisons that make `name` the worst of `groups` in rank-1."""
    return [Comparison("rank1", group, groups[name]) for other_name, group in groups.items() if other_name != name]


def _format_evidence(evidence: Evidence) -> list[str]:
    """Return the cells of the compared rates, the p-value and the seed noise."""
    comparison = evidence.comparison
    metric_label, digits = ("rank-1", 2) if comparison.metric == "rank1" else ("EER", 3)
    rates = []
    for group in comparison.groups:
        rate = mean(row[comparison.metric] for row in group.rows)
        rates.append(f"{format_percent(rate, digits)}% for `{group.label}`")
    is_mean = len(comparison.subject.rows) > 1
    p_value = format_p_value(evidence.p_value)
    seed_noise = "not measured" if evidence.seed_noise is None else format_percent(evidence.seed_noise, digits)
    return [
        f"{'mean ' * is_mean}{metric_label} {' against '.join(rates)}",
        p_value if evidence.is_paired else f"{p_value} unpaired",
        "none" if evidence.seed_noise == 0 else seed_noise,
    ]
