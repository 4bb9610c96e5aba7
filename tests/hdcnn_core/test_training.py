import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hdcnn_core.backbones import BACKBONES
from hdcnn_core.batches import Images, Window
from hdcnn_core.device import Compute
from hdcnn_core.errors import DivergedError
from hdcnn_core.muon import Muon
from hdcnn_core.nets import BaseNet
from hdcnn_core.training import Schedule, train

COMPUTES = {"best": Compute.best(), "float32": Compute(torch.device("cpu"), torch.float32)}
WHOLE = Window((8, 8), (0, 0))


def images(count, window=WHOLE, device="cpu"):
    labels = torch.arange(count) % 3
    noise = torch.randint(60, (count, 8, 8, 3), generator=torch.Generator().manual_seed(0))
    pixels = (noise + 60 * labels.view(-1, 1, 1, 1)).to(device, torch.uint8)
    return Images(pixels, torch.arange(count, device=device), labels.to(device), window)


def new_net(compute):
    torch.manual_seed(0)
    return compute.place(BaseNet(BACKBONES["tiny"], 3))


@given(st.integers(2, 70), st.integers(2, 64))
def test_an_epoch_shows_every_image_with_its_label_in_full_batches(count, batch_size):
    data = images(count)
    batches = list(data.shuffled(batch_size, False, torch.Generator().manual_seed(0)))
    assert {len(labels) for _, labels in batches} == {batch_size}

    def pairs(pixels, labels):
        return {(image.numpy().tobytes(), int(label)) for image, label in zip(pixels, labels, strict=True)}

    seen = set.union(*(pairs(pixels.permute(0, 2, 3, 1), labels) for pixels, labels in batches))
    assert seen == pairs(data.pixels, data.labels)


@pytest.mark.parametrize("mirror", [False, True])
def test_augmentation_gives_exactly_the_shifts_of_the_edge_padded_image(mirror):
    data = images(1, Window((8, 8), (1, 1)))
    padded = torch.nn.functional.pad(data.pixels.permute(0, 3, 1, 2).float(), (1,) * 4, "replicate")[0].byte()
    expected = [padded[:, y : y + 8, x : x + 8] for y in range(3) for x in range(3)]
    expected += [crop.flip(2) for crop in expected if mirror]
    [(crops, _)] = data.shuffled(400, mirror, torch.Generator().manual_seed(0))
    assert crops.is_contiguous(memory_format=torch.channels_last)
    assert {crop.numpy().tobytes() for crop in crops} == {crop.numpy().tobytes() for crop in expected}


def test_ten_views_are_the_centre_and_corners_and_their_mirrors():
    data = images(3, Window((6, 6), (1, 1)))
    whole = data.pixels.permute(0, 3, 1, 2)
    crops = [whole[..., y : y + 6, x : x + 6] for y, x in [(1, 1), (0, 0), (0, 2), (2, 0), (2, 2)]]
    expected = torch.stack([view for crop in crops for view in (crop, crop.flip(3))], dim=1)
    for count in (1, 2, 10):
        assert torch.equal(torch.cat(list(data.views(count))), expected[:, :count])


def test_statistics_are_of_the_chosen_rows_only():
    data = images(30).of_classes([0, 2])
    assert data.labels.tolist() == [0, 1] * 10
    values = data.pixels[data.rows].view(-1, 3).float()
    torch.testing.assert_close(data.statistics(), (values.mean(0), values.std(0, correction=0)))


@pytest.mark.parametrize("compute", COMPUTES.values(), ids=COMPUTES)
def test_65_images_train_at_batch_64(compute):
    data, net, told = images(65, device=compute.device), new_net(compute), []
    schedule = Schedule(epochs=15.5, batch_size=64, lr=0.02, weight_decay=0.1)
    losses = list(
        train(net, data, schedule, compute, mirror=True, seed=0, progress=lambda *n: told.append(n))
    )
    assert len(losses) == 16
    assert losses[-1] < losses[0] / 2
    assert told[-1] == (31 * 64, 31 * 64)


def test_training_a_component_leaves_the_shared_layers_and_their_statistics_alone():
    compute = COMPUTES["float32"]
    net = new_net(compute).eval()
    before, component = copy.deepcopy(net.state_dict()), net.rear.narrowed([0, 1])
    schedule = Schedule(epochs=1, iterations=3, batch_size=8, lr=0.01, weight_decay=0)
    list(
        train(
            component,
            images(30).of_classes([0, 1]),
            schedule,
            compute,
            mirror=True,
            seed=0,
            frozen=net.shared,
        )
    )
    torch.testing.assert_close(net.state_dict(), before, rtol=0, atol=0)
    assert not torch.equal(component.body[0][0].weight, net.rear.body[0][0].weight)


def test_a_nan_loss_is_divergence():
    compute = COMPUTES["float32"]
    with pytest.raises(DivergedError, match="lower the learning rate"):
        list(train(new_net(compute), images(64), Schedule(5, 16, 1e12, 0.1), compute, mirror=False, seed=0))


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
