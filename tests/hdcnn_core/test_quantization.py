import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans

from hdcnn_core.backbones import BACKBONES
from hdcnn_core.errors import InfeasibleError
from hdcnn_core.nets import BaseNet
from hdcnn_core.quantization import compress, load_state, quantize, reconstruct


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


@given(st.integers(2, 40), st.integers(1, 20), st.integers(1, 6), st.data())
def test_rows_with_only_k_distinct_segments_come_back_exactly(rows, columns, s, data):
    k, random = data.draw(st.integers(1, rows)), seeded(data.draw(st.integers(0, 99)))
    matrix = torch.randint(-9, 9, (k, columns), generator=random)[torch.randint(k, (rows,), generator=random)]
    torch.testing.assert_close(reconstruct(*quantize(matrix.float(), s, k, random), columns), matrix.float())


@pytest.mark.parametrize(
    ("rows", "s", "k", "factor"), [(1024, 3, 128, 4.8), (1024, 2, 256, 2.7), (4096, 4, 256, 8)]
)
def test_the_compression_factor_is_the_papers(rows, s, k, factor):
    matrix = torch.randn(rows, 2 * s, generator=seeded())  # the factor does not depend on the width
    centres, codes = quantize(matrix, s, k, seeded())
    assert matrix.nbytes / (centres.nbytes + codes.nbytes) == pytest.approx(factor, abs=0.05)
    assert codes.max() == k - 1


def test_the_error_is_close_to_scikit_learns():
    matrix = torch.randn(192, 120, generator=seeded())
    ours = (reconstruct(*quantize(matrix, 2, 64, seeded()), 120) - matrix).square().sum()
    theirs = sum(KMeans(64, random_state=0).fit(segment).inertia_ for segment in matrix.split(2, dim=1))
    assert ours < 1.03 * theirs


def test_a_component_loads_from_its_codes_and_keeps_its_classifier():
    torch.manual_seed(0)
    component, blank = (BaseNet(BACKBONES["tiny"], 5).rear for _ in range(2))
    state = component.to(memory_format=torch.channels_last).state_dict()
    compressed = compress(state, s=2, k=32, seed=0)
    load_state(blank, compressed)
    for name, loaded in blank.state_dict().items():
        if loaded.ndim == 4:
            assert name not in compressed
            assert 0 < (loaded - state[name]).norm() < 0.2 * state[name].norm()
        else:
            assert torch.equal(loaded, state[name])


@pytest.mark.parametrize(("s", "k", "field"), [(2, 65, "pq.k"), (289, 4, "pq.s")])
def test_codes_that_a_layer_is_too_small_for_are_infeasible(s, k, field):
    with pytest.raises(InfeasibleError, match=field):
        compress(BaseNet(BACKBONES["tiny"], 5).rear.state_dict(), s, k, seed=0)
