"""A user's own loss and augmentation. The functions that they name are in this module."""

import itertools
import sys
from dataclasses import replace

import pytest
import torch

from hdcnn_core import user_code
from hdcnn_core.device import Compute
from hdcnn_core.errors import InputError
from hdcnn_core.models.whitening import ZCA
from hdcnn_core.training.batches import CropWindow
from hdcnn_core.training.loop import can_capture, supervised_loss, train
from hdcnn_core.training.schedule import Augmentation, Schedule
from tests.nets import FLOAT32, EveryStep, images, net, seeded
from tests.samples import write_files

SCHEDULE = Schedule(1, 7, 8, 0.01, 0, "sgd")
CROPPED = images(24, CropWindow((6, 6), (1, 1)))


def invert(batch):
    assert (batch.dtype, batch.shape[1]) == (torch.float32, 3)
    assert 0 <= batch.min() < batch.max() <= 1
    return 1 - batch


def noise(batch):
    return torch.rand(batch.shape)


def add_noise(batch):
    return batch + 0.1 * torch.randn(batch.shape)


def smoothed(logits, labels):
    return torch.nn.functional.cross_entropy(logits, labels, label_smoothing=0.2)


def batches(data, custom=None, seed=0, **options):
    augmentation = Augmentation(cutout=0.3, custom=custom and f"{__name__}:{custom}")
    stream = data.training_batches(8, True, augmentation, seeded(seed), **options)
    return torch.stack([pixels for pixels, _ in itertools.islice(stream, 5)])


def trained(schedule=SCHEDULE, **options):
    torch.manual_seed(0)
    module = net(classes=3, dropout=0.2, width=0.25)
    loss = supervised_loss([module], schedule)
    list(train(module, loss, CROPPED, schedule, FLOAT32, mirror=True, seed=0, **options))
    return module.state_dict()


def test_a_custom_loss_replaces_cross_entropy_and_its_label_smoothing():
    found = trained(replace(SCHEDULE, loss=f"{__name__}:smoothed", label_smoothing=0.5))
    torch.testing.assert_close(found, trained(replace(SCHEDULE, label_smoothing=0.2)), rtol=0, atol=0)


def test_a_custom_loss_is_never_captured_in_a_cuda_graph():
    gpu = Compute(torch.device("cuda"), torch.float32)
    assert can_capture(SCHEDULE, gpu)
    assert not can_capture(replace(SCHEDULE, loss="mine:loss"), gpu)


def test_a_custom_augmentation_follows_the_built_in_ones():
    torch.testing.assert_close(batches(CROPPED, "invert"), 255 - batches(CROPPED), rtol=0, atol=1e-3)


def test_a_custom_augmentation_comes_before_zca():
    data = replace(CROPPED, preprocess=ZCA.fit([CROPPED.pixels]))
    expected = batches(replace(data, pixels=255 - data.pixels))
    torch.testing.assert_close(batches(data, "invert"), expected, rtol=0, atol=1e-3)


def test_its_randomness_depends_on_the_seed_batch_and_worker_and_leaves_torchs_own_alone():
    before, first = torch.get_rng_state(), batches(CROPPED, "noise")
    assert torch.equal(torch.get_rng_state(), before)
    torch.rand(1)
    assert torch.equal(batches(CROPPED, "noise"), first)
    others = [batches(CROPPED, "noise", seed=1), batches(CROPPED, "noise", share=range(4, 8))]
    assert len(torch.cat([some[:, 0, 0, 0, 0] for some in (first, *others)]).unique()) == 15


def test_training_with_a_custom_augmentation_resumes_exactly_from_any_step():
    augmentation = Augmentation(custom=f"{__name__}:add_noise")
    expected = trained(augmentation=augmentation, checkpointer=(first := EveryStep()))
    assert len(first.saved) == 6
    for state in first.saved:
        found = trained(augmentation=augmentation, checkpointer=EveryStep(state))
        torch.testing.assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("setting", "function", "message"),
    [
        ("base.loss", lambda logits, _: logits.sum(1), r"float32 tensor of shape \(8,\); return a scalar"),
        ("base.loss", lambda logits, _: logits.sum().item(), "type float; return a scalar"),
        ("base.loss", lambda logits, _: logits.sum().detach(), "without a gradient"),
        ("base.loss", None, "cannot be imported"),
        ("augment.custom", lambda batch: batch[..., 1:], r"\(8, 3, 6, 5\); return .* \(8, 3, 6, 6\)"),
        ("augment.custom", lambda batch: batch.byte(), "uint8 tensor"),
        ("augment.custom", lambda batch: batch.numpy(), "type ndarray"),
        ("augment.custom", None, "cannot be imported"),
    ],
)
def test_a_wrong_function_is_refused_by_the_name_of_its_setting(setting, function, message, monkeypatch):
    if function:
        monkeypatch.setitem(globals(), "wrong", function)
    path = f"{__name__}:wrong"
    loss, custom = (path, None) if setting == "base.loss" else ("hinge", path)
    with pytest.raises(InputError, match=f"^{setting}: {path} .*{message}"):
        trained(replace(SCHEDULE, loss=loss), augmentation=Augmentation(custom=custom))


@pytest.mark.slow
def test_a_users_source_leaves_out_this_project_and_its_faults_name_the_setting(tmp_path, monkeypatch):
    files = {"mine.py": "import hdcnn_core.device, ray_jobs.api, sweeps.version, my_part", "my_part.py": ""}
    monkeypatch.chdir(write_files(tmp_path, files | {"broken.py": "def"}))
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert set(user_code.source_files("mine:study")) == {"mine", "my_part"}
    for module, message in {"absent": "no module absent", "broken": ".* cannot be imported"}.items():
        with pytest.raises(InputError, match=f"^study: {message}"):
            user_code.source_digest(f"{module}:study", "study")
