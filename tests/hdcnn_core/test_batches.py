import itertools
import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hdcnn_core.errors import InfeasibleError
from hdcnn_core.models.whitening import ZCA, PatchWhitening
from hdcnn_core.training.augmentations import BatchRandom, jitter_color
from hdcnn_core.training.batches import CropWindow, Images
from hdcnn_core.training.schedule import Augmentation
from tests.nets import images, seeded


def first_batch(data, size, mirror=False, **variation):
    return next(data.training_batches(size, mirror, Augmentation(**variation), seeded()))[0]


@given(st.integers(2, 70), st.integers(2, 64))
def test_an_epoch_shows_every_image_with_its_label_in_full_batches(count, batch_size):
    data = images(count)
    stream = data.training_batches(batch_size, False, Augmentation(), seeded())
    batches = list(itertools.islice(stream, math.ceil(count / batch_size)))
    assert {len(labels) for _, labels in batches} == {batch_size}

    def pairs(pixels, labels):
        return {(image.numpy().tobytes(), int(label)) for image, label in zip(pixels, labels, strict=True)}

    seen = set.union(*(pairs(pixels.permute(0, 2, 3, 1), labels) for pixels, labels in batches))
    assert seen == pairs(data.pixels, data.labels)


@pytest.mark.parametrize("mirror", [False, True])
def test_augmentation_gives_exactly_the_shifts_of_the_edge_padded_image(mirror):
    data = images(1, CropWindow((8, 8), (1, 1)))
    padded = torch.nn.functional.pad(data.pixels.permute(0, 3, 1, 2).float(), (1,) * 4, "replicate")[0].byte()
    expected = [padded[:, y : y + 8, x : x + 8] for y in range(3) for x in range(3)]
    expected += [crop.flip(2) for crop in expected if mirror]
    crops = first_batch(data, 400, mirror)
    assert crops.is_contiguous(memory_format=torch.channels_last)
    assert {crop.numpy().tobytes() for crop in crops} == {crop.numpy().tobytes() for crop in expected}


@pytest.mark.parametrize("reach", [(1, 2), (2, 2)])
def test_copying_large_crops_gives_what_gathering_them_gives(monkeypatch, reach):
    data = images(9, CropWindow((6, 4), reach))
    gathered = first_batch(data, 50, mirror=True), next(data.views(10))[0]
    monkeypatch.setattr("hdcnn_core.training.batches.SLICED_PIXELS", 0)
    torch.testing.assert_close((first_batch(data, 50, mirror=True), next(data.views(10))[0]), gathered)


def test_alternating_shows_each_image_both_ways_in_two_epochs():
    stream = images(20).training_batches(20, True, Augmentation(alternate=True), seeded())
    assert len({crop.numpy().tobytes() for _ in range(2) for crop in next(stream)[0]}) == 40


def test_scale_jitter_covers_its_range_and_stays_inside_the_image():
    ys, xs = torch.meshgrid(torch.arange(32), torch.arange(64), indexing="ij")
    ramps = torch.stack([ys, xs, xs], dim=2)[None].byte()
    data = Images(ramps, torch.zeros(1).long(), torch.zeros(1).long(), CropWindow((28, 56), (2, 4)))
    crops = first_batch(data, 500, mirror=True, scale=2)
    down, across = crops[:, 0, 1:-1, 0].diff(), crops[:, 1, 0, 1:-1].diff()
    # An even slope means that no pixel came from past the edge.
    torch.testing.assert_close(down, down[:, :1].expand_as(down), atol=1e-3, rtol=0)
    torch.testing.assert_close(across.abs(), down[:, :1].expand_as(across), atol=1e-3, rtol=0)
    zoom = 1 / down[:, 0]
    assert (zoom.min(), zoom.mean(), zoom.max()) == pytest.approx((1, 1.5, 2), abs=0.04)
    assert 200 < (across[:, 0] < 0).sum() < 300
    assert (crops[:, 1].min(), crops[:, 1].max()) == pytest.approx((0, 63), abs=0.5)


def test_rotation_covers_its_range_and_keeps_angles_on_an_oblong_image():
    ys, xs = torch.meshgrid(torch.arange(32), torch.arange(64), indexing="ij")
    ramps = torch.stack([ys, xs, xs], dim=2)[None].byte()
    data = Images(ramps, torch.zeros(1).long(), torch.zeros(1).long(), CropWindow((32, 64), (0, 0)))
    crops = first_batch(data, 500, rotate=15)[:, :2]
    down, across = crops[..., 17, 32] - crops[..., 16, 32], crops[..., 16, 33] - crops[..., 16, 32]
    torch.testing.assert_close(down, across.flip(1) * torch.tensor([1, -1]), atol=1e-3, rtol=0)
    torch.testing.assert_close(across.norm(dim=1), torch.ones(500), atol=1e-3, rtol=0)
    degrees = across[:, 0].asin().rad2deg()
    assert (degrees.min(), degrees.mean(), degrees.max()) == pytest.approx((-15, 0, 15), abs=1)


def test_both_flips_give_four_images():
    image = images(1).pixels[0].permute(2, 0, 1)
    crops = first_batch(images(1), 100, mirror=True, vertical=True)
    expected = {image.flip(sides).numpy().tobytes() for sides in [(), (1,), (2,), (1, 2)]}
    assert {crop.numpy().tobytes() for crop in crops} == expected


