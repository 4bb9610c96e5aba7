import copy

import pytest
import torch

from hdcnn_core.device import Compute
from hdcnn_core.errors import DivergedError
from hdcnn_core.training.calibration import best_logit_scale, scale_logits
from hdcnn_core.training.loop import supervised_loss, train
from hdcnn_core.training.muon import Muon
from hdcnn_core.training.schedule import Schedule
from tests.nets import FLOAT32, images, net, seeded

COMPUTES = {"best": Compute.best(), "float32": FLOAT32}


def new_net(compute):
    torch.manual_seed(0)
    return compute.place(net(classes=3))


def losses(module, data, schedule, compute=FLOAT32, frozen=None, **options):
    loss = supervised_loss([module], schedule, frozen)
    return list(train(module, loss, data, schedule, compute, mirror=True, seed=0, **options))


@pytest.mark.parametrize("optimizer", ["muon", "sgd", "adamw"])
@pytest.mark.parametrize("compute", COMPUTES.values(), ids=COMPUTES)
def test_65_images_train_at_batch_64(compute, optimizer):
    schedule, told = Schedule(15.5, None, 64, lr=0.02, weight_decay=0.01, optimizer=optimizer), []
    found = losses(
        new_net(compute),
        images(65, device=compute.device),
        schedule,
        compute,
        progress=lambda *n: told.append(n),
    )
    assert len(found) == 16
    assert found[-1] < found[0] / 2
    assert told[-1] == (31 * 64, 31 * 64)


def test_training_a_component_leaves_the_shared_layers_and_their_statistics_alone():
    base = new_net(FLOAT32).eval()
    before, component = copy.deepcopy(base.state_dict()), base.rear.for_classes([0, 1])
    losses(component, images(30).of_classes([0, 1]), Schedule(1, 3, 8, 0.01, 0), frozen=base.shared)
    torch.testing.assert_close(base.state_dict(), before, rtol=0, atol=0)
    assert not torch.equal(component.body[0][0].weight, base.rear.body[0][0].weight)


def test_a_nan_loss_is_divergence():
    with pytest.raises(DivergedError, match="lower the learning rate"):
        losses(new_net(FLOAT32), images(64), Schedule(5, None, 16, 1e12, 0.1))


def test_the_rate_runs_one_cycle_or_falls_in_steps():
    cycle, stepped = Schedule(1, None, 2, 1, 0), Schedule(1, None, 2, 1, 0, decay_at=(0.5, 0.75))
    assert [cycle.rate(at) for at in (0, 0.05, 0.1, 0.55, 1)] == pytest.approx([0, 0.5, 1, 0.5, 0])
    assert [stepped.rate(at) for at in (0, 0.49, 0.5, 0.99)] == pytest.approx([1, 1, 0.1, 0.01])


def test_calibration_undoes_a_flattening():
    classifier, features = torch.nn.Linear(4, 5), 4 * torch.randn(5000, 4, generator=seeded())
    logits = classifier(features).detach()
    labels = (2 * logits).softmax(1).multinomial(1, generator=seeded()).flatten()
    scale_logits(classifier, best_logit_scale(logits.softmax(1), labels))
    torch.testing.assert_close(classifier(features), 2 * logits, rtol=0.06, atol=1e-4)


@pytest.mark.parametrize("shape", [(8, 4, 3, 3), (40, 3, 1, 1)])
def test_muon_on_a_kernel_agrees_with_torchs_on_its_matrix(shape):
    torch.manual_seed(0)
    kernel = torch.nn.Parameter(torch.randn(shape).contiguous(memory_format=torch.channels_last))
    matrix = torch.nn.Parameter(kernel.detach().flatten(1).clone())
    ours = Muon([kernel], 0.1, 0.2, torch.float32)
    theirs = torch.optim.Muon([matrix], 0.1, 0.2, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        kernel.grad = torch.randn_like(kernel)
        matrix.grad = kernel.grad.flatten(1).clone()
        ours.step()
        theirs.step()
    torch.testing.assert_close(kernel.flatten(1), matrix, rtol=0, atol=0.01)  # torch's computes in bf16
