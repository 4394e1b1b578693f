"""Write docs/results.md from the reference results in metrics/reference/.

python -m benchmarks.publish
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.claims import CLAIMS_BY_PRESET, VERDICT_RULES, build_claims_table, build_component_table
from benchmarks.reference import REFERENCE_DIRECTORY
from veinid.core.files import read_json, write_text
from veinid.report.dataset_description import describe_dataset
from veinid.report.error_rate_tables import build_open_set_table, build_verification_table
from veinid.report.leaderboard import build_leaderboard, build_repeats_table
from veinid.report.network_tables import (
    build_ensemble_table,
    build_network_table,
)
from veinid.report.pooling_tables import (
    build_layer_table,
    build_matcher_table,
    build_pooling_table,
)

# The presets of docs/results.md, and the tables that each shows.
RATE_TABLE_BUILDERS = (build_verification_table, build_open_set_table)
TABLE_BUILDERS_BY_PRESET = {
    "wilches": (build_network_table, build_ensemble_table, build_leaderboard),
    "wilches-sessions": (
        build_leaderboard,
        build_layer_table,
        build_pooling_table,
        build_matcher_table,
        *RATE_TABLE_BUILDERS,
    ),
    "wilches-unseen": (build_leaderboard, *RATE_TABLE_BUILDERS),
    "wang": (build_layer_table, build_pooling_table, build_matcher_table, build_component_table),
    "paper-short": (build_leaderboard,),
}
IMAGE_LINKS = {"paper-short": "![Loss by epoch, solid for training and dashed for validation](paper-short.svg)\n"}


def format_reference_markdown(references: Path) -> str:
    repeats_by_preset = {
        path.name.removesuffix("-seeds.json"): read_json(path) for path in sorted(references.glob("*-seeds.json"))
    }
    parts = [
        "# Results on real data\n",
        "`python -m benchmarks.publish` writes this page from `metrics/reference/`. Each preset's figures are from one "
        "run with one seed. [Methods](methods.md) defines the protocols and the measures, and says how settings were "
        "chosen.\n",
        "Each preset names the commit and the hardware that it ran on. Other work may have shared the cores, so the "
        "times are upper bounds.\n",
        VERDICT_RULES,
        "## Noise between seeds\n",
        "Each table repeats some methods of a preset with the seeds of `veinid repeat --seeds`. So few seeds give "
        "only a rough estimate, and the networks probably vary more on harder variants and protocols.\n",
    ]
    for name, repeats in repeats_by_preset.items():
        table = build_repeats_table(repeats)
        parts.append(replace(table, title=f"{table.title}: {name}").to_markdown(3))
    for name, builders in TABLE_BUILDERS_BY_PRESET.items():
        reference = read_json(references / f"{name}.json")
        rows = reference["details"]["results"]
        parts += [
            f"## {name}\n",
            f"{describe_dataset(reference['details']['data'])}\n",
            f"{describe_provenance(name, reference['provenance'])}\n",
        ]
        if name in CLAIMS_BY_PRESET:
            parts.append(build_claims_table(name, reference, repeats_by_preset.get(name)).to_markdown(3))
        parts += [build(rows).to_markdown(3) for build in builders]
        parts += [IMAGE_LINKS[name]] if name in IMAGE_LINKS else []
    return "\n".join(parts)


def describe_provenance(preset: str, provenance: dict[str, Any]) -> str:
    """Say how a reference result was recorded. One whose stages ran separately has a `note` and no `wall_seconds`."""
    release, commit = provenance["versions"]["veinid"].split()[0], provenance["commit"][:7]
    sentences = [f"These figures are from veinid {release}, at commit `{commit}`, on a local mirror of the images."]
    if "wall_seconds" in provenance:
        command = f"veinid preset {preset} && python -m benchmarks.reference {preset} --jobs {provenance['jobs']}"
        sentences.append(f"`{command}` took {provenance['wall_seconds'] / 60:.0f} minutes.")
    sentences += [f"Hardware: {provenance['hardware']}.", provenance.get("note", "")]
    return " ".join(sentences).strip()


if __name__ == "__main__":
    write_text(Path("docs/results.md"), format_reference_markdown(REFERENCE_DIRECTORY))
