"""The range of 16-bit values that becomes 0 to 255."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdcnn_core.data.images.depth import histogram, to_8_bits
from hdcnn_core.data.images.levels import Sample, choose_levels, quantiles

SPOT, COLUMN, EDGE, MOST = np.s_[:4, :4], np.s_[:, 0], np.s_[:, -6:], np.s_[:, :-8]


def noise(low, high, seed=0):
    return np.random.default_rng(seed).integers(low, high, (40, 32, 32), np.uint16)


def scaled(images):
    """Return the images in 8 bits. The first half is one class, and the second half another."""
    samples = [Sample(n // 20, quantiles(histogram(image[..., None]), 1)) for n, image in enumerate(images)]
    levels = choose_levels(samples, [])
    return np.array([to_8_bits(image[..., None], levels) for image in images], int)


@pytest.mark.parametrize(
    ("content", "fills"),
    [
        ((300, 1560), [(20, SPOT, 65535)]),
        ((0, 4096), [(1, SPOT, 65535)]),
        ((0, 4096), [(1, SPOT, 16383)]),
        ((0, 16384), [(1, SPOT, 65535)]),
        ((200, 1200), [(10, EDGE, 65535)]),
        ((29500, 29700), [(1, COLUMN, 0)]),
        ((29500, 29540), [(1, COLUMN, 0)]),
        ((29500, 29540), [(1, MOST, 0)]),
        ((29500, 29700), [(1, COLUMN, 0), (1, EDGE, 65535)]),
        ((5000, 5100), [(1, COLUMN, 0), (2, EDGE, 65535)]),
        ((29500, 29600), [(1, SPOT, np.arange(65520, 65536).reshape(4, 4))]),
        ((300, 1560), [(10, SPOT, np.arange(2000, 65535, 4000).reshape(4, 4))]),
    ],
)
def test_fill_values_and_glints_leave_the_content_its_grey_levels(content, fills):
    images, is_content = noise(*content), np.ones((40, 32, 32), bool)
    for every, place, value in fills:
        images[::every, *place], is_content[::every, *place] = value, False
    found = scaled(images)
    assert np.ptp(found[is_content]) >= min(160, 0.6 * np.ptp(content))
    assert np.corrcoef(found[is_content], images[is_content])[0, 1] > 0.999
    assert set(found[~is_content].tolist()) <= {0, 255}


def test_one_odd_image_does_not_hide_a_fill_value():
    images = noise(0, 4096)
    images[:, *SPOT], images[7] = 65535, noise(0, 65535)[0]
    assert np.ptp(scaled(images)[0, 4:]) > 160


@pytest.mark.parametrize(("on", "shown"), [(1, 1), (255, 250), (65535, 255)])
def test_a_binary_mask_keeps_both_values(on, shown):
    mask = noise(0, 10) == 0
    np.testing.assert_equal(scaled(mask.astype(np.uint16) * on), mask * shown)


@pytest.mark.parametrize("background", [(0, 1), (100, 130), (100, 1000)])
@pytest.mark.parametrize("spots", [(65535, 65536), (30000, 30020), (30000, 32000), (20000, 60000)])
def test_sparse_bright_spots_stay_visible(background, spots):
    is_spot = noise(0, 50, seed=1) == 0
    found = scaled(np.where(is_spot, noise(*spots), noise(*background)))
    assert found[is_spot].min() >= found[~is_spot].max() + 40


@pytest.mark.parametrize("place", [SPOT, EDGE, np.s_[:, :]])
@pytest.mark.parametrize("values", [(20000, 40000), (3000, 65535), (30000, 33000), (0, 65535), (2000, 3000)])
def test_classes_that_differ_in_the_level_of_a_flat_region_stay_apart(place, values):
    images = noise(100, 200)
    images[:20, *place], images[20:, *place] = values
    found = scaled(images)
    assert found[20:, *place].min() >= found[:20, *place].max() + 20


@given(st.lists(st.lists(st.integers(0, 65535), min_size=1, max_size=5), min_size=1, max_size=8))
def test_any_values_give_a_range_of_at_least_255(images):
    samples = [Sample(n % 2, np.sort(np.array(values, np.uint16))) for n, values in enumerate(images)]
    low, high = choose_levels(samples, []) or (0, 65535)
    assert 0 <= low <= high - 255
