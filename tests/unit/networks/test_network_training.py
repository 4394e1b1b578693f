"""Tests of augmentation, losses, optimizers, the training loop and checkpoints."""

import signal
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from helpers import REPOSITORY_ROOT, make_settings, make_toy_trainer, make_training_config
from torch.nn import functional as F
from torchvision import models

from veinid.networks import training
from veinid.networks.augment import add_mirrored_classes, augment_batch
from veinid.networks.checkpoint import Checkpoint
from veinid.networks.device import choose_device, create_autocast
from veinid.networks.inference import run_in_batches
from veinid.networks.losses import apply_margin
from veinid.networks.optimizers import compute_lr_factor
from veinid.networks.params import AugmentParams, TrainParams
from veinid.networks.specs import NETWORK_SPECS
from veinid.networks.training import DivergenceError, train_classifier

NO_AUGMENTATION = dict.fromkeys(("rotate", "shift", "stretch", "warp", "contrast", "veins", "blur"), 0.0)
OPTIMIZERS_AND_LEARNING_RATES = [("sgd", 0.05), ("momentum", 0.01), ("rmsprop", 3e-4), ("adamw", 1e-3)]
KILLED_TRAINING_SCRIPT = """
import sys
from pathlib import Path

from helpers import make_training_config
from unit.networks.test_network_training import train_toy_classifier
from veinid.networks import checkpoint

checkpoint.TRAIN_TO_SAVE_TIME_RATIO = 0
train_toy_classifier(make_training_config(epochs=5), Path(sys.argv[1]), kill_epoch=3)
"""


def train_toy_classifier(config, checkpoint_directory, epoch_log=None, kill_epoch=None):
    """Train on the toy data. Append each epoch to `epoch_log`, and kill the process when `kill_epoch` starts."""
    trainer = make_toy_trainer(config)
    run_epoch = trainer.run_epoch

    def run_instrumented_epoch(epoch, after_step):
        if epoch == kill_epoch:
            signal.raise_signal(signal.SIGKILL)
        if epoch_log is not None:
            epoch_log.append(epoch)
        return run_epoch(epoch, after_step)

    trainer.run_epoch = run_instrumented_epoch
    return train_classifier(
        trainer, lambda model: run_in_batches(model, trainer.images), trainer.labels, checkpoint_directory
    )


def test_augment_batch_is_identity_at_zero_and_rotates_within_limit():
    images = torch.zeros(200, 1, 65, 65, dtype=torch.uint8)
    images[..., 31:34, 55:58] = 255
    assert torch.allclose(augment_batch(images, AugmentParams(**NO_AUGMENTATION)), images.float(), atol=0.01)
    rotated = augment_batch(images, AugmentParams(**NO_AUGMENTATION | {"rotate": 10.0}))[:, 0].numpy()
    y, x = ((rotated * (coordinates - 32)).sum((1, 2)) for coordinates in np.indices((65, 65)))
    assert 9 < np.abs(np.degrees(np.arctan2(y, x))).max() < 10.2


def test_add_mirrored_classes_gives_each_mirroring_a_separate_label():
    images = torch.arange(4.0).view(1, 1, 2, 2).expand(99, -1, -1, -1)
    images, labels = add_mirrored_classes(images, torch.full((99,), 2), class_count=5, mirror_count=3)
    pixels_by_label = {int(label): image.flatten().tolist() for label, image in zip(labels, images, strict=True)}
    assert pixels_by_label == {2: [0, 1, 2, 3], 7: [1, 0, 3, 2], 12: [2, 3, 0, 1], 17: [3, 2, 1, 0]}


@pytest.mark.parametrize(
    ("loss", "target_cosine"), [("cosface", np.cos(1) - 0.3), ("arcface", np.cos(1.3)), ("softmax", np.cos(1))]
)
def test_apply_margin_lowers_only_the_target_logit(loss, target_cosine):
    logits = 20 * torch.tensor([[1.0, 2.0], [0.5, 1.0]]).cos()
    margin_logits = apply_margin(logits, torch.tensor([0, 1]), TrainParams(loss=loss, margin=0.3))
    expected = torch.tensor([[target_cosine, np.cos(2)], [np.cos(0.5), target_cosine]]).float()
    assert torch.allclose(margin_logits / 20, expected, atol=1e-5)


