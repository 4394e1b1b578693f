import os
import re
import resource
import signal
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fork_server import PROGRAMS, TIMEOUT_SECONDS, run_forked
from PIL import Image

from veinid.config.params_file import rewrite_params
from veinid.config.presets import read_preset
from veinid.config.settings import Settings
from veinid.core.params import merge_dicts, read_yaml
from veinid.datasets.synthetic.generate import generate_frames
from veinid.detection.detect import detect_hand
from veinid.evaluation.scores import ScoreTable
from veinid.experiments.task import add_interpreter_to_path
from veinid.matching.matcher import Sample
from veinid.networks.params import NetworkParams, TrainingConfig
from veinid.preprocessing.crop import Crop, crop_hand

REPOSITORY_ROOT = Path(__file__).parent.parent
REAL_DATA_DIRECTORY = REPOSITORY_ROOT.parent / "shared" / "data"
needs_real_images = pytest.mark.skipif(
    not REAL_DATA_DIRECTORY.exists(), reason="the real hand images are not beside the checkout"
)


@cache
def read_quick_params():
    return Settings.model_validate(read_preset("quick")).to_dict()


def make_settings(**changes):
    return Settings.model_validate(merge_dicts(read_quick_params(), changes))


def make_training_config(name="4conv2fc", network=None, **train):
    settings = make_settings(train={"size": 24, "epochs": 3, "batch_size": 8} | train, grid={"networks": ["4conv2fc"]})
    values = {"model": name, "batch_norm": True} | (network or {})
    return TrainingConfig(name=name, train=settings.train, network=NetworkParams(**values))


@cache
def generate_hand_frames(person=1, side="L", **changes):
    """Return the six frames of a synthetic hand: two capture sessions of three."""
    params = make_settings(data={"synthetic": {"images": 3, "variation": 1.0} | changes}).data.synthetic
    return [frame for _, _, frame in generate_frames(person, side, params)]


def detect_and_crop(frame, **changes):
    params = make_settings(hand=changes).hand
    return crop_hand(frame, detect_hand(frame, params), params)


def make_toy_trainer(config, count=17):
    """Return a trainer for four classes, each a bright quarter of a noisy image."""
    import torch  # which most test modules do without

    from veinid.networks.device import choose_device
    from veinid.networks.training import Trainer

    size, labels = config.size, torch.arange(count) % 4
    images = torch.randint(0, 100, (count, 1, size, size), generator=torch.Generator().manual_seed(0))
    for image, label in zip(images, labels, strict=True):
        image[0, label // 2 * size // 2 :, label % 2 * size // 2 :][: size // 2, : size // 2] += 150
    return Trainer(config, images.to(choose_device(), torch.uint8), labels.to(choose_device()))


def make_variant_sample(image, mask):
    """Return a sample for a matcher that reads a variant, and not the frame."""
    return Sample(load_frame=None, locate_hand=None, compute_variant=lambda _: Crop(image, mask), load_roi=None)


def make_samples_table(people=6, sessions=(4, 3)):
    rows = [
        (f"{person:03d}{side}_{session}_{number}", f"{person:03d}", f"{person:03d}{side}", session)
        for person in range(1, people + 1)
        for side in "LR"
        for session, image_count in enumerate(sessions, 1)
        for number in range(image_count)
    ]
    table = pd.DataFrame(rows, columns=["sample", "person", "hand", "session"])
    return table.assign(path=table["sample"] + ".png", digest=table["sample"], acquired=True)


def make_score_table(scores, probe_hands, reference_hands, kind="similarity"):
    """Return a table in which each hand is its own person, and a row of -inf is a failure to acquire."""
    scores = np.array(scores, float)
    probes = pd.DataFrame({"hand": list(probe_hands), "person": list(probe_hands)})
    probes = probes.assign(sample=[f"p{i}" for i in probes.index], acquired=np.isfinite(scores).any(1))
    references = pd.DataFrame({"hand": list(reference_hands), "sample": [f"r{i}" for i in range(scores.shape[1])]})
    return ScoreTable.from_scores(scores, probes, references, kind)


def compute_correlation(first, second):
    return np.corrcoef(np.ravel(first), np.ravel(second))[0, 1]


def save_hands(directory, people=(1, 2, 3), numbers=range(6), name="{person}/{number}.png"):
    """Save synthetic hands as files. Numbers 0 to 2 are of one capture session, and 3 to 5 of the next."""
    for person in people:
        for number in numbers:
            path = directory / name.format(person=person, number=number, session=number // 3 + 1)
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(generate_hand_frames(person)[number]).save(path, compress_level=1)
    return directory


def run_veinid(*arguments, **options):
    return subprocess.run(
        [Path(sys.executable).with_name("veinid"), *map(str, arguments)], capture_output=True, text=True, **options
    )


def limit_file_size(size):
    """Return a `preexec_fn` under which a write past `size` bytes fails, as on a full disk."""
    return partial(resource.setrlimit, resource.RLIMIT_FSIZE, (size, size))


def fail_every_write(signal_handler):
    """Make each write to a file raise SIGXFSZ in this process. If that is ignored, the write fails."""
    sys.dont_write_bytecode = True
    signal.signal(signal.SIGXFSZ, signal_handler)
    limit_file_size(1)()


def build_environment():
    return add_interpreter_to_path(dict(os.environ)) | {
        "PYTHONDONTWRITEBYTECODE": "",  # bytecode is written, as for users: it must not make a stage look changed
        "COLUMNS": "200",
        "LOKY_MAX_CPU_COUNT": "1",  # a worker process takes longer to start than these inputs take
    }


def run_command(study, command, expect_failure=False, path=None, fork=True):
    """Return a command's output. With `fork`, `veinid`, `dvc` and their stages start from the fork server."""
    environment = build_environment() | ({"PATH": path} if path else {})
    arguments = command.split() if isinstance(command, str) else list(map(str, command))
    if fork and arguments[0] in PROGRAMS:
        result = run_forked(arguments, study, environment)
    else:
        result = subprocess.run(
            arguments, cwd=study, env=environment, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
        )
    assert bool(result.returncode) == expect_failure, result.stdout + result.stderr
    return result.stdout + result.stderr if expect_failure else result.stdout


def set_params(study, *changes, **keyword_changes):
    values = read_yaml(study / "params.yaml")
    for change in (*changes, keyword_changes):
        values = merge_dicts(values, change)
    rewrite_params(study / "params.yaml", values)


def commit_study(study, message="change"):
    for command in ("config user.name test", "config user.email test@example.org", "add --all"):
        run_command(study, f"git {command}")
    run_command(study, f"git commit --message {message}")


def parse_executed_stages(output):
    return sorted(re.findall(r"Running stage '(.+)'", output))