def test_cutout_blanks_one_square():
    data = images(1)
    changed = (first_batch(data, 200, cutout=0.5) != data.pixels.permute(0, 3, 1, 2)).any(dim=1)
    assert changed.sum(dim=(1, 2)).tolist() == [16] * 200
    assert changed.any(dim=1).sum(dim=1).tolist() == [4] * 200
    assert changed.any(dim=0).all()


def test_ten_views_are_the_centre_and_corners_and_their_mirrors():
    data = images(3, CropWindow((6, 6), (1, 1)))
    whole = data.pixels.permute(0, 3, 1, 2)
    crops = [whole[..., y : y + 6, x : x + 6] for y, x in [(1, 1), (0, 0), (0, 2), (2, 0), (2, 2)]]
    expected = torch.stack([view for crop in crops for view in (crop, crop.flip(3))], dim=1)
    for count in (1, 2, 10):
        [[views]] = data.views(count)
        assert torch.equal(views, expected[:, :count])


def test_dense_views_are_the_whole_image_and_its_mirror_at_each_scale():
    data = images(3, CropWindow((6, 6), (1, 1)))
    [[same, larger]] = data.views((1.0, 1.5))
    whole = data.pixels.permute(0, 3, 1, 2).float()
    torch.testing.assert_close(same, torch.stack([whole, whole.flip(3)], dim=1))
    assert larger.shape == (3, 2, 3, 12, 12)
    torch.testing.assert_close(larger[:, 0], larger[:, 1].flip(3))


def test_statistics_are_of_the_chosen_rows_only():
    data = images(30).of_classes([0, 2])
    assert data.labels.tolist() == [0, 1] * 10
    values = data.pixels[data.rows].view(-1, 3).float()
    torch.testing.assert_close(data.statistics(), (values.mean(0), values.std(0, correction=0)))


def test_zca_is_its_equation_ignores_contrast_and_comes_before_the_crop():
    data = images(500, CropWindow((6, 6), (1, 1)))
    zca = ZCA.fit(data.pixels.split(128))
    rows = data.pixels.flatten(1).double()
    rows -= rows.mean(1, keepdim=True)
    rows *= 55 / rows.norm(dim=1, keepdim=True)
    axes, variances, _ = torch.linalg.svd(rows.T.cov(correction=0))
    expected = ((rows - rows.mean(0)) @ axes / (variances + 0.1).sqrt() @ axes.T).float().view(-1, 8, 8, 3)
    torch.testing.assert_close(zca(data.pixels / 2 + 9), expected, atol=1e-3, rtol=0)
    centres = replace(data, preprocess=zca).centre_crops()
    torch.testing.assert_close(centres, expected.permute(0, 3, 1, 2)[..., 1:7, 1:7], atol=1e-3, rtol=0)
    assert zca(torch.zeros(1, 8, 8, 3)).isfinite().all()
    with pytest.raises(InfeasibleError, match="64×64"):
        ZCA.fit([torch.zeros(1, 65, 64, 3)])


def test_a_whitening_layer_gives_uncorrelated_features_of_unit_size():
    pixels = torch.randn(200, 3, 8, 8, generator=seeded()).cumsum(2).cumsum(3)
    layer = PatchWhitening(4, stride=2, components=10)
    layer.fit(pixels)
    features = layer(pixels).movedim(1, -1).flatten(0, 2)
    torch.testing.assert_close(features[:, :10], -features[:, 10:])
    torch.testing.assert_close(
        features[:, :10].T @ features[:, :10] / len(features), torch.eye(10), atol=0.01, rtol=0
    )


@pytest.mark.slow
def test_colour_jitter_agrees_with_torchvision_and_keeps_the_layout():
    from torchvision.transforms.v2 import functional

    pixels = torch.randint(256, (6, 5, 7, 3), generator=seeded(), dtype=torch.uint8).permute(0, 3, 1, 2)
    found = jitter_color(pixels, 0.6, BatchRandom(seeded(), 6, slice(6), pixels.device))
    assert found.is_contiguous(memory_format=torch.channels_last)
    steps = (functional.adjust_brightness, functional.adjust_contrast, functional.adjust_saturation)
    for ours, image, factors in zip(
        found, pixels / 255, 0.4 + 1.2 * torch.rand(6, 3, generator=seeded()), strict=True
    ):
        for step, factor in zip(steps, factors.tolist(), strict=True):
            image = step(image, factor)
        torch.testing.assert_close(ours, 255 * image, atol=0.1, rtol=0)


def test_colour_jitter_sees_plain_pixels_and_does_not_depend_on_the_share():
    data = images(8)
    jittered = first_batch(data, 8, color=0.4)
    assert not torch.allclose(jittered, first_batch(data, 8).float(), atol=1)
    torch.testing.assert_close(first_batch(replace(data, preprocess=torch.neg), 8, color=0.4), -jittered)
    part, _ = next(data.training_batches(8, False, Augmentation(color=0.4), seeded(), share=range(3, 8)))
    torch.testing.assert_close(part, jittered[3:])
