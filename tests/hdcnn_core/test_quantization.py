import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans

from hdcnn_core.compression.kmeans import nearest
from hdcnn_core.compression.quantization import quantize, reconstruct, to_int8
from tests.nets import seeded


@given(st.integers(2, 40), st.integers(1, 20), st.integers(1, 6), st.data())
def test_rows_with_only_k_distinct_segments_come_back_exactly(rows, columns, s, data):
    k, random = data.draw(st.integers(1, rows)), seeded(data.draw(st.integers(0, 99)))
    matrix = torch.randint(-9, 9, (k, columns), generator=random)[torch.randint(k, (rows,), generator=random)]
    torch.testing.assert_close(reconstruct(*quantize(matrix.float(), s, k, random), columns), matrix.float())


@pytest.mark.parametrize(
    ("rows", "s", "k", "factor"),
    [(1024, 3, 128, 4.8), (1024, 2, 256, 2.7), (4096, 14, 64, 29.9), (4096, 4, 256, 8)],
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


def test_int8_is_within_half_a_step_in_each_row():
    matrix = torch.randn(9, 50, generator=seeded()) * torch.arange(9.0)[:, None] ** 4
    numbers, steps = to_int8(matrix)
    assert ((numbers * steps - matrix).abs() <= matrix.abs().amax(1, keepdim=True) / 253).all()


def test_shared_centres_are_both_smaller_and_closer_on_a_matrix_of_few_rows():
    matrix = torch.randn(192, 600, generator=seeded())
    own, shared = quantize(matrix, 2, 32, seeded()), quantize(matrix, 2, 256, seeded(), shared=True)
    assert matrix.nbytes / sum(part.nbytes for part in shared) > 7.5 > matrix.nbytes / own[0].nbytes
    assert (reconstruct(*shared, 600) - matrix).norm() < (reconstruct(*own, 600) - matrix).norm() / 2


@given(st.integers(1, 256), st.integers(1, 8), st.sampled_from([1e-6, 1, 1e4]), st.integers(0, 99))
def test_each_point_gets_its_nearest_centre(k, d, scale, seed):
    points, centres = (scale * torch.randn(300 + k, d, generator=seeded(seed))).split([300, k])
    points[:1] = centres[-1]
    distances = (points[:, None] - centres).double().square().sum(2) / scale**2
    found = distances.gather(1, nearest(points, centres)[:, None])[:, 0]
    torch.testing.assert_close(found, distances.amin(1), rtol=1e-4, atol=1e-5)
