"""Pool VGG-16's activations with one method, fit the PCA and the SVM, and score the probes."""

from stages import run_main
from veinid.config.digests import DigestFile, compute_plugin_digests
from veinid.config.sections import load_plugin_params, read_section
from veinid.core.files import read_json
from veinid.core.paths import ACTIVATIONS_DIRECTORY, RUNS_DIRECTORY, SPLIT_FILE, VARIANTS_DIRECTORY
from veinid.core.runs import record_plugins
from veinid.datasets.samples import read_samples
from veinid.datasets.trials import build_trials
from veinid.pooling.params import PoolingParams, SvmParams, VggParams
from veinid.pooling.run import PoolingConfig, run_pooling


def main(name: str, variant: str) -> None:
    digest_file = DigestFile.from_methods(f"poolings/{name}", [name])
    digest_file.require_current()
    recipe = PoolingConfig(
        name=name,
        vgg=read_section(VggParams, "vgg"),
        pooling=read_section(PoolingParams, "pooling"),
        svm=read_section(SvmParams, "svm"),
        options=load_plugin_params(name),
    )
    description, run_directory = (
        read_json(VARIANTS_DIRECTORY / f"{variant}.json"),
        RUNS_DIRECTORY / "poolings" / f"{name}-{variant}",
    )
    run_pooling(
        recipe,
        ACTIVATIONS_DIRECTORY / variant,
        build_trials(read_samples(SPLIT_FILE)),
        description["preprocessing"],
        run_directory,
    )
    record_plugins(run_directory, description["plugins"] | compute_plugin_digests(digest_file.plugins))


if __name__ == "__main__":
    run_main(main)