def test_compute_lr_factor_increases_then_decreases():
    params = make_settings(train={"warmup": 0.1}).train
    factors = [compute_lr_factor(step, 100, params) for step in range(100)]
    assert factors[:11] == sorted(factors[:11]) and factors[10:] == sorted(factors[10:], reverse=True)
    assert (factors[10], factors[55]) == pytest.approx((1, 0.5))


@pytest.mark.parametrize("name", NETWORK_SPECS)
def test_trainer_in_mixed_precision_matches_float32_logits_and_gradients(name, monkeypatch):
    monkeypatch.setattr("veinid.networks.device.has_bfloat16", lambda: True)  # emulated on a CPU that lacks it

    def compute_logits_and_gradients(precision):
        size = max(NETWORK_SPECS[name].min_input_size, 32)  # the emulation is slow
        config = make_training_config(
            name, {"batch_norm": False}, size=size, augment=NO_AUGMENTATION, precision=precision
        )
        trainer = make_toy_trainer(config, 8)
        with create_autocast(choose_device(), trainer.dtype):
            logits = trainer.model.eval()(trainer.images.float())
        trainer.compute_loss(trainer.images, trainer.labels)[0].backward()
        gradients = torch.cat([parameter.grad.flatten() for parameter in trainer.model.parameters()])
        return logits.detach().float().flatten(), gradients

    mixed_results, float32_results = compute_logits_and_gradients("mixed"), compute_logits_and_gradients("fp32")
    for actual, expected in zip(mixed_results, float32_results, strict=True):
        assert 0 < (actual - expected).norm() < 0.25 * expected.norm()  # rounding flips a few ReLUs and maxima


def test_trainer_compiles_one_graph_and_reduces_the_loss(monkeypatch):
    compile_full_graph = partial(torch.compile, backend="aot_eager", fullgraph=True)
    monkeypatch.setattr(torch, "compile", lambda function, **_: compile_full_graph(function))
    torch._dynamo.utils.counters.clear()
    trainer = make_toy_trainer(make_training_config(compile=True, epochs=8, precision="fp32"), 32)
    losses = [trainer.run_epoch(epoch) for epoch in range(8)]
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == 1 and losses[-1] < 0.6 * losses[0]


def test_trainer_passes_compiled_step_a_batch_and_not_the_training_set(monkeypatch):
    input_shapes = []

    def record_input_shapes(graph, inputs):
        input_shapes.extend(tensor.shape for tensor in inputs)
        return graph

    compile_with_recording = partial(torch.compile, backend=record_input_shapes, dynamic=False)
    monkeypatch.setattr(torch, "compile", lambda function, **_: compile_with_recording(function))
    trainer = make_toy_trainer(make_training_config(compile=True, precision="fp32"), 40)
    trainer.run_epoch(2)
    assert (8, 1, 24, 24) in input_shapes and trainer.images.shape not in input_shapes


@pytest.mark.parametrize(("optimizer", "lr"), OPTIMIZERS_AND_LEARNING_RATES)
def test_trainer_reduces_float16_loss_after_first_step_overflows(monkeypatch, optimizer, lr):
    monkeypatch.setattr(training, "select_compute_dtype", lambda *_: torch.float16)
    trainer = make_toy_trainer(make_training_config(optimizer=optimizer, lr=lr, epochs=8, size=16))
    # Uninitialized memory may hold NaN.
    monkeypatch.setattr(torch, "empty_like", partial(torch.full_like, fill_value=torch.nan))
    trainer.scaler = torch.amp.GradScaler(trainer.images.device.type, init_scale=2.0**40, backoff_factor=2.0**-30)
    losses = [trainer.run_epoch(epoch) for epoch in range(8)]
    assert trainer.scaler.get_scale() < 2**40 and losses[-1] < 0.8 * losses[0]


def test_trainer_sets_batch_norm_statistics_in_one_step():
    trainer = make_toy_trainer(make_training_config(lr=1e-9, batch_size=32, augment=NO_AUGMENTATION, precision="fp32"))
    trainer.run_epoch(0)
    model = trainer.model
    conv_outputs = model.features[0]((trainer.images - model.mean) / model.std)
    assert torch.allclose(model.features[1].running_var, conv_outputs.var((0, 2, 3)), rtol=0.01)


