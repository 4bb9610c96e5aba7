import io
import itertools
import zipfile

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from hdcnn_core.data import open_source
from hdcnn_core.data.images import decode
from hdcnn_core.data.prepare import choose_classes
from hdcnn_core.data.splits import SPLITS, make_splits
from hdcnn_core.errors import InputError
from tests.samples import CLASSES, encode, pictures, prepare, write_data_set, write_parquet


def load(path, classes=None, **options):
    source = open_source(str(path), cache=None)
    return prepare(source, choose_classes(source.classes, classes), **options)


def sizes(data):
    return [len(data[split]) for split in SPLITS]


def contents(data, split):
    return {(image.tobytes(), int(label)) for image, label in zip(*_split(data, split), strict=True)}


def _split(data, split):
    return data["images"][data[split]], data["labels"][data[split]]


def assert_disjoint(data, left_out=0):
    rows = np.concatenate([data[split] for split in SPLITS])
    assert len(set(rows)) == len(rows) == len(data["labels"]) - left_out
    pixels = [{image for image, _ in contents(data, split)} for split in SPLITS]
    assert not any(first & second for first, second in itertools.combinations(pixels, 2))


def test_the_four_splits_of_digits_are_disjoint_and_stratified():
    data = load("digits")
    assert_disjoint(data)
    assert sizes(data) == [1260, 179, 179, 179]
    for split in SPLITS[1:]:
        assert set(np.bincount(data["labels"][data[split]])) <= {17, 18}


@given(st.lists(st.integers(4, 30), min_size=2, max_size=5), st.integers(0, 40), st.randoms())
def test_copies_of_an_image_stay_together_whatever_the_order_of_the_rows(counts, copies, random):
    labels = np.repeat(np.arange(len(counts)), counts)
    rows = [*range(len(labels)), *random.choices(range(len(labels)), k=copies)]

    def carved():
        random.shuffle(rows)
        data = {"images": np.array(rows, np.uint8).reshape(-1, 1, 1, 1), "labels": labels[rows]}
        return data | make_splits(
            [image.tobytes() for image in data["images"]],
            data["labels"],
            list("abcde")[: len(counts)],
            {"train": range(len(rows))},
        )

    first, second = carved(), carved()
    assert_disjoint(first)
    for split in SPLITS:
        assert contents(first, split) == contents(second, split)
        assert set(first["labels"][first[split]]) == set(labels)


@pytest.mark.parametrize(
    ("given_splits", "expected"),
    [
        ({}, [56, 8, 8, 8]),
        ({"test": 3}, [64, 8, 8, 12]),
        ({"validation": 5}, [64, 8, 8, 20]),
        ({"val": 5, "test": 3}, [72, 8, 20, 12]),
    ],
)
def test_a_sources_own_splits_are_kept_and_the_rest_carved(tmp_path, given_splits, expected):
    data = load(write_data_set(tmp_path, train=20, **given_splits))
    assert sizes(data) == expected
    assert_disjoint(data)


def test_an_image_in_several_of_a_sources_splits_stays_in_the_last(tmp_path):
    encoded, labels = pictures(30)
    for split, part in [("train", slice(0, 96)), ("validation", slice(80, 108)), ("test", slice(100, 120))]:
        write_parquet(tmp_path / f"{split}.parquet", encoded[part], labels[part])
    data = load(tmp_path)
    assert sizes(data) == [72, 8, 20, 20]
    assert_disjoint(data, left_out=16 + 8)


def test_a_test_split_without_answers_gives_way_to_validation(tmp_path):
    write_data_set(tmp_path, train=20, valid=5)
    write_parquet(tmp_path / "test-00000-of-00001.parquet", pictures(2)[0], [-1] * 8)
    assert sizes(load(tmp_path)) == [64, 8, 8, 20]


def test_subsets_by_count_name_and_images_a_class(tmp_path):
    write_data_set(tmp_path, train=20, test=3)
    named = load(tmp_path, ["dog", "bee"], per_class=10)
    assert sizes(named) == [16, 2, 2, 6]
    brightness = [named["images"][named["labels"] == label].mean() for label in (0, 1)]
    assert brightness == pytest.approx([30 + 47, 30 + 3 * 47], abs=2)
    assert sizes(load(tmp_path, 3)) == [48, 6, 6, 9]

    def training(data):
        return set.union(*(contents(data, split) for split in SPLITS[:3]))

    assert training(load(tmp_path, per_class=5)) < training(load(tmp_path, per_class=10))


@pytest.mark.slow
def test_layout_and_column_names_do_not_change_the_result(tmp_path):
    encoded, labels = pictures(100)
    write_parquet(tmp_path / "one.parquet", encoded, labels)
    folder = tmp_path / "a b é" / "data"
    for index, part in enumerate((slice(300), slice(300, None))):
        name = f"Train-0000{index}-of-00002-3f9c.parquet"
        coarse = [0] * len(labels[part])
        write_parquet(
            folder / name, encoded[part], labels[part], image="img", label="fine_label", coarse=coarse
        )
    (folder / "._train-00000-of-00002.parquet").write_bytes(b"left by macOS")
    (folder / "README.md").write_text("notes")
    write_parquet(tmp_path / "text.parquet", encoded, [CLASSES[label] for label in labels], names=None)
    for options in ({}, {"per_class": 30}):
        expected = load(tmp_path / "one.parquet", **options)
        np.testing.assert_equal(load(folder.parent, **options), expected)
        np.testing.assert_equal(load(tmp_path / "text.parquet", **options), expected)


