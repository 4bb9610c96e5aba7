"""Class folders, and archives of them."""

import io
import os
import re
import shutil
import tempfile
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from hdcnn_core.data.storage import archives
from hdcnn_core.errors import InputError
from tests.samples import (
    CLASSES,
    class_folders,
    encode,
    prepare,
    tar,
    write_data_set,
    write_files,
    zipped,
)

CLEAN = class_folders(train=5, validation=2, test=1)
IMAGE = CLEAN["train/ant/0.png"]


def renamed(rename):
    return {rename(name): content for name, content in CLEAN.items()}


def saved_as(format, suffix, **options):
    return {
        name.replace(".png", suffix): encode(Image.open(io.BytesIO(content)), format, **options)
        for name, content in CLEAN.items()
    }


def turned(content):
    exif = Image.Exif()
    exif[0x0112], exif[0x010E] = 6, "72"
    mistyped = exif.tobytes().replace(b"\x01\x0e\x00\x02", b"\x01\x1a\x00\x02")  # a resolution as text
    return encode(Image.open(io.BytesIO(content)).transpose(Image.Transpose.ROTATE_90), exif=mistyped)


MESSES = {
    "clean": CLEAN,
    "clutter": CLEAN
    | dict.fromkeys([".DS_Store", "train/ant/Thumbs.db", "train/ant/._0.png", "train/desktop.ini"], b"x")
    | dict.fromkeys(
        ["train/.ipynb_checkpoints/a.png", "__MACOSX/train/ant/0.png", "test/ant/@eaDir/0.png"], IMAGE
    ),
    "notes": CLEAN
    | dict.fromkeys(["README", "notes.csv", "train/ant/todo.txt", "train/LICENSE", "facts.parquet"], b"a,b")
    | {"cover.png": IMAGE, "docs/figure.png": IMAGE},
    "split names": renamed(
        lambda n: n.replace("train", "Train").replace("validation", "valid").replace("test", "seg_test")
    ),
    "wrapped": renamed(lambda name: f"my photos/v2/{name}") | {"readme.md": b"hello"},
    "doubled splits": renamed(lambda name: re.sub(r"^(\w+)/", r"seg_\1/seg_\1/", name))
    | {"seg_pred/seg_pred/0.png": IMAGE},
    "sets": renamed(lambda name: name.replace("/", "set/", 1)),
    "class first": renamed(lambda name: re.sub(r"^(\w+)/(\w+)/", r"\2/\1/", name)),
    "ImageNet's names": CLEAN | {"val_annotations.txt": b""},
    "suffixes": renamed(lambda name: name.replace(".png", ".JPG")),
    "no suffixes": renamed(lambda name: name.removesuffix(".png")),
    "file names": renamed(lambda name: name.replace(".png", " café (1).png").replace("/1", "/sub/z1")),
    "BMP": saved_as("BMP", ".bmp"),
    "TIFF": saved_as("TIFF", ".tif"),
    "WebP": saved_as("WEBP", ".webp", lossless=True),
    "EXIF": {name: turned(content) for name, content in CLEAN.items()},
}
PACKINGS = {
    "a.ZIP": zipped,
    "a.tar": tar,
    "b.tar": lambda files: tar(files, "w:xz"),
    "a.tar.gz": lambda files: tar(files, "w:gz"),
}


@pytest.mark.parametrize("packing", [None, *PACKINGS])
@pytest.mark.parametrize("mess", MESSES)
@pytest.mark.slow
def test_mess_and_packing_give_what_clean_parquet_gives(tmp_path, read, mess, packing):
    expected = read(write_data_set(tmp_path / "parquet", train=5, validation=2, test=1))
    path = tmp_path / "messy"
    write_files(path, {packing: PACKINGS[packing](MESSES[mess])} if packing else MESSES[mess])
    assert read(path / (packing or "")) == expected
    assert (expected.classes, expected.splits) == (CLASSES, {"train": 20, "validation": 8, "test": 4})


def test_file_names_do_not_change_what_is_trained_on_and_what_is_unused_is_listed(tmp_path, source):
    clean, messy = (source(write_files(tmp_path / name, MESSES[name])) for name in ("notes", "file names"))
    first, second = (prepare(found, range(4)) for found in (clean, messy))
    np.testing.assert_equal(first["images"][first["fit"]], second["images"][second["fit"]])
    assert set(clean.left_out) == MESSES["notes"].keys() - CLEAN.keys()


