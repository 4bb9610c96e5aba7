from dataclasses import replace

import pytest
import torch
from torch import nn

from hdcnn_core.backbones import Architecture
from hdcnn_core.models.nets import BaseNet, Component
from hdcnn_core.training.finetuning import FinetuningLoss
from hdcnn_core.training.optimizers import make_optimizers, set_lr
from hdcnn_core.training.schedule import Schedule
from tests.nets import net

SCHEDULE = Schedule(1, None, 2, 1, 0.1, layer_decay=0.5, classifier_boost=3)


def option(module, name, optimizer):
    """Return a function from a layer to the values that its parameters have for this option."""
    optimizers = make_optimizers(module, replace(SCHEDULE, optimizer=optimizer), torch.float32)
    set_lr(optimizers, 1)
    values = {p: group[name] for each in optimizers for group in each.param_groups for p in group["params"]}
    return lambda layer: {
        values[p] for p in (layer.parameters() if isinstance(layer, nn.Module) else [layer])
    }


@pytest.mark.parametrize("optimizer", ["muon", "sgd", "adamw"])
def test_the_rate_halves_with_each_block_before_the_classifier(optimizer):
    base = net()
    fine = base.rear.for_classes([0, 1, 2])
    joint = FinetuningLoss(base, {0: fine}, [[0, 1, 2], [3, 4, 5]], torch.ones(6), 20)
    blocks = [layer for layer in (*base.trunk, *base.rear.body) if list(layer.parameters())]
    for module in (base, joint):
        rates = option(module, "lr", optimizer)
        assert [*map(rates, [*blocks, base.rear.classifier])] == [{1 / 16}, {1 / 8}, {1 / 4}, {1 / 2}, {3}]
    for module in (fine, joint):
        assert [*map(option(module, "lr", optimizer), [fine.body, fine.classifier])] == [{1 / 4, 1 / 2}, {3}]


def test_a_batch_norm_goes_with_its_convolution_and_a_head_with_the_classifier():
    base = BaseNet(Architecture("cnn2", True, 0, 0.05, head=(8,)), 3, (32, 32))
    *_, convolution, norm, head = [layer for layer in base.rear.body if list(layer.parameters())]
    rates = option(base, "lr", "adamw")
    assert [rates(convolution), rates(norm), rates(head[0]), rates(head[2])] == [{0.5}, {0.5}, {3}, {1}]


def test_adamw_decays_only_matrices_and_kernels():
    block = nn.TransformerEncoderLayer(4, 2, 8)
    block.cls_token, block.pos_embed = nn.Parameter(torch.ones(1, 1, 4)), nn.Parameter(torch.ones(1, 5, 4))
    body = nn.Sequential(nn.Conv2d(3, 4, 2), nn.LayerNorm((4, 4)), nn.Embedding(5, 4), block)
    component = Component(body, nn.Linear(4, 2))
    decays = option(component, "weight_decay", "adamw")
    assert {name for name, weight in component.named_parameters() if decays(weight) != {0}} == {
        "body.0.weight",
        "body.3.self_attn.in_proj_weight",
        "body.3.self_attn.out_proj.weight",
        "body.3.linear1.weight",
        "body.3.linear2.weight",
        "classifier.weight",
    }
