"""A CSV of paths and labels."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdcnn_core.errors import InputError
from hdcnn_core.text import as_text
from tests.samples import class_folders, write_files

FILES = {name.replace("bee", "bée"): content for name, content in class_folders(train=3).items()}
ROWS = [(name, name.split("/")[1]) for name in FILES]


def table(line="{},{}", header="path,label"):
    return "\n".join([*filter(None, [header]), *(line.format(*row) for row in ROWS)]) + "\n"


SAVED = {
    "plain": table(),
    "Excel": table().replace("\n", "\r\n").encode("cp1252"),
    "BOM": table().encode("utf-8-sig"),
    "Unicode text": table("{}\t{}", "path\tlabel").encode("utf-16"),
    "old Mac": table().replace("\n", "\r"),
    "semicolons": "sep=;\n" + table("0,5;{};{}", "Score, final;File Name;Class"),
    "title and gaps": "My photos,,\n,,\n" + table("{},{},\n", "Image , Label ,") + ",,\n",
    "units": table(header="path,label\n(file),(name)"),
    "no header": table("{1},{0}", None),
    "quotes and spaces": table('"{}", " {} "'),
    "index and own name": table("7,{},{}", ",filename,species"),
    "fine and coarse": table("{},x,{}", "img,label,fine_label"),
    "Windows paths": table(".\\{},{}").replace("/", "\\"),
    "unusual split column": table("{},{},train", "filepaths,labels,data set"),
    "split column": table("{},{},Training", "path,animal,Split"),
}


@pytest.mark.parametrize("saved", SAVED)
def test_it_gives_what_the_folders_give(tmp_path, read, saved):
    folder = write_files(tmp_path / "data", FILES | {"labels.csv": SAVED[saved]})
    assert read(folder / "labels.csv") == read(folder)


def test_whole_numbers_are_one_label_with_or_without_a_point(tmp_path, source):
    lines = [f"{name},{number % 2}{'.0' * (number % 3 == 0)}" for number, name in enumerate(FILES)]
    folder = write_files(tmp_path / "data", FILES | {"a.csv": "\n".join(lines)})
    assert source(folder / "a.csv").classes == ["0", "1"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (table("{},{},x", "path,label,category"), "one label column, and has label and category"),
        (table("{},{},x", "path,species,colour"), "has species and colour"),
        (table("{0},{0},{1}", "image,mask,label"), "images in image and mask"),
        (
            table() + "gone.png,ant\n" + ROWS[0][0] + ",\n",
            r"(?s)line 14 names 'gone.png'.*line 15 has no label",
        ),
        (table() + ROWS[0][0] + ",ant, red\n", "line 14 has more cells"),
        (table() + ROWS[0][0] + ",Ant\n", "labels 'Ant' and 'ant'"),
        (table() + ROWS[0][0] + ",ant.\n", "labels 'ant' and 'ant.'"),
        (table() + ROWS[0][0] + ",#N/A\n", "line 14 has no label"),
        (table().replace(",ant", ',"ant', 1), "close the quote"),
        (table(header="path,label\ngone.HEIC,owl"), "line 2 names 'gone.HEIC'"),
        (table("1,{},{}"), "header .* does not match"),
        (table("{},{},test", "path,label,split"), "none in train"),
        (table("{},{},fold1", "path,label,split"), "line 2 has no split"),
        ("id,label\n1,cat\n", "no line with an image and a label"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_refused(tmp_path, source, content, message):
    with pytest.raises(InputError, match=message):
        source(write_files(tmp_path / "data", FILES | {"a.csv": content}) / "a.csv")


@given(st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=30))
def test_utf_8_is_never_taken_for_anything_else(label):
    assert as_text(f"path,label\na.png,{label}\n".encode()) == f"path,label\na.png,{label}\n"