def test_accents_are_one_name_however_they_are_stored(tmp_path, read):
    def accented(form):
        return renamed(lambda name: name.replace("bee", unicodedata.normalize(form, "bée bleue")))

    expected = read(write_files(tmp_path / "linux", accented("NFC")))
    from_a_mac = zipped(renamed(lambda name: name.replace("bee", "beXXe bleue")))
    write_files(
        tmp_path, {"mac.zip": from_a_mac.replace(b"beXXe", unicodedata.normalize("NFD", "bée").encode())}
    )
    assert expected.classes[1] == "bée bleue"
    assert read(write_files(tmp_path / "mac", accented("NFD"))) == read(tmp_path / "mac.zip") == expected


def test_links_are_followed_and_a_loop_is_not(tmp_path, read):
    real, linked = write_files(tmp_path / "real", CLEAN), tmp_path / "linked"
    shutil.copytree(real / "train", linked / "train", copy_function=os.symlink)
    for split in ("validation", "test"):
        (linked / split).symlink_to(real / split)
    (linked / "train" / "ant" / "up").symlink_to("..")
    packed = {f".store/{name}": content for name, content in CLEAN.items()} | {"test": ".store/test"}
    packed |= {name: f"../../.store/{name}" for name in CLEAN if not name.startswith("test")}
    assert read(linked) == read(write_files(tmp_path, {"a.tar": tar(packed)}) / "a.tar") == read(real)


def test_a_class_may_be_called_train_and_a_split_may_lack_a_class_or_labels(tmp_path, source):
    flat = {
        name[6:].replace("dog", "train"): content
        for name, content in CLEAN.items()
        if name.startswith("train")
    }
    assert source(write_files(tmp_path / "flat", flat)).classes == ["ant", "bee", "cat", "train"]
    files = {
        re.sub(r"test/\w+/", "test/", name): c for name, c in CLEAN.items() if "validation/bee" not in name
    }
    found = source(write_files(tmp_path / "gaps", files))
    assert (list(found.labels()), found.labels()["validation"].tolist()) == (
        ["train", "validation"],
        [0, 0, 2, 2, 3, 3],
    )
    assert len(found.left_out) == 4


def test_one_image_or_label_changes_both_digests_and_moving_changes_neither(tmp_path, source, read):
    folder = write_files(tmp_path / "here", saved_as("BMP", ".bmp"))
    seen = [(source(folder).digest(), read(folder).digest)]
    folder = folder.rename(tmp_path / "there")
    assert (source(folder).digest(), read(folder).digest) == seen[0]

    image = folder / "train/ant/0.bmp"
    before = image.stat()
    image.write_bytes(image.read_bytes()[:-1] + b"\xff")
    os.utime(image, ns=(before.st_atime_ns, before.st_mtime_ns))  # as `cp -p` and `unzip` do
    seen.append((source(folder).digest(), read(folder).digest))
    image.rename(folder / "train/bee/0.bmp")
    seen.append((source(folder).digest(), read(folder).digest))
    assert [len(set(digests)) for digests in zip(*seen, strict=True)] == [3, 3]


def test_copies_are_counted(tmp_path, read):
    found = read(
        write_files(
            tmp_path / "a", CLEAN | dict.fromkeys(["train/ant/again.png", "test/bee/leak.png"], IMAGE)
        )
    )
    assert (found.copies, found.copies_across_splits, found.conflicting_labels) == (1, 1, 1)


