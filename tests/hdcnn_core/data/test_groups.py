import hashlib

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdcnn_core.data.splits import SPLITS, make_splits
from hdcnn_core.errors import InputError
from tests.samples import CLASSES, pictures, prepare, write_files, write_parquet


def carved(contents, labels, groups):
    images = [hashlib.sha256(b"%d" % content).digest() for content in contents]
    names = list(map(str, range(max(labels) + 1)))
    return make_splits(images, np.array(labels), names, {"train": range(len(labels))}, list(map(str, groups)))


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 30)), max_size=80), st.randoms())
def test_groups_and_copies_stay_on_one_side_and_fit_has_every_class(more, random):
    rows = [(label, 100 + n) for label in range(3) for n in range(5)] + more
    rows = [(content, *row) for content, row in enumerate(rows)]
    rows += [(content, label, random.randrange(30)) for content, label, _ in rows[15:][:3]]

    def sides():
        random.shuffle(rows)
        splits = carved(*zip(*rows, strict=True))
        return {split: sorted(rows[row] for row in splits[split]) for split in SPLITS}

    found = sides()
    assert found == sides()
    assert sorted(row for some in found.values() for row in some) == sorted(rows)
    for field in (0, 2):
        values = [{row[field] for row in some} for some in found.values()]
        assert sum(map(len, values)) == len(set().union(*values))
    assert all(found.values())
    assert {label for _, label, _ in found["fit"]} == {0, 1, 2}


def test_with_many_groups_each_split_has_its_share_of_each_class():
    random = np.random.default_rng(0)
    groups = random.integers(200, size=5000)
    labels = np.where(random.random(5000) < 0.7, groups % 5, random.integers(4, size=5000))
    splits = carved(range(5000), labels, groups)
    for split in SPLITS[1:]:
        assert np.bincount(labels[splits[split]]) / np.bincount(labels) == pytest.approx([0.1] * 5, abs=0.03)


def test_too_few_groups_are_refused():
    with pytest.raises(InputError, match=r"fall into 3 group\(s\), and 4 splits"):
        carved(range(12), [0, 1] * 6, [0, 1, 2] * 4)


def test_a_group_is_a_column_or_a_part_of_the_path(tmp_path, source):
    encoded, labels = pictures(20)
    patients = [number // 8 for number in range(80)]
    names = [
        f"{CLASSES[c]}/patient{p}_{n}.png" for n, (c, p) in enumerate(zip(labels, patients, strict=True))
    ]
    lines = [f"{name},{name[:3]},{patient}" for name, patient in zip(names, patients, strict=True)]
    folder = write_files(tmp_path / "a", dict(zip(names, encoded, strict=True)))
    write_files(folder, {"a.csv": "\n".join(["path,kind,Patient ID", *lines])})
    write_parquet(file := tmp_path / "train.parquet", encoded, labels)
    pq.write_table(pq.read_table(file).append_column("patient", [patients]), file)

    def test_images(path, group):
        data = prepare(source(path, group), range(4), group=group)
        return sorted(image.tobytes() for image in data["images"][data["test"]])

    assert (
        test_images(folder, r"patient(\d+)")
        == test_images(folder / "a.csv", "patient id")
        == test_images(file, "patient")
    )
    assert test_images(file, "patient") != test_images(file, None)
    for path, group in [
        (folder, "slide"),
        (folder, "("),
        (folder, r"(\d)_(\d)"),
        (file, "slide"),
        ("digits", "writer"),
    ]:
        with pytest.raises(InputError, match=r"data\.group"):
            test_images(path, group)
