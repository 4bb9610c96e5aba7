import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hdcnn_core.training.finetuning import FinetuningLoss
from hdcnn_core.training.mixup import MixedLabels
from tests.nets import net, seeded

GROUPS = [[0, 1, 2], [2, 3], [4], [1, 4, 5]]
COUNTS = torch.tensor([5, 1, 2, 9, 4, 3])


def complete(consistency, groups=GROUPS):
    torch.manual_seed(0)
    base = net()
    fine = {k: net(classes=len(group)).rear for k, group in enumerate(groups) if len(group) > 1}
    return FinetuningLoss(base, fine, groups, COUNTS, consistency).train()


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
    model, labels = complete(consistency), torch.tensor(labels)
    pixels = torch.randn(len(labels), 3, 8, 8, generator=seeded())
    ours, naive = (
        with_gradients(model, loss) for loss in (model(pixels, labels), equation_4(model, pixels, labels))
    )
    torch.testing.assert_close(ours, naive, atol=1e-4, rtol=1e-3)


@settings(max_examples=8)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=2, max_size=7), st.floats(0, 1))
def test_with_mixup_they_are_the_blend_of_equation_4_for_both_labels(pairs, weight):
    model, labels = complete(20), torch.tensor(pairs).T
    pixels = torch.randn(len(pairs), 3, 8, 8, generator=seeded())
    ours = model(pixels, MixedLabels(labels, torch.tensor(weight)))
    naive = (1 - weight) * equation_4(model, pixels, labels[0]) + weight * equation_4(
        model, pixels, labels[1]
    )
    torch.testing.assert_close(
        with_gradients(model, ours), with_gradients(model, naive), atol=1e-4, rtol=1e-3
    )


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
