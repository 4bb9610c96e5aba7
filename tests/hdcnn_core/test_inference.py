import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hdcnn_core.inference import hdcnn as inference
from hdcnn_core.inference import metrics
from hdcnn_core.inference.gate import Gate
from hdcnn_core.inference.gating import mix
from hdcnn_core.inference.hdcnn import HDCNN
from tests.nets import FLOAT32, net

GROUPS = [[0, 1, 2], [2, 3], [4], [1, 4, 5]]


@given(
    st.integers(0, 999),
    st.none() | st.floats(0.01, 20),
    st.none() | st.floats(0.3, 1),
    st.sampled_from(["paper", "by_class"]),
)
def test_the_mixture_is_equation_1_over_the_components_above_the_threshold(seed, beta, confidence, form):
    gate = Gate(GROUPS, beta, confidence, form)
    torch.manual_seed(seed)
    coarse = (3 * torch.randn(9, 6)).softmax(1)
    fine = [torch.randn(9, len(group)).softmax(1) for group in GROUPS]
    mixture = mix(coarse, gate, lambda k, rows: fine[k][rows])
    for i in range(9):
        if confidence and coarse[i].max() >= confidence:
            assert torch.equal(mixture.probabilities[i], coarse[i])
            assert not mixture.executed[i].any()
            continue
        B = [float(coarse[i, group].sum()) for group in GROUPS]
        B = [b / sum(B) for b in B]
        kept = [k for k, b in enumerate(B) if not beta or b >= 1 / (beta * 4) or b == max(B)]
        expected = torch.zeros(6)
        for k in kept:
            expected[GROUPS[k]] += B[k] * fine[k][i] / sum(B[k] for k in kept)
        for j in range(6) if form == "by_class" else ():
            held = [k for k in kept if j in GROUPS[k]]
            said = sum(B[k] * coarse[i, GROUPS[k]].sum() * fine[k][i, GROUPS[k].index(j)] for k in held)
            expected[j] = said / sum(B[k] for k in held) if held else coarse[i, j]
        torch.testing.assert_close(mixture.probabilities[i], expected / expected.sum())
        assert mixture.executed[i].nonzero().flatten().tolist() == [k for k in kept if k != 2]


def test_by_class_leaves_the_answer_alone_when_the_components_agree_with_the_coarse_one():
    coarse = torch.randn(9, 6).softmax(1)

    def agreeing(k, rows):
        return torch.nn.functional.normalize(coarse[rows][:, GROUPS[k]], p=1)

    torch.testing.assert_close(
        mix(coarse, Gate(GROUPS, 1, mixture="by_class"), agreeing).probabilities, coarse
    )
    assert not torch.allclose(mix(coarse, Gate(GROUPS), agreeing).probabilities, coarse, atol=0.01)


@pytest.mark.parametrize(
    ("beta", "confidence"), [(0.1, None), (1, None), (4, 0.5), (None, 0.5), (None, None)]
)
def test_the_gated_path_skips_work_and_agrees_with_the_stored_pass(beta, confidence, monkeypatch):
    torch.manual_seed(0)
    base, gate = net(), Gate(GROUPS, beta, confidence)
    views = torch.randint(256, (40, 2, 3, 8, 8)) * torch.rand(40, 1, 3, 1, 1)
    with torch.no_grad():
        base.rear.classifier.weight *= 10
        for _ in range(50):  # batch norm learns the scale, so that images go different ways
            base(views[:, 0])
    fine = {k: net(classes=len(g)).rear.eval() for k, g in enumerate(GROUPS) if len(g) > 1}
    model = HDCNN(base.eval(), fine, FLOAT32)
    coarse, *rest = model.outputs([[views, views[..., :6, :6]]])
    both = (base(size.flatten(0, 1)).softmax(1).view(40, 2, 6) for size in (views, views[..., :6, :6]))
    torch.testing.assert_close(coarse, torch.cat(list(both), dim=1).mean(1))
    stored = mix(coarse, gate, lambda k, rows: dict(zip(fine, rest, strict=True))[k][rows])

    seen = []
    for component in fine.values():
        component.register_forward_hook(lambda module, inputs, output: seen.append(len(output)))
    monkeypatch.setitem(inference.FEATURE_BYTES, "cpu", 100_000)  # several chunks of several batches
    batches = [[some, some[..., :6, :6]] for some in views.split(3)]
    torch.testing.assert_close(model.predict(batches, gate), stored)
    assert sum(seen) == 4 * stored.executed.sum()
    assert (sum(seen) < 4 * 40 * 3) == bool(beta or confidence)
    assert max(seen) > 2 * 3


def test_errors_and_confusion_by_hand():
    probabilities = torch.zeros(4, 7)
    probabilities[:2, 0] = 1
    probabilities[2, :2] = torch.tensor([0.4, 0.6])
    probabilities[3, 0] = 1  # the true class has exactly zero, as do five others
    labels = torch.tensor([0, 0, 0, 2])
    expected = {"error": 50, "top5_error": 25, "balanced_error": pytest.approx(100 * (1 / 3 + 1) / 2)}
    assert {name: getattr(metrics, name)(probabilities, labels) for name in expected} == expected
    votes, mean = metrics.confusion(probabilities, labels)
    assert votes[0, :2].tolist() == pytest.approx([2 / 3, 1 / 3])
    assert mean[0, :2].tolist() == pytest.approx([0.8, 0.2])
    assert votes[2, 0] == mean[2, 0] == 1