@pytest.mark.parametrize(
    ("odd", "shape", "side"), [(1, (9, 8), 8), (60, (10, 15), 10), (60, (300, 230), 224)]
)
@pytest.mark.slow
def test_mixed_sizes_are_scaled_to_the_usual_shorter_side_or_to_data_size(tmp_path, odd, shape, side):
    (small, labels), (other, _) = pictures(50 if odd == 1 else 5), pictures(15, shape=shape)
    write_parquet(tmp_path / "train.parquet", [small[0], *other[:odd], *small[1:]], labels + [0] * odd)
    assert load(tmp_path)["images"].shape[1:] == (side, side, 3)
    assert load(tmp_path, size=12)["images"].shape[1:] == (12, 12, 3)


GOOD, LABELS = pictures(5)
FAULTS = {
    "row 20 of .*train.parquet holds no readable image": {
        "train.parquet": ([*GOOD, GOOD[0][:60]], [*LABELS, 0])
    },
    "row 20 of .* has the label None": {"train.parquet": ([*GOOD, GOOD[0]], [*LABELS, None])},
    "row 0 of .*test.parquet has the label 7": {
        "train.parquet": (GOOD, LABELS),
        "test.parquet": (GOOD[:1], [7]),
    },
    "row 20 of .* has the label -1": {"train.parquet": ([*GOOD, GOOD[0]], [*LABELS, -1], None)},
    "not one whole set of shards": {"train-00000-of-00002.parquet": (GOOD, LABELS)},
    "each hold a data set": {"a/train.parquet": (GOOD, LABELS), "b/train.parquet": (GOOD, LABELS)},
    "extra.parquet belongs to no split": {"train.parquet": (GOOD, LABELS), "extra.parquet": (GOOD, LABELS)},
    "holds no train": {"test.parquet": (GOOD, LABELS)},
    "other columns or class names": {
        "train.parquet": (GOOD, LABELS),
        "test.parquet": (GOOD, LABELS, CLASSES[::-1]),
    },
    "class 'dog' has 3 distinct": {"train.parquet": (GOOD[:15], LABELS[:15])},
}


@pytest.mark.parametrize("message", FAULTS)
def test_faulty_data_is_refused_by_name(tmp_path, message):
    for name, content in FAULTS[message].items():
        write_parquet(tmp_path / name, *content)
    with pytest.raises(InputError, match=message):
        load(tmp_path)


def test_two_label_columns_a_cut_file_and_too_many_pixels_are_refused(tmp_path):
    file = tmp_path / "train.parquet"
    write_parquet(file, GOOD, LABELS, colour=LABELS)
    with pytest.raises(InputError, match="one label column, and has label and colour"):
        load(file)
    write_parquet(file, GOOD, LABELS, label="site")
    pq.write_table(pq.read_table(file).append_column("label", [["cat", "dog"] * 10]), file)
    with pytest.raises(InputError, match="has site and label"):
        load(file)
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(InputError, match="not readable Parquet"):
        load(file)
    with pytest.raises(InputError, match=r"5\.3 GiB, and the home has room for 4"):
        load("digits", size=1024)


@pytest.mark.parametrize(
    ("encoded", "colour"),
    [
        (encode(np.full((2, 2), 0x8000, np.uint16)), (128, 128, 128)),
        (encode(Image.new("L", (2, 2), 7)), (7, 7, 7)),
        (encode(Image.new("RGBA", (2, 2), (255, 0, 0, 0))), (255, 255, 255)),
        (encode(Image.new("RGB", (2, 2), (0, 51, 255)).convert("P")), (0, 51, 255)),
        (encode(Image.new("CMYK", (2, 2), (0, 255, 255, 0)), "TIFF"), (255, 0, 0)),
        (encode(Image.new("RGB", (2, 2), "white").convert("LAB"), "TIFF"), pytest.approx((255,) * 3, abs=1)),
    ],
    ids=["16-bit", "grey", "transparent", "palette", "CMYK", "Lab"],
)
def test_an_image_decodes_to_what_a_viewer_shows(encoded, colour):
    assert decode(encoded).getpixel((0, 0)) == colour


@pytest.mark.slow
def test_pngsuite_loads_and_exif_portraits_are_upright(real_data):
    def decoded(archive):
        with zipfile.ZipFile(io.BytesIO((real_data / archive).read_bytes())) as files:
            return [decode(files.read(name)) for name in files.namelist() if name.endswith((".png", ".jpg"))]

    assert [image.mode for image in decoded("pngsuite-valid.zip")] == ["RGB"] * 161
    portraits = [np.asarray(image.resize((16, 24)), float) for image in decoded("exif-orientation.zip")]
    assert len(portraits) == 8
    assert all(np.abs(portrait - portraits[0]).mean() < 5 for portrait in portraits)


@pytest.mark.slow
def test_cifar100_has_its_known_counts_and_means(real_data):
    data = load(real_data / "cifar100")
    assert len(data["test"]) == 10_000
    assert sizes(data)[:3] == pytest.approx([40_000, 5_000, 5_000], abs=20)
    assert_disjoint(data, left_out=10)  # the publisher's test split repeats ten training images
    assert data["images"][:50_000].mean(axis=(0, 1, 2)) / 255 == pytest.approx(
        [0.5071, 0.4865, 0.4409], abs=1e-4
    )
