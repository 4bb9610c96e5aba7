import itertools
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from hdcnn_core.device import Compute
from hdcnn_core.distributed import ProcessGroup
from hdcnn_core.training.loop import supervised_loss, train
from hdcnn_core.training.mixup import MixedLabels, mixed_batches
from hdcnn_core.training.schedule import Augmentation, Schedule
from tests.nets import FLOAT32, EveryStep, images, net, seeded

SCHEDULE = Schedule(3, None, 7, 0.01, 0.05, "adamw", label_smoothing=0.1, layer_decay=0.8)


def blends(inputs, share, alpha=1.0):
    """Each input's label is its place."""

    def read(places):
        return itertools.repeat((inputs[places.start : places.stop], torch.tensor(places)))

    return mixed_batches(read, share, len(inputs), alpha, seed=0, first_step=0)


@given(st.integers(2, 21), st.integers(1, 4), st.sampled_from([(5,), (4, 6), (3, 2, 2)]))
def test_inputs_are_blended_as_their_labels_say_by_any_number_of_ranks(count, ranks, shape):
    inputs = torch.randint(256, (count, *shape), generator=seeded(), dtype=torch.uint8)
    whole, (labels, weight) = next(blends(inputs, range(count)))
    torch.testing.assert_close(whole, (1 - weight) * inputs[labels[0]] + weight * inputs[labels[1]])
    assert labels[0].tolist() == sorted(labels[1].tolist()) == list(range(count))
    assert (labels[0] == labels[1]).sum() == count % 2
    for share in filter(None, (ProcessGroup(rank, ranks).local_range(count) for rank in range(ranks))):
        part, mixed = next(blends(inputs, share))
        torch.testing.assert_close((part, *mixed), (whole[share], labels[:, share], weight))


@pytest.mark.parametrize("alpha", [0.2, 4])
def test_the_weight_follows_a_beta_distribution(alpha):
    stream = itertools.islice(blends(torch.zeros(2, 1), range(2), alpha), 600)
    weights = torch.stack([labels.weight for _, labels in stream])
    assert weights.mean() == pytest.approx(0.5, abs=0.05)
    assert weights.var() == pytest.approx(1 / (8 * alpha + 4), rel=0.15)


def test_the_loss_is_cross_entropy_with_blended_targets():
    logits, labels = torch.randn(6, 4, generator=seeded()), torch.randint(4, (2, 6), generator=seeded())
    own, partners = nn.functional.one_hot(labels, 4)
    expected = nn.functional.cross_entropy(logits, 0.7 * own + 0.3 * partners, label_smoothing=0.1)
    found = supervised_loss([nn.Identity()], SCHEDULE)(logits, MixedLabels(labels, torch.tensor(0.3)))
    torch.testing.assert_close(found, expected)


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["cross_entropy", "hinge", "torch.nn.functional:cross_entropy"])
def test_training_with_mixup_and_colour_jitter_resumes_bit_for_bit(loss):
    def weights(checkpointer, mixup=0.8):
        torch.manual_seed(0)
        module, schedule = FLOAT32.place(net(classes=3)), replace(SCHEDULE, loss=loss)
        options = {"augmentation": Augmentation(color=0.3, mixup=mixup), "checkpointer": checkpointer}
        criterion = supervised_loss([module], schedule)
        list(train(module, criterion, images(20), schedule, FLOAT32, mirror=True, seed=0, **options))
        return nn.utils.parameters_to_vector(weight.contiguous() for weight in module.parameters())

    whole = weights(checkpoints := EveryStep())
    for step in (2, 4):  # at the end of an epoch, and inside one
        assert torch.equal(weights(EveryStep(checkpoints.saved[step])), whole)
    assert not torch.equal(weights(None, mixup=0), whole)


@pytest.mark.slow
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("mixup", [0, 0.8])
@pytest.mark.parametrize("optimizer", ["muon", "sgd", "adamw"])
def test_a_cuda_graph_takes_the_eager_steps(optimizer, mixup):
    def losses(static):
        torch.manual_seed(0)
        compute = Compute(torch.device("cuda"), torch.float32)
        module, schedule = compute.place(net(classes=3)), replace(SCHEDULE, optimizer=optimizer, lr=0.002)
        options = {"augmentation": Augmentation(color=0.3, mixup=mixup), "static": static}
        criterion, data = supervised_loss([module], schedule), images(40, device="cuda")
        return list(train(module, criterion, data, schedule, compute, mirror=True, seed=0, **options))

    assert losses(static=True) == pytest.approx(losses(static=False), rel=0.01)