JPEG = encode(np.random.default_rng(0).integers(255, size=(64, 64, 3), dtype=np.uint8), "JPEG")
FAULTS = {
    r"(?s)ant/cut\.jpg holds no.*truncated.*bee/empty\.png holds no": CLEAN
    | {"train/ant/cut.jpg": JPEG[:-900], "validation/bee/empty.png": b""},
    r"test/Ant/0\.png is of the class 'Ant'.*did you mean ant": CLEAN | {"test/Ant/0.png": IMAGE},
    r"ant/1\.HEIC is in a format that is not read": CLEAN | {"train/ant/1.HEIC": b"x"},
    "val and validation .* are both": CLEAN | {"val/ant/0.png": IMAGE},
    "holdout .* names no split": CLEAN | {"holdout/ant/0.png": IMAGE},
    "data in .* one class or a whole": renamed(lambda name: f"data/{name}") | {"figures/0.png": IMAGE},
    "pets in .* one class or a whole": dict.fromkeys(
        ["pets/a/0.png", "pets/b/0.png", "figures/0.png"], IMAGE
    ),
    "train in .* a split or a class": dict.fromkeys(
        ["train/a/0.png", "train/b/0.png", "bus/0.png", "car/0.png", "van/0.png"], IMAGE
    ),
    r"its meta\.csv has": {"x_images_part_1/0.png": IMAGE, "x_images_part_2/0.png": IMAGE, "meta.csv": b""},
    "is no zip, tar, CSV or Parquet": {"a.7z": b"7z"},
    "none called train": {name: content for name, content in CLEAN.items() if "train" not in name},
    "no class folders .* one subfolder per class": {"train/0.png": IMAGE, "test/0.png": IMAGE},
    r"if .*labels\.csv has the labels": {"images/0.png": IMAGE, "masks/0.png": IMAGE, "labels.csv": b""},
    "holds no readable image .*pixels": CLEAN
    | {"train/ant/huge.png": encode(Image.new("1", (14000, 14000)))},
    r"\.\./evil\.png in .*a\.zip leads out": {"a.zip": zipped(CLEAN | {"../evil.png": IMAGE})},
    r"evil\.png in .*a\.tar leads out": {"a.tar": tar(CLEAN | {"/tmp/evil.png": IMAGE})},
    r"link\.png in .*a\.tar leads out": {"a.tar": tar(CLEAN | {"train/ant/link.png": "../../../secret.png"})},
    r"a\.tar cannot be unpacked .*cut short": {"a.tar": tar(CLEAN)[: 1024 * 9]},
    r"a\.zip cannot be unpacked": {"a.zip": zipped(CLEAN)[:-40]},
    r"a\.tgz cannot be unpacked": {"a.tgz": tar(CLEAN, "w:gz")[:-400]},
}


@pytest.mark.parametrize("message", FAULTS)
def test_faulty_data_is_refused_by_name(tmp_path, read, message):
    folder, [first, *others] = write_files(tmp_path / "data", FAULTS[message]), FAULTS[message]
    with pytest.raises(InputError, match=message):
        read(folder if others else folder / first)


@pytest.mark.parametrize("method", ["DEFLATED", "BZIP2", "LZMA", "ZSTANDARD"])
def test_a_damaged_image_in_a_zip_is_named_whatever_compressed_it(tmp_path, read, method):
    content, name = zipped(CLEAN, getattr(zipfile, f"ZIP_{method}")), b"train/ant/0.png"
    start = content.index(name) + len(name)  # the compressed bytes follow the name
    write_files(tmp_path, {"a.zip": content[:start] + b"\xff" * 16 + content[start + 16 :]})
    with pytest.raises(InputError, match=r"train/ant/0\.png"):
        read(tmp_path / "a.zip")


@pytest.mark.parametrize("closed", ["outer", "outer/data/train", "outer/data/train/ant"])
def test_a_folder_that_can_be_listed_and_not_entered_is_an_error(source, closed):
    files = CLEAN | {"train/ant/more/0.png": IMAGE}
    with tempfile.TemporaryDirectory() as top:  # only its owner can reach `tmp_path`
        data, user = write_files(Path(top, "outer/data"), files), os.geteuid()
        Path(top).chmod(0o755)
        Path(top, closed).chmod(0o444)
        os.seteuid(user or 65534)  # root may enter any folder
        try:
            with pytest.raises(PermissionError, match=closed):
                source(data)
        finally:
            os.seteuid(user)


@pytest.mark.parametrize("packing", ["a.ZIP", "a.tar.gz"])
def test_an_archive_that_unpacks_too_far_is_refused_and_leaves_nothing(
    tmp_path, source, monkeypatch, packing
):
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED", 2**20)
    write_files(tmp_path, {packing: PACKINGS[packing](CLEAN | {"zeros": bytes(2**22)})})
    with pytest.raises(InputError, match="100 times its size"):
        source(tmp_path / packing)
    assert not list(tmp_path.glob(".cache/*"))
