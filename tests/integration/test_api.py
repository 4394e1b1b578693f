import re

import numpy as np
import pytest
from helpers import REPOSITORY_ROOT, generate_hand_frames, save_hands
from PIL import Image

from veinid import api


def test_api_example_in_the_manual_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(save_hands(tmp_path, [1], [0, 3], "{number}.png"))
    for old_name, new_name in (("0.png", "a.png"), ("3.png", "b.png")):
        (tmp_path / old_name).rename(tmp_path / new_name)
    source = re.search(r"(?s)```python\n(.*?)```", (REPOSITORY_ROOT / "docs/python.md").read_text("utf-8"))[1]
    namespace = {}
    exec(source, namespace)
    assert namespace["score"] > 15 and namespace["variants"]["inhclahe"].shape == (224, 224)
    assert (namespace["measures"].rank1, namespace["measures"].cmc[-1]) == pytest.approx((2 / 3, 1))


@pytest.mark.parametrize("method", ["ridge", "lbp"])
def test_compare_accepts_gray_arrays_color_arrays_and_pil_images(method):
    probe = generate_hand_frames(1)[0]
    mated_reference = Image.fromarray(generate_hand_frames(1)[1])
    non_mated_reference = np.dstack([generate_hand_frames(2)[0]] * 3)
    assert api.compare(probe, mated_reference, method=method) > api.compare(probe, non_mated_reference, method=method)


def test_find_hand_rejects_a_blank_image():
    with pytest.raises(api.UnusableImage, match="blank"):
        api.find_hand(np.zeros((99, 99), np.uint8))


def test_read_image_rejects_none():
    with pytest.raises(api.UserError, match="not NoneType"):
        api.read_image(None)


def test_measure_accepts_distances_and_failures_to_acquire():
    distances = [[0.1, 0.9], [0.8, 0.2], [np.nan, np.nan]]
    measures = api.measure(distances, probes=np.array([0, 1, 1]), references=["0", "1"], distances=True)
    assert (measures.eer, measures.rank1, measures.fta) == pytest.approx((0, 2 / 3, 1 / 3))


def test_measure_omits_masked_self_pairs():
    scores = np.ma.array([[9, 5, 1, 2], [5, 9, 6, 0], [1, 6, 9, 4], [2, 0, 4, 9]], mask=np.eye(4))
    measures = api.measure(scores, probes=list("aabb"), references=list("aabb"))
    assert (measures.eer, measures.rank1, measures.fta) == (0.25, 0.5, 0)


def test_measure_gives_no_ranks_for_a_list_of_pairs():
    measures = api.measure([0.9, 0.4, 0.5, 0.1, np.nan], probes=list("abbab"), references=list("ababa"))
    assert (measures.eer, measures.fta, measures.rank1, measures.cmc) == (0.5, 0.2, None, None)


@pytest.mark.parametrize(
    ("scores", "probes", "expected_message"),
    [
        (1 - np.eye(2), ["a", "b"], "pass distances=True"),
        (np.eye(2), ["a"], r"shape \(2, 2\)"),
        ([1, 0, 0], ["a", "b"], r"shape \(3,\)"),
        (np.eye(2), ["x", "y"], "mated and non-mated pairs with scores; got 0 and 4"),
        ([["x", "y"]], ["a"], "must be numbers"),
    ],
)
def test_measure_rejects_invalid_arguments(scores, probes, expected_message):
    with pytest.raises(api.UserError, match=expected_message):
        api.measure(scores, probes=probes, references=["a", "b"])
