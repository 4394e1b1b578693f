import cv2
import numpy as np
import pytest
import torch
from helpers import REPOSITORY_ROOT, compute_correlation, detect_and_crop, generate_hand_frames

from pretraining import resumption
from pretraining.params import AssetParams, DetectorParams, VeinnetParams, ViewParams
from pretraining.veinnet import views
from pretraining.veinnet.assets import draw_bare_hand, draw_vein_pattern
from pretraining.veinnet.train import compute_contrastive_loss, train_veinnet
from veinid.core.params import read_yaml
from veinid.networks import checkpoint
from veinid.preprocessing.bandpass import apply_bandpass
from veinid.preprocessing.params import BandpassParams

VALUES = read_yaml(REPOSITORY_ROOT / "pretraining/params.yaml")
PARAMS = VeinnetParams(**VALUES["veinnet"] | {"view_count": 6 * 32})


@pytest.fixture(scope="module")
def generator():
    rng = np.random.default_rng(0)
    vein_patterns = torch.tensor(np.stack([draw_vein_pattern(rng, 0.75) for _ in range(40)]))
    hands = torch.tensor(np.stack([draw_bare_hand(rng) for _ in range(4)]))
    return views.ViewGenerator(vein_patterns, hands, ViewParams(**VALUES["views"] | {"groups": 4, "group_size": 4}))


def test_params_file_has_valid_sections():
    assert AssetParams(**VALUES["assets"]) and DetectorParams(**VALUES["detector"]).step_counts["survey"]


def test_generate_batch_gives_mated_views_more_alike_than_group_and_group_more_than_others(generator):
    torch.manual_seed(0)
    correlations = []
    for _ in range(8):
        first, second = generator.generate_batch().flatten(1, 2).flatten(2).numpy()
        correlations.append(np.corrcoef(first, second)[:16, 16:])
    mean_correlations, is_mated = np.mean(correlations, 0), np.eye(16, dtype=bool)
    is_same_group = np.kron(np.eye(4), np.ones((4, 4))).astype(bool)
    mated, same_group, other = (
        mean_correlations[mask].mean() for mask in (is_mated, is_same_group & ~is_mated, ~is_same_group)
    )
    assert mated > same_group + 0.03 and same_group > other + 0.03


def test_apply_bandpass_approximates_variant():
    def downsample(image):
        return cv2.resize(image.astype(np.float32), (64, 64), interpolation=cv2.INTER_AREA)

    crop = detect_and_crop(generate_hand_frames()[0])
    expected = downsample(apply_bandpass(crop.image, crop.mask, BandpassParams()))
    actual = views.apply_bandpass(torch.tensor(downsample(crop.image)), torch.tensor(downsample(crop.mask)).floor())
    assert compute_correlation(actual, expected) > 0.9
    assert actual.std().item() == pytest.approx(expected.std(), rel=0.15)


def test_compute_contrastive_loss_matches_formula():
    embeddings = torch.eye(3).repeat(2, 1)  # mated cosines of 1, and four non-mated ones of 0 for each view
    params = PARAMS.model_copy(update={"temperature": 0.5, "margin": 0.25})
    assert compute_contrastive_loss(5 * embeddings, params) == pytest.approx(np.log(1 + 4 * np.exp(-0.75 / 0.5)))


def test_train_veinnet_resumes_to_same_weights(generator, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(resumption, "CHECKPOINT_DIRECTORY", tmp_path)
    monkeypatch.setattr(checkpoint, "TRAIN_TO_SAVE_TIME_RATIO", 0)
    expected_state = train_veinnet(generator, PARAMS).state_dict()
    generate_batch, remaining_calls = generator.generate_batch, iter(range(4))

    def generate_until_interrupted():
        if next(remaining_calls, None) is None:
            raise KeyboardInterrupt
        return generate_batch()

    with monkeypatch.context() as patches, pytest.raises(KeyboardInterrupt):
        patches.setattr(generator, "generate_batch", generate_until_interrupted)
        train_veinnet(generator, PARAMS)
    state = train_veinnet(generator, PARAMS).state_dict()
    assert "resuming after step 3" in capsys.readouterr().out and not list(tmp_path.iterdir())
    assert all(torch.equal(tensor, expected_state[name]) for name, tensor in state.items())
