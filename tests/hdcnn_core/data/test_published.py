"""Data sets in their publishers' layouts."""

import gzip
import hashlib
import io
import pickle
import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from hdcnn_core.data.readers import arrays
from hdcnn_core.data.splits import SPLITS
from hdcnn_core.errors import InputError
from tests.samples import encode, pictures, prepare, tar, write_files

PIXELS = np.random.default_rng(0).integers(256, size=(12, 32, 32, 3), dtype=np.uint8)
LABELS = [0, 1] * 6


def loaded(found, split):
    rows = np.arange(len(found.labels()[split]))
    return np.stack([np.asarray(picture.load()) for picture in found.pictures(split, rows)])


def trust(monkeypatch, release, files):
    """The real files are not at hand, so stand-ins take their checksums' place."""
    for name, content in files.items():
        monkeypatch.setitem(release.checksums, name, hashlib.md5(content).hexdigest())


def test_the_checksums_are_torchvisions():
    from torchvision import datasets

    for release, theirs in ((arrays.CIFAR_10, datasets.CIFAR10), (arrays.CIFAR_100, datasets.CIFAR100)):
        meta = (theirs.meta["filename"], theirs.meta["md5"])
        assert release.checksums == dict([*theirs.train_list, *theirs.test_list, meta])
    assert arrays.FASHION_MNIST.checksums == dict(datasets.FashionMNIST.resources)


@pytest.mark.parametrize(("release", "fine"), [(arrays.CIFAR_10, ""), (arrays.CIFAR_100, "fine_")])
def test_cifar_is_opened_only_with_the_publishers_checksums(tmp_path, source, monkeypatch, release, fine):
    *batches, meta = release.checksums
    batch = {"data": PIXELS.transpose(0, 3, 1, 2).reshape(12, -1), f"{fine}labels": LABELS}
    files = dict.fromkeys(batches, pickle.dumps(batch)) | {
        meta: pickle.dumps({f"{fine}label_names": ["b", "a"]})
    }
    folder = write_files(tmp_path / "cifar", files)
    write_files(tmp_path, {"cifar.tar.gz": tar({f"cifar/{name}": files[name] for name in files}, "w:gz")})
    with monkeypatch.context() as patch:
        patch.setattr(pickle, "loads", None)
        with pytest.raises(InputError, match="checksum differs"):
            source(folder)
    trust(monkeypatch, release, files)
    for found in (source(folder), source(tmp_path / "cifar.tar.gz")):
        assert (found.classes, found.labels()["train"].tolist()) == (["b", "a"], LABELS * (len(batches) - 1))
        np.testing.assert_equal(loaded(found, "test"), PIXELS)


def test_fashion_mnist(tmp_path, source, monkeypatch):
    grey = PIXELS[:, :28, :28, 0]
    images = gzip.compress(np.array([2051, 12, 28, 28], ">u4").tobytes() + grey.tobytes())
    labels = gzip.compress(np.array([2049, 12], ">u4").tobytes() + bytes(LABELS))
    files = {name: images if "images" in name else labels for name in arrays.FASHION_MNIST.checksums}
    trust(monkeypatch, arrays.FASHION_MNIST, files)
    found = source(write_files(tmp_path / "raw", files))
    assert (found.classes[1], found.labels()["test"].tolist()) == ("Trouser", LABELS)
    np.testing.assert_equal(loaded(found, "train")[..., 2], grey)


