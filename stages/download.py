"""Download, generate or list the images, and write the samples table."""

from stages import run_main
from veinid.config.images import has_images, resolve_frames_directory
from veinid.config.sections import read_section
from veinid.core.errors import UserError
from veinid.core.paths import SAMPLES_FILE, SCRATCH_DIRECTORY
from veinid.datasets.params import DataParams
from veinid.datasets.samples import describe_samples, write_samples
from veinid.datasets.sources import DATA_SOURCES


def main() -> None:
    params = read_section(DataParams, "data")
    directory = resolve_frames_directory(params.source)
    if params.source == "folder" and not has_images(directory):
        raise UserError(f"there are no images in {directory}. Say where they are on this machine: veinid images FOLDER")
    samples = DATA_SOURCES[params.source].load_samples(params, directory, SCRATCH_DIRECTORY / params.source)
    write_samples(SAMPLES_FILE, samples)
    print(describe_samples(samples))


if __name__ == "__main__":
    run_main(main)
