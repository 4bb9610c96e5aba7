import pytest
import torch

from hdcnn_core.compression.components import compress, load_component
from hdcnn_core.errors import InfeasibleError
from hdcnn_core.inference import costs
from hdcnn_core.inference.hdcnn import HDCNN
from hdcnn_core.models.nets import matrix_layers
from tests.nets import FLOAT32, net


@pytest.fixture
def base():
    torch.manual_seed(0)
    return FLOAT32.place(net("nin", width=0.25)).eval()


def trained(base, change=0.1):
    """The state of a component that has moved a little from where it began."""
    state = base.rear.for_classes([1, 2, 4]).state_dict()
    return {
        name: t + change * t.std() * torch.randn_like(t) if t.ndim > 1 else t for name, t in state.items()
    }


def compressed(state, base, default=None, layers=None, delta=False, shared_centres=False, int8=False):
    return compress(
        state, base, default, layers or {}, delta=delta, shared_centres=shared_centres, int8=int8, seed=0
    )


def errors(state, base, smaller):
    layers = matrix_layers(load_component(base, smaller))
    weights = {
        name: (state[f"{path}.weight"], layers[path].weight) for name, path in base.rear_layers().items()
    }
    return {name: float((old - new.detach()).norm() / old.norm()) for name, (old, new) in weights.items()}


@pytest.mark.parametrize(
    ("options", "most"),
    [
        ({"default": (2, 16)}, 0.3),
        ({"default": (2, 16), "delta": True}, 0.03),
        ({"default": (2, 256), "shared_centres": True}, 0.12),
        ({"int8": True}, 0.01),
    ],
)
def test_a_compressed_component_runs_as_its_decoded_weights_would_and_keeps_its_classifier(
    base, options, most
):
    state = trained(base)
    smaller = compressed(state, base, **options)
    assert all(0 < error < most for error in errors(state, base, smaller).values())
    component = load_component(base, smaller)
    decoded = {f"{path}.weight": layer.weight for path, layer in matrix_layers(component).items()}
    features = torch.randn(3, 24, 4, 4)
    torch.testing.assert_close(component(features), load_component(base, state | decoded)(features))


def test_a_difference_is_no_worse_where_the_component_has_left_the_base_net_behind(base):
    state = trained(base, change=30)
    plain, delta = (errors(state, base, compressed(state, base, (2, 16), delta=on)) for on in (False, True))
    assert delta == pytest.approx(plain, rel=0.1)


def test_layers_are_exceptions_or_the_only_ones(base):
    state = trained(base)
    found = errors(state, base, compressed(state, base, (2, 16), {"conv3": (8, 2), "cccp3": None}))
    assert found["cccp3"] == 0 < found["conv2"] < 0.3 < found["conv3"]
    only = errors(state, base, compressed(state, base, layers={"conv2": (2, 16)}))
    assert [name for name, error in only.items() if error] == ["conv2"]


def test_a_compressed_model_takes_less_memory_while_it_runs(base):
    def peak(**options):
        fine = {k: load_component(base, compressed(trained(base), base, **options)) for k in range(9)}
        model, views = HDCNN(base, fine, FLOAT32), [torch.randn(2, 1, 3, 8, 8)]
        working = costs.peak_allocated_bytes(lambda: model.outputs([views]), FLOAT32.device)
        return costs.resident_bytes([base, *fine.values()]) + working

    assert peak(default=(4, 4), delta=True) < peak(int8=True) < peak() / 2


def test_the_peak_is_of_what_is_held_at_once():
    def run():
        for _ in range(3):
            torch.zeros(1000) + 1

    assert costs.peak_allocated_bytes(run, FLOAT32.device) == pytest.approx(8000, abs=100)


@pytest.mark.parametrize(
    ("default", "layers", "message"),
    [
        ((2, 49), {}, "pq.k: 49 is above the 48 rows of conv2"),
        ((49, 4), {}, "pq.s: 49 is above the 48 columns of cccp3"),
        (None, {"conv3": (2, 49)}, "pq.layers.conv3.k"),
        (None, {"conv1": (2, 4)}, "no conv1; did you mean conv"),
    ],
)
def test_codes_that_the_layers_cannot_take_are_infeasible(base, default, layers, message):
    with pytest.raises(InfeasibleError, match=message):
        compressed(trained(base), base, default, layers)