def test_ilsvrc_packed_unpacked_and_sorted_into_folders_are_one_data_set(tmp_path, read):
    wnids, (encoded, labels) = ["n01440764", "n02119789", "n03000134"], pictures(3, classes=3)
    ids = [3, 1, 2]  # not in the order of the names
    synsets = np.array(
        [*zip(ids, wnids, strict=True), (1001, "n00001740")], [("ILSVRC2012_ID", "O"), ("WNID", "O")]
    )
    savemat(meta := io.BytesIO(), {"synsets": synsets})
    truth = "".join(f"{ids[label]}\n" for label in labels[::-1]).encode()
    devkit = {"kit/data/meta.mat": meta.getvalue(), "kit/data/ILSVRC2012_validation_ground_truth.txt": truth}
    train = {w: {f"{w}_{n}.JPEG": encoded[n] for n in range(label, 9, 3)} for label, w in enumerate(wnids)}
    val = {f"ILSVRC2012_val_{n:08}.JPEG": content for n, content in enumerate(encoded[::-1], 1)}
    folders = {f"train/{w}/{name}": content for w in wnids for name, content in train[w].items()}
    flat = folders | {f"val/{name}": content for name, content in val.items()}
    packed = {
        "ILSVRC2012_img_train.tar": tar({f"{w}.tar": tar(train[w]) for w in wnids}),
        "ILSVRC2012_img_val.tar": tar(val),
        "ILSVRC2012_devkit_t12.tar.gz": tar(devkit, "w:gz"),
    }
    ordered = {f"val/{wnids[label]}/{name}": val[name] for name, label in zip(val, labels[::-1], strict=True)}
    expected = read(write_files(tmp_path / "sorted", folders | ordered))
    assert (expected.classes, expected.splits) == (wnids, {"train": 9, "validation": 9})
    assert read(write_files(tmp_path / "packed", packed)) == expected
    assert read(write_files(tmp_path / "unpacked", flat | devkit)) == expected
    assert read(write_files(tmp_path / "both", folders | ordered | packed)) == expected
    with pytest.raises(InputError, match=r"00001\.JPEG has no label; put ILSVRC2012_devkit"):
        read(write_files(tmp_path / "no kit", flat))


@pytest.mark.slow
def test_tiny_imagenet_has_its_known_counts_and_labels(tmp_path, real_data, source, read):
    shutil.unpack_archive(archive := real_data / "tiny-imagenet-sample.zip", folder := tmp_path / "tiny")
    write_files(folder, {"tiny-imagenet-200/test/images/test_0.JPEG": encode(PIXELS[0])})
    found = read(archive)
    assert found == read(folder)
    assert (found.splits, found.sizes) == ({"train": 480, "validation": 400}, {"64×64": 880})
    assert found.classes[:3] == ["bullfrog", "Egyptian cat", "basketball"]
    lines = (folder / "tiny-imagenet-200/val/val_annotations.txt").read_text().splitlines()
    frogs = {line.split()[0] for line in lines if "n01641577" in line}
    rows = np.flatnonzero(source(folder).labels()["validation"] == 0)
    assert {
        picture.name.rpartition("/")[2] for picture in source(folder).pictures("validation", rows)
    } == frogs


@pytest.mark.slow
def test_crc_patches_are_the_authors(real_data, source):
    found = source(real_data / "crc-sample.zip")
    labels, slides = found.labels()["train"], np.array(found.groups(None)["train"])
    assert np.bincount(labels).tolist() == [968, 284, 431, 116]
    patches, differences = loaded(found, "train").astype(float), []
    with zipfile.ZipFile(real_data / "crc-reference-patches.zip") as theirs:
        for name in theirs.namelist():
            kind, slide, number = name.removesuffix(".jpeg").replace("/img", "_").split("_")
            ours = patches[(labels == found.classes.index(kind)) & (slides == slide)][int(number) - 1]
            differences.append(np.abs(ours - np.asarray(Image.open(theirs.open(name)))).mean())
    assert len(differences) == 56
    assert np.mean(differences) < 5.5  # JPEG explains 4.7, and one pixel off would be 15
    assert max(differences) < 8


@pytest.mark.parametrize(("group", "sides"), [(None, 8), (False, 32)])
@pytest.mark.slow
def test_crc_is_split_by_source_image_unless_the_papers_way_is_asked_for(real_data, source, group, sides):
    found = source(real_data / "crc-sample.zip")
    data, slides = prepare(found, range(4), group=group), np.array(found.groups(None)["train"])
    assert sum(len(set(slides[data[split]])) for split in SPLITS) == pytest.approx(sides, rel=0.1)
    assert set(data["labels"][data["fit"]]) == {0, 1, 2, 3}
