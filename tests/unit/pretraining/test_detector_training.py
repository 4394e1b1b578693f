import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

from pretraining.detector.assets import AssetPool
from pretraining.detector.examples import ExampleGenerator
from pretraining.detector.model import UNet
from pretraining.detector.targets import build_targets, compute_losses
from pretraining.detector.veindeep import LabeledFrame
from pretraining.detector.warm_start import load_onnx_weights
from pretraining.export import export_onnx
from veinid.detection import detector
from veinid.detection.detector import (
    HAND_CHANNEL,
    PROPOSAL_NETWORK,
    REFINEMENT_NETWORK,
    SKIN_CHANNELS,
    DetectorNetwork,
    decode_detections,
)
from veinid.detection.hand import Pose, make_frame_box


@pytest.fixture(scope="module")
def assets():
    """Return an asset pool in which synthetic assets replace the real ones."""
    pool = AssetPool(np.random.default_rng(1), [], 18)
    pool.real_frames = pool.real_hands = pool.hands
    pool.real_backgrounds = pool.backgrounds
    return pool


@pytest.mark.parametrize("network", [PROPOSAL_NETWORK, REFINEMENT_NETWORK], ids=lambda network: network.name)
def test_build_targets_decodes_to_ground_truth_pose(assets, network):
    generator = ExampleGenerator(assets, network, np.random.default_rng(0))
    checked_count = 0
    for _ in range(60):
        example = generator.generate_example()
        output = build_targets(example, network)["target"]
        if len(example.scene.poses) == 1 and output[HAND_CHANNEL].any():
            output[HAND_CHANNEL] = 40 * output[HAND_CHANNEL] - 20  # from labels to logits
            confidence, pose = next(decode_detections(network, output, make_frame_box(example.view)))
            expected = example.scene.poses[0]
            assert confidence > 0.99
            assert abs(pose.centre - expected.centre) + abs(pose.x_axis - expected.x_axis) < 0.01
            checked_count += 1
    assert checked_count > 15


@pytest.mark.parametrize("network", [PROPOSAL_NETWORK, REFINEMENT_NETWORK], ids=lambda network: network.name)
def test_unet_fits_batch_and_onnx_export_matches_torch(assets, network, tmp_path, monkeypatch):
    torch.manual_seed(0)
    generator, model = ExampleGenerator(assets, network, np.random.default_rng(0)), UNet(network)
    examples = [generator.generate_example() for _ in range(6)]
    batch = default_collate([build_targets(example, network) for example in examples])
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    losses = []
    for _ in range(15):
        losses.append(sum(compute_losses(model(batch["input"]), batch, network).values()))
        optimizer.zero_grad()
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < 0.6 * losses[0]

    monkeypatch.setattr(detector, "WEIGHTS_DIRECTORY", tmp_path)
    exported_network = DetectorNetwork(f"exported {network.name}", network.input_size, network.stride)
    export_onnx(model, torch.zeros(1, 2, *network.input_size[::-1]), exported_network.get_weights_file(1))
    output = exported_network.run(examples[0].view, 1)
    assert len(output) == SKIN_CHANNELS.start + network.stride**2
    assert np.allclose(output, model(batch["input"][:1])[0].detach(), atol=1e-3)


@pytest.mark.parametrize("network", [PROPOSAL_NETWORK, REFINEMENT_NETWORK], ids=lambda network: network.name)
def test_build_targets_is_unchanged_for_the_pickled_network_of_a_worker_process(assets, network):
    def build_batch(network):
        generator = ExampleGenerator(assets, network, np.random.default_rng(0))
        return default_collate([build_targets(generator.generate_example(), network) for _ in range(8)])

    torch.testing.assert_close(build_batch(pickle.loads(pickle.dumps(network))), build_batch(network))


@pytest.mark.parametrize("network", [PROPOSAL_NETWORK, REFINEMENT_NETWORK], ids=lambda network: network.name)
def test_load_onnx_weights_reproduces_the_shipped_network_in_both_modes(assets, network):
    generator, model = ExampleGenerator(assets, network, np.random.default_rng(0)), UNet(network)
    views = [generator.generate_example().view for _ in range(4)]
    inputs = torch.tensor(np.array([detector.preprocess_view(view) for view in views]))
    load_onnx_weights(model, network.get_weights_file(1), inputs)
    for is_training in (False, True):
        assert np.allclose(model.train(is_training)(inputs)[0].detach(), network.run(views[0], 1), atol=1e-3)


def test_compute_skin_labels_marks_skin_past_the_wrist_and_no_skin_on_a_sleeve():
    arm_mask, pose = np.ones((60, 1), bool), Pose(0.5 + 50.5j, 10, 1j)  # row 50 is the center, and row 35 the wrist
    skin_mask, unknown_mask = LabeledFrame(arm_mask, arm_mask, pose, "p03_l").compute_skin_labels()
    assert skin_mask[30:].all() and not skin_mask[:26].any()
    assert unknown_mask[21:27].all() and not unknown_mask[:18].any()
