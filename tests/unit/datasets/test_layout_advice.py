import re
from itertools import product
from pathlib import PurePosixPath

import pytest
from helpers import REPOSITORY_ROOT

from veinid.core.errors import UserError
from veinid.datasets.directory.labels import label_directory
from veinid.datasets.protocols import SplitParams, split_samples
from veinid.datasets.trials import build_trials
from veinid.study.initial_preset import build_initial_preset

PEOPLE, SIDES, NUMBERS = ["011", "012", "013", "014", "015"], ["Left", "Right"], "123"
PUT_TEMPLATE = "{0}/o_{1}/{2}/Series_{3}/{0[0]}_o{1}_{2[0]}_S{3}_Nr{4}.bmp"


def create_files(directory, template, *values):
    """Create an empty file for each combination of `values`, and return the relative paths."""
    paths = [template.format(*combination) for combination in product(*values)]
    for path in paths:
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).touch()
    return paths


def label_with_manual_pattern(directory, database):
    """Return the samples table under the pattern that the manual gives for `database`."""
    manual = (REPOSITORY_ROOT / "docs/own-data.md").read_text("utf-8")
    example_path, pattern = re.search(rf"^\| {database} \| `(.*?)` \| `(.*?)` \|$", manual, re.MULTILINE).groups()
    samples = label_directory(directory, pattern)
    assert example_path in set(samples["sample"])
    return samples.assign(digest=samples.path)


@pytest.mark.parametrize(
    ("template", "values", "expected_patterns"),
    [
        ("o_{}/{}/Series_{}/Nr{}.png", [PEOPLE, SIDES, "12", NUMBERS], ["{person}/{side}/{session}/{image}"]),
        ("o_011/{}/Series_{}/Nr{}.png", [SIDES, "12", NUMBERS], ["{person}/{side}/{session}/{image}"]),
        (PUT_TEMPLATE, [["Palm"], PEOPLE, SIDES, "12", "12"], ["{person}/{side}/{session}/{image}"]),
        (PUT_TEMPLATE, [["Palm", "Wrist"], PEOPLE, SIDES, "12", "12"], []),
        ("{}/{}/{}.png", [["train", "test"], PEOPLE, NUMBERS], ["{session}/{hand}/{image}"]),
        ("{}L/{}/{}.png", [PEOPLE, ["cold", "warm"], NUMBERS], ["{hand}/{session}/{image}"]),
        ("{}/{}/{}.png", [PEOPLE, "ab", NUMBERS], ["{hand}/{session}/{image}", "{person}/{hand}/{image}"]),
        ("{}/{}/{}.png", [PEOPLE, ["Nov", "Feb", "Mar"], NUMBERS], []),  # these sessions have no order
        ("{0}/{0}_{1}{2}.png", [PEOPLE, "LR", NUMBERS], ["{person}/*_{side}{image}"]),
        ("session1/{}/{}{}.png", [PEOPLE, SIDES, NUMBERS], []),
        ("{}_{}.png", [PEOPLE, NUMBERS], ["{hand}_{image}"]),
        ("{}_{}_{}.png", [PEOPLE, NUMBERS, SIDES], ["{person}_*_{side}"]),
        ("IMG_{}.png", [NUMBERS], []),
    ],
)
def test_layout_error_names_existing_paths_and_only_usable_patterns(tmp_path, template, values, expected_patterns):
    paths = create_files(tmp_path, template, *values)
    with pytest.raises(UserError) as error:
        label_directory(tmp_path)
    named_paths = re.search(r": (.*?)( and \d+ more|, with |\. )", str(error.value))[1].split(", ")
    assert set(named_paths) <= {*paths, *(str(PurePosixPath(path).parent) for path in paths)}
    suggestions = dict(re.findall(r"'(.*)' gives (\d+) hands", str(error.value)))
    assert list(suggestions) == expected_patterns
    for pattern, hand_count in suggestions.items():
        samples = label_directory(tmp_path, pattern)
        assert samples.hand.nunique() == int(hand_count)
        build_initial_preset(samples.assign(digest=samples.path), tmp_path, pattern, None)  # raises without a split


def test_manual_pattern_labels_put(tmp_path):
    create_files(tmp_path, PUT_TEMPLATE, ["Palm"], ["001", "002"], SIDES, NUMBERS, "1234")
    samples = label_with_manual_pattern(tmp_path, "PUT")
    expected_counts = dict.fromkeys(product(["001/L", "001/R", "002/L", "002/R"], [1, 2, 3]), 4)
    assert samples.groupby(["hand", "session"]).size().to_dict() == expected_counts
    assert set(samples.person) == {"001", "002"}
    create_files(tmp_path, PUT_TEMPLATE, ["Wrist"], ["001"], SIDES, "1", "1")
    with pytest.raises(UserError, match="does not match 2 of 50 images: Wrist"):
        label_with_manual_pattern(tmp_path, "PUT")


def test_manual_pattern_labels_utfvp(tmp_path):
    for person, first_date, second_date in [("0001", 120509, 120523), ("0002", 120523, 120606)]:
        captures = [
            f"1_{first_date}-135315",
            f"2_{first_date}-135558",
            f"3_{second_date}-100701",
            f"4_{second_date}-101",
        ]
        create_files(tmp_path, "{0}/{0}_{1}_{2}.png", [person], "123456", captures)
    samples = label_with_manual_pattern(tmp_path, "UTFVP")
    assert (samples.person.nunique(), samples.hand.nunique()) == (2, 12)
    trials = build_trials(split_samples(samples, SplitParams(protocol="sessions")).assign(acquired=True))
    assert set(trials.test.probes["sample"]) == {path for path in samples["sample"] if path.split("_")[2] in "34"}
