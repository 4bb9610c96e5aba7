import pytest
import torch
from torch import nn

from hdcnn_core.backbones import Architecture
from hdcnn_core.models.heads import head_matrices
from hdcnn_core.models.nets import BaseNet, count_parameters
from hdcnn_core.training.loop import supervised_loss, train
from hdcnn_core.training.optimizers import make_optimizers
from hdcnn_core.training.schedule import Schedule
from tests.nets import FLOAT32, images, seeded


def headed(head, backbone="tiny", classes=3, size=(8, 8)):
    torch.manual_seed(0)
    return BaseNet(Architecture(backbone, True, 0, head=head, head_dropout=0.25), classes, size)


@pytest.mark.parametrize(
    ("backbone", "features"), [("cnn1", 43264), ("cnn3", 512), ("torchvision/resnet18", 512)]
)
def test_each_hidden_layer_has_relu_batch_norm_and_dropout(backbone, features):
    with torch.device("meta"):
        plain, net = (headed(head, backbone, 10, (32, 32)) for head in [(), (4096, 256)])
    added = (features + 3) * 4096 + (4096 + 3) * 256 + (256 - features) * 10
    assert count_parameters(net) == count_parameters(plain) + added
    for hidden in net.rear.body[-2:]:
        assert [type(layer) for layer in hidden] == [nn.Linear, nn.ReLU, nn.BatchNorm1d, nn.Dropout]
        assert hidden[-1].p == 0.25
    assert (net.depth, net.blocks, len(net.trunk)) == (plain.depth, plain.blocks + 2, len(plain.trunk))
    assert list(net.rear_layers()) == [*plain.rear_layers(), "head1", "head2"]


@pytest.mark.parametrize("optimizer", ["muon", "sgd", "adamw"])
def test_every_weight_has_one_optimiser_and_a_wide_classifier_a_lower_rate(optimizer):
    net, schedule = headed((16, 128)), Schedule(1, None, 2, 1, 0.1, optimizer, nesterov=True, fan_in=32)
    optimizers = make_optimizers(net, schedule, torch.float32)
    groups = [(p, group) for each in optimizers for group in each.param_groups for p in group["params"]]
    assert sorted(id(p) for p, _ in groups) == sorted(map(id, net.parameters()))
    of = dict(groups)
    assert [of[layer.weight]["boost"] for layer in (*head_matrices(net), net.rear.classifier)] == [1, 1, 0.25]
    assert optimizer != "sgd" or all(group["nesterov"] for group in of.values())


def test_the_hinge_loss_is_weston_and_watkins_and_trains():
    logits, labels = torch.randn(20, 5, generator=seeded()), torch.arange(20) % 5
    schedule = Schedule(1, 30, 16, 0.02, 0, loss="hinge", label_smoothing=0.2)
    shortfalls = (1 + logits - logits.gather(1, labels[:, None])).clamp(min=0).sum(dim=1) - 1
    assert supervised_loss([nn.Identity()], schedule)(logits, labels) == pytest.approx(shortfalls.mean() / 5)
    net = headed((16,))
    losses = list(
        train(net, supervised_loss([net], schedule), images(48), schedule, FLOAT32, mirror=False, seed=0)
    )
    assert losses[-1] < losses[0] / 2
