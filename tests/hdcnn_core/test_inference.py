import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hdcnn_core import metrics
from hdcnn_core.backbones import BACKBONES
from hdcnn_core.device import Compute
from hdcnn_core.gating import mix
from hdcnn_core.inference import HDCNN
from hdcnn_core.nets import BaseNet

GROUPS = [[0, 1, 2], [2, 3], [4], [1, 4, 5]]


@given(st.integers(0, 999), st.none() | st.floats(0.01, 20))
def test_the_mixture_is_equation_1_over_the_components_above_the_threshold(seed, beta):
    torch.manual_seed(seed)
    coarse = (3 * torch.randn(9, 6)).softmax(1)
    fine = [torch.randn(9, len(group)).softmax(1) for group in GROUPS]
    mixture = mix(coarse, GROUPS, beta, lambda k, rows: fine[k][rows])
    for i in range(9):
        B = [float(coarse[i, group].sum()) for group in GROUPS]
        B = [b / sum(B) for b in B]
        kept = [k for k, b in enumerate(B) if not beta or b >= 1 / (beta * 4) or b == max(B)]
        expected = torch.zeros(6)
        for k in kept:
            expected[GROUPS[k]] += B[k] * fine[k][i] / sum(B[k] for k in kept)
        torch.testing.assert_close(mixture.probabilities[i], expected)
        assert mixture.executed[i].nonzero().flatten().tolist() == [k for k in kept if k != 2]


@pytest.mark.parametrize("beta", [0.1, 1, 4, None])
def test_the_gated_path_skips_work_and_agrees_with_the_stored_pass(beta):
    torch.manual_seed(0)
    base = BaseNet(BACKBONES["tiny"], 6)
    views = torch.randint(256, (40, 2, 3, 8, 8)) * torch.rand(40, 1, 3, 1, 1)
    with torch.no_grad():
        base.rear.classifier.weight *= 10
        for _ in range(50):  # batch norm learns the scale, so that images go different ways
            base(views[:, 0])
    fine = {k: BaseNet(BACKBONES["tiny"], len(g)).rear.eval() for k, g in enumerate(GROUPS) if len(g) > 1}
    model = HDCNN(base.eval(), fine, Compute(torch.device("cpu"), torch.float32))
    coarse, *rest = model.outputs(views)
    stored = mix(coarse, GROUPS, beta, lambda k, rows: dict(zip(fine, rest, strict=True))[k][rows])

    seen = []
    for component in fine.values():
        component.register_forward_hook(lambda module, inputs, output: seen.append(len(output)))
    torch.testing.assert_close(model.predict(views, GROUPS, beta), stored)
    assert sum(seen) == 2 * stored.executed.sum()
    assert (sum(seen) < 2 * 40 * 3) == (beta is not None)


def test_errors_and_confusion_by_hand():
    probabilities = torch.zeros(4, 7)
    probabilities[:2, 0] = 1
    probabilities[2, :2] = torch.tensor([0.4, 0.6])
    probabilities[3, 0] = 1  # the true class has exactly zero, as do five others
    labels = torch.tensor([0, 0, 0, 2])
    expected = {"error": 50, "top5_error": 25, "balanced_error": pytest.approx(100 * (1 / 3 + 1) / 2)}
    assert metrics.errors(probabilities, labels) == expected
    votes, mean = metrics.confusion(probabilities, labels)
    assert votes[0, :2].tolist() == pytest.approx([2 / 3, 1 / 3])
    assert mean[0, :2].tolist() == pytest.approx([0.8, 0.2])
    assert votes[2, 0] == mean[2, 0] == 1