def test_trainer_with_freeze_updates_only_the_output_layer(tmp_path):
    torch.save(models.squeezenet1_0().state_dict(), tmp_path / "weights.pth")
    network = {"weights": str(tmp_path / "weights.pth"), "freeze": True}
    trainer = make_toy_trainer(make_training_config("squeezenet", network, loss="softmax"))
    initial_state = {name: tensor.clone() for name, tensor in trainer.model.state_dict().items()}
    trainer.run_epoch(0)
    changed_names = [
        name for name, tensor in trainer.model.state_dict().items() if not torch.equal(tensor, initial_state[name])
    ]
    assert changed_names == ["head.weight", "head.bias"]


def test_trainer_logs_cross_entropy_without_margin_or_label_smoothing():
    config = make_training_config(loss="cosface", margin=0.5, label_smoothing=0.2, augment=NO_AUGMENTATION)
    trainer = make_toy_trainer(config)
    trainer.model.eval()
    objective, logged_loss = trainer.compute_loss(trainer.images, trainer.labels)
    expected = F.cross_entropy(run_in_batches(trainer.model, trainer.images), trainer.labels)
    assert logged_loss.item() == pytest.approx(expected.item(), rel=1e-3) and objective.item() > 2 * expected.item()


def test_trainer_logs_cross_entropy_without_mirrored_classes():
    trainer = make_toy_trainer(make_training_config(augment=NO_AUGMENTATION | {"twins": 3}))
    torch.nn.init.zeros_(trainer.model.head.weight)
    torch.nn.init.zeros_(trainer.model.head.bias)
    losses = trainer.compute_loss(trainer.images, trainer.labels)
    assert [loss.item() for loss in losses] == pytest.approx([np.log(16), np.log(4)])


@pytest.mark.parametrize(("optimizer", "lr"), OPTIMIZERS_AND_LEARNING_RATES)
def test_train_classifier_converges_and_returns_the_best_epoch(tmp_path, optimizer, lr):
    config = make_training_config(optimizer=optimizer, lr=lr, epochs=6, precision="fp32")
    model, curve = train_toy_classifier(config, tmp_path)
    assert curve[-1]["val_accuracy"] == 1
    trainer = make_toy_trainer(config)
    loss = F.cross_entropy(run_in_batches(model, trainer.images), trainer.labels)
    assert float(loss) == pytest.approx(min(row["val_loss"] for row in curve))


def test_train_classifier_resumes_after_sigkill_to_the_same_result(tmp_path):
    process = subprocess.run([sys.executable, "-c", KILLED_TRAINING_SCRIPT, tmp_path], cwd=REPOSITORY_ROOT / "tests")
    assert process.returncode == -signal.SIGKILL

    epoch_log = []
    train_toy_classifier(make_training_config(epochs=5, lr=0.002), tmp_path, epoch_log)
    assert epoch_log == [0, 1, 2, 3, 4], "a checkpoint with a different lr was resumed"
    epoch_log = []
    resumed_model, resumed_curve = train_toy_classifier(make_training_config(epochs=5), tmp_path, epoch_log)
    assert epoch_log == [3, 4] and not list(tmp_path.iterdir())
    expected_model, expected_curve = train_toy_classifier(make_training_config(epochs=5), tmp_path)
    assert resumed_curve == expected_curve
    torch.testing.assert_close(resumed_model.state_dict(), expected_model.state_dict(), rtol=0, atol=0)


def test_train_classifier_raises_on_non_finite_loss(tmp_path):
    with pytest.raises(DivergenceError, match=r"not finite in epoch 1, at a learning rate of 1e\+30"):
        train_toy_classifier(make_training_config(optimizer="sgd", lr=1e30), tmp_path)
    assert not list(tmp_path.iterdir())


def test_train_classifier_logs_each_epoch_before_the_next_starts(tmp_path, capsys):
    trainer, events = make_toy_trainer(make_training_config(epochs=2)), []
    run_epoch = trainer.run_epoch
    trainer.run_epoch = lambda epoch, after_step: events.append("start") or run_epoch(epoch, after_step)

    def log_epoch(row):
        events.append(row["epoch"])

    train_classifier(trainer, lambda model: run_in_batches(model, trainer.images), trainer.labels, tmp_path, log_epoch)
    assert events == ["start", 1, "start", 2]
    line_prefixes = [line.partition(":")[0] for line in capsys.readouterr().out.splitlines()]
    assert line_prefixes == ["4conv2fc epoch 1/2", "4conv2fc epoch 2/2"]


def test_checkpoint_path_depends_on_key_tensors(tmp_path):
    paths = {Checkpoint(tmp_path, "same", [torch.full((2,), value)]).path for value in (0, 0, 1)}
    assert len(paths) == 2
