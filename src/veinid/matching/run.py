"""The run of one matcher on a split: template extraction, comparison, and the score tables."""

from collections.abc import Callable, Collection
from pathlib import Path

import pandas as pd

from veinid.core.params import Section
from veinid.core.progress import map_parallel
from veinid.core.runs import write_run
from veinid.datasets.trials import Trials
from veinid.detection.hand import UnusableImage
from veinid.evaluation.scores import ScoreTable
from veinid.matching.matcher import Sample
from veinid.matching.registry import MATCHERS


def extract_templates[Key, Template](
    extract: Callable[[Key], Template], keys: Collection[Key], files: Collection[object]
) -> list[Template | None]:
    """Return a template for each key. A failure to acquire gives None, and prints its file and the reason."""

    def try_extract(key: Key, file: object) -> Template | None:
        try:
            return extract(key)
        except UnusableImage as reason:
            print(f"{file} is refused (failure to acquire), so it matches nothing: {reason}")
            return None

    return list(map_parallel(try_extract, keys, files, description="templates"))


def run_matcher(
    name: str,
    params: Section,
    get_sample: Callable[[int], Sample],
    trials: Trials,
    preprocessing: object,
    run_directory: Path,
) -> None:
    """Write both score tables and run.json into `run_directory`. `get_sample` takes a row of the samples table."""
    matcher = MATCHERS[name]
    samples = pd.concat([trials.val.probes, trials.val.enrolled, trials.test.probes, trials.test.enrolled])
    samples = samples[samples.acquired & ~samples.index.duplicated()]
    templates = extract_templates(lambda row: matcher.extract(get_sample(row), params), samples.index, samples.path)
    templates_by_row = dict(zip(samples.index, templates, strict=True))
    for role, trial in (("val", trials.val), ("test", trials.test)):
        probes = [templates_by_row.get(row) for row in trial.probes.index]
        references = [templates_by_row.get(row) for row in trial.enrolled.index]
        scores = matcher.compute_scores(probes, references, params, list(trial.enrolled.hand))
        ScoreTable.from_scores(scores, trial.probes, trial.enrolled, "similarity").save(run_directory / f"{role}.npz")
    write_run(run_directory, "matcher", recipe={"name": name, **params.model_dump()}, preprocessing=preprocessing)
