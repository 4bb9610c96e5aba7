import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom
from torch._subclasses import FakeTensorMode

from hdcnn_core.finetuning import OVERFLOW, Complete, capacity
from tests.nets import net, seeded

GROUPS = [[0, 1, 2], [2, 3], [4], [1, 4, 5]]
COUNTS = torch.tensor([5, 1, 2, 9, 4, 3])


def complete(consistency, groups=GROUPS):
    torch.manual_seed(0)
    base = net()
    fine = {k: net(classes=len(group)).rear for k, group in enumerate(groups) if len(group) > 1}
    return Complete(base, fine, groups, COUNTS, consistency).train()


def equation_4(model, pixels, labels):
    """Every component on every image, in plain probabilities."""
    features = model.base.shared(pixels)
    coarse = model.base.rear(features).softmax(1)
    B = torch.stack([coarse[:, group].sum(1) for group in GROUPS], 1)
    B = B / B.sum(1, keepdim=True)
    p = torch.zeros_like(coarse)
    for k, group in enumerate(GROUPS):
        p[:, group] += B[:, k, None] * (model.fine[str(k)](features).softmax(1) if len(group) > 1 else 1)
    t = torch.tensor([8, 11, 4, 8]) / 31
    return -p[range(len(p)), labels].log().mean() + model.consistency / 2 * ((t - B.mean(0)) ** 2).sum()


def with_gradients(model, loss):
    return [loss, *torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)]


@settings(max_examples=12)
@given(st.lists(st.integers(0, 5), min_size=2, max_size=7), st.sampled_from([0, 20]))
def test_the_loss_and_every_gradient_are_those_of_equation_4(labels, consistency):
    assert_is_equation_4(complete(consistency), torch.tensor(labels))


def test_padded_batches_have_fixed_sizes_and_change_neither_the_loss_nor_a_gradient():
    model, sizes = complete(20), set()
    model.pads = True
    for name, component in model.fine.items():
        component.register_forward_hook(lambda _, inputs, output, k=int(name): sizes.add((k, len(output))))
    for seed in range(3):
        labels = torch.multinomial(COUNTS.float(), 96, replacement=True, generator=seeded(seed))
        assert_is_equation_4(model, labels)
    padded = sizes - {(k, 96) for k in range(4)}  # the naive form runs on the whole batch
    assert padded == set(model.capacities(96).items()) == {(0, 64), (1, 80), (3, 64)}


def test_a_padded_step_reads_no_value_from_the_device():
    """A CUDA graph allows none. Fake tensors have no values, so reading one raises."""
    model = complete(20)
    model.pads = True
    assert model.capacities(96)
    with FakeTensorMode(allow_non_fake_inputs=True):
        batch = torch.empty(96, 3, 8, 8), torch.empty(96, dtype=torch.long)
        assert model(*batch).shape == ()
        model.pads = False
        with pytest.raises(RuntimeError, match="_local_scalar_dense"):
            model(*batch)


@given(st.integers(1, 2048), st.floats(0.001, 1))
def test_a_batch_almost_never_overflows_a_capacity(batch_size, share):
    found = capacity(batch_size, share)
    assert 0 < found <= batch_size
    assert (
        binom.sf(found, batch_size, share) <= 1.01 * OVERFLOW < 1.02 * binom.sf(found - 16, batch_size, share)
    )


def test_many_small_groups_are_not_padded():
    base, groups = net(classes=200), [[n, n + 1] for n in range(0, 200, 2)]
    model = Complete(base, dict.fromkeys(range(100), base.rear), groups, torch.ones(200), 20)
    model.pads = True
    assert model.capacities(256) is None


def assert_is_equation_4(model, labels):
    pixels = torch.randn(len(labels), 3, 8, 8, generator=seeded())
    ours, naive = (
        with_gradients(model, loss) for loss in (model(pixels, labels), equation_4(model, pixels, labels))
    )
    torch.testing.assert_close(ours, naive, atol=1e-4, rtol=1e-3)


def test_a_component_runs_only_on_images_of_its_classes():
    model, seen = complete(20, [[0, 1], [2, 3], [4, 5]]), {}
    for name, component in model.fine.items():
        component.register_forward_hook(lambda _, inputs, output, name=name: seen.update({name: len(output)}))
    model(torch.randn(4, 3, 8, 8), torch.tensor([0, 1, 1, 5]))
    assert seen == {"0": 3, "2": 1}


def test_a_coarse_component_that_is_sure_and_wrong_gives_a_finite_loss():
    model = complete(20)
    model.base.rear.classifier.bias.data[0] = 1000
    loss = model(torch.randn(2, 3, 8, 8), torch.tensor([5, 3]))
    assert all(value.isfinite().all() for value in with_gradients(model, loss))
