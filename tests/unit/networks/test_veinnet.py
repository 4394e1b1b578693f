import subprocess
import sys
from functools import cache

import numpy as np
import pytest
import torch
from helpers import compute_correlation, detect_and_crop, generate_hand_frames, make_settings, save_hands

from veinid import api
from veinid.core.errors import UserError
from veinid.detection.onnx_models import run_onnx_model
from veinid.matching.veinnet import MODEL_FILE, VeinnetMatcherParams, compare_embeddings, embed_translations
from veinid.networks.augment import mirror_images
from veinid.networks.classifier import build_classifier
from veinid.networks.inference import to_input_tensor
from veinid.networks.scoring import Scorer
from veinid.networks.specs import NETWORK_SPECS
from veinid.networks.training import Trainer
from veinid.preprocessing.bandpass import apply_bandpass
from veinid.preprocessing.params import BandpassParams

LABELS = np.repeat(np.arange(4), 6)
IS_FIRST_SESSION = np.tile(np.arange(6) < 3, 4)


@cache
def generate_images():
    crops = [detect_and_crop(frame) for person in (1, 2, 3, 4) for frame in generate_hand_frames(person)]
    return np.stack([apply_bandpass(crop.image, crop.mask, BandpassParams()) for crop in crops])


def generate_inputs():
    return to_input_tensor(generate_images(), 64, torch.device("cpu"))


def make_config(**train):
    return make_settings(train=train).build_training_config("veinnet")


def test_shipped_files_hold_one_network_in_under_5_mb():
    weights_file, inputs = NETWORK_SPECS["veinnet"].shipped_weights, generate_inputs().float()
    assert weights_file.stat().st_size + MODEL_FILE.stat().st_size < 5e6
    outputs = build_classifier(make_config(), 2, "shipped").eval().embed(inputs).detach().numpy()
    exported_outputs = run_onnx_model(MODEL_FILE, inputs.numpy())
    # The matcher's file also has a batch norm, which is an affine map of each output.
    standardized = [(x - x.mean(0)) / x.std(0) for x in (outputs, exported_outputs)]
    assert np.allclose(*standardized, atol=1e-2) and compute_correlation(*standardized) > 0.99999


@pytest.mark.parametrize("loss", ["softmax", "arcface"])
def test_imprinted_head_identifies_later_session_and_mirrored_classes_without_training(loss):
    inputs, labels = generate_inputs(), torch.tensor(LABELS)
    config = make_config(loss=loss, augment={"twins": 3}, device="cpu")
    model = Trainer(config, inputs[IS_FIRST_SESSION], labels[IS_FIRST_SESSION]).model.eval()
    for mirror_index in range(4):
        probes = mirror_images(inputs, torch.full_like(labels, mirror_index))[~IS_FIRST_SESSION]
        assert model(probes.float()).argmax(1).tolist() == (labels[~IS_FIRST_SESSION] + 4 * mirror_index).tolist()


def test_scorer_with_shift_recovers_translated_probe_and_keeps_embedding():
    model, inputs = build_classifier(make_config(), 2, "shipped").eval(), generate_inputs()[::6].float()
    references = torch.nn.functional.normalize(model.embed(inputs))
    probes = inputs.roll((3, -3), (2, 3))
    (embeddings, scores), (shift_embeddings, shift_scores) = (Scorer(model, 4, references, s)(probes) for s in (0, 3))
    assert torch.equal(embeddings, shift_embeddings) and (shift_scores >= scores).all()
    assert scores.diag().max() < 0.9 and shift_scores.diag().min() > 0.95


def test_augment_scale_multiplies_only_geometric_limits():
    config = make_config(augment={"rotate": 10.0, "contrast": 0.2})
    assert (config.augment.rotate, config.augment.contrast) == (5, 0.2)


def test_shipped_weights_are_rejected_for_other_network():
    with pytest.raises(UserError, match="only veinnet has shipped weights"):
        build_classifier(make_settings().build_training_config("4conv2fc"), 2, "shipped")


def test_compare_embeddings_separates_hands_across_sessions():
    templates = np.array([embed_translations(image, 3) for image in generate_images()])
    probes, references = list(templates[~IS_FIRST_SESSION]), list(templates[IS_FIRST_SESSION])
    scores = compare_embeddings(probes, references, VeinnetMatcherParams(), list(LABELS[IS_FIRST_SESSION]))
    is_mated = LABELS[~IS_FIRST_SESSION, None] == LABELS[IS_FIRST_SESSION]
    assert scores[is_mated].min() > scores[~is_mated].max()


def test_compare_embeddings_subtracts_mean_only_given_several_hands():
    probe, references = np.array([[0.6, 0.8], [1, 0]]), [np.array([[1.0, 0]]), np.array([[0, 1.0]])]
    params = VeinnetMatcherParams(centering_prior=1)
    assert compare_embeddings([probe], references, params, ["a", "a"])[0] == pytest.approx([1, 0.8])
    # Half of the mean (0.5, 0.5) is subtracted, which gives (0.35, 0.55) and (-0.25, 0.75).
    expected_score = (0.55 * 0.75 - 0.35 * 0.25) / np.hypot(0.35, 0.55) / np.hypot(0.25, 0.75)
    assert compare_embeddings([probe], references, params, ["a", "b"])[0] == pytest.approx([1, expected_score])


def test_api_compare_with_veinnet_needs_no_torch(tmp_path):
    save_hands(tmp_path, people=(1, 2), numbers=(0, 3))
    script = (
        "import sys; sys.modules['torch'] = None; from veinid import api; "
        "print(*(api.compare(probe, '1/0.png', method='veinnet') for probe in ('1/3.png', '2/3.png')))"
    )
    output = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    mated_score, non_mated_score = map(float, output.stdout.split())
    assert mated_score > 0.6 > non_mated_score
    assert api.compare(tmp_path / "1/0.png", tmp_path / "1/0.png", method="veinnet") == pytest.approx(1)
