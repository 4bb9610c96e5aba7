"""Reads a folder of class folders, or of splits that each hold them. An ambiguous layout is refused."""

import mimetypes
import posixpath
import re

from hdcnn_core.data.images import SUFFIXES, is_image
from hdcnn_core.data.readers.file_list import Entry, FileListSource
from hdcnn_core.data.source import split_named
from hdcnn_core.data.storage.files import File, Tree
from hdcnn_core.errors import InputError

UNSUPPORTED = {
    ".heic",
    ".heif",
    ".avif",
    ".jxl",
    ".jp2",
    ".dcm",
    ".dng",
    ".cr2",
    ".cr3",
    ".nef",
    ".arw",
    ".svs",
}
"""Image formats that are not supported. They raise an error, so that no image is silently dropped."""
NO_CLASS = {"images", "imgs", "masks"}

Folder = dict[str, str]
"""The images below a folder: a map from the path within it to the path in the tree."""
Folders = dict[str, Folder]


def class_folders(tree: Tree, name: str) -> FileListSource:
    folder = {path: path for path, file in tree.items() if may_be_image(path, file)}
    while len(children := _children(folder)) == 1:
        [folder] = children.values()
    splits = _splits(children, name)
    labels = [label.lower() for classes in splits.values() for label in classes]
    tables = [path for path in tree if path.lower().endswith((".csv", ".tsv"))]
    if (
        not labels
        or NO_CLASS.intersection(labels)
        or (tables and any(re.search("images?_(part|\\d)", label) for label in labels))
    ):
        remedy = "give a folder with one subfolder per class"
        if tables:
            remedy = f"if its {tables[0]} has the labels, give that file, unpacked"
        raise InputError(f"data.source: {name} holds no class folders of images, and no Parquet; {remedy}")
    entries = [
        Entry(split, label, path, tree[path])
        for split, classes in splits.items()
        for label, images in classes.items()
        for path in images.values()
    ]
    if unsupported := [entry.file.name for entry in entries if _suffix(entry.path) not in ("", *SUFFIXES)]:
        remedy = "is in a format that is not read; save it as PNG, JPEG, BMP, TIFF or WebP"
        raise InputError("\n".join(f"data.source: {file} {remedy}" for file in unsupported))
    return FileListSource(entries, tree)


def may_be_image(path: str, file: File) -> bool:
    if not (suffix := _suffix(path)):
        return file.size > 0 and is_image(file.read())
    return (
        suffix in SUFFIXES
        or suffix in UNSUPPORTED
        or mimetypes.types_map.get(suffix, "").startswith("image/")
    )


def _suffix(path: str) -> str:
    return posixpath.splitext(path)[1].lower()


def _children(folder: Folder) -> Folders:
    children: Folders = {}
    for within, path in folder.items():
        child, _, rest = within.partition("/")
        if rest:
            children.setdefault(child, {})[rest] = path
    return children


def _splits(children: Folders, name: str) -> dict[str, Folders]:
    """Return each split's class folders. A `train` folder that holds only images is a class of vehicles."""
    inner = {child: _subfolders(child, folder) for child, folder in children.items()}
    if any(split_named(child) and len(classes) > 1 for child, classes in inner.items()):
        return _splits_of_classes(children, inner, name)
    kinds = set(map(split_named, children))
    if None not in kinds and len(kinds) != 1:  # `bullet_train` and `steam_train` are classes, but not `test`
        return {}
    if all(below and all(map(split_named, below)) for below in inner.values()):
        return _classes_of_splits(inner, name)
    images = sum(map(len, children.values()))
    alone = sum(map(bool, inner.values())) == 1  # in having subfolders
    for child, below in inner.items():
        if len(below) > 1 and (
            len({*map(split_named, below)} - {None}) > 1 or (alone and 2 * len(children[child]) > images)
        ):
            raise InputError(
                f"data.source: {child} in {name} could be one class or a whole data set; "
                "give that folder, or put its images straight into it"
            )
    return {"train": children}


def _subfolders(child: str, folder: Folder) -> Folders:
    """Return a folder's subfolders, skipping the second `train` of `train/train/cat`."""
    below = _children(folder)
    while (
        split_named(child)
        and len(below) == 1
        and split_named(only := next(iter(below))) == split_named(child)
    ):
        below = _children(below[only])
    return below


def _splits_of_classes(children: Folders, inner: dict[str, Folders], name: str) -> dict[str, Folders]:
    named = _split_folders(children, name)
    others = sorted(children.keys() - named.values())
    if (
        len(named) == 1
        and len(others) > 1
        and sum(len(children[o]) for o in others) > len(children[named["train"]])
    ):
        raise InputError(
            f"data.source: {named['train']} in {name} could be a split or a class; "
            "give that folder, or put its images straight into it"
        )
    for child in others:
        if inner[child].keys() & inner[named["train"]].keys():
            raise InputError(
                f"data.source: {child} in {name} holds classes, but names no split; "
                "call it train, val or test, or move it away"
            )
    return {split: inner[child] for split, child in named.items()}


def _classes_of_splits(inner: dict[str, Folders], name: str) -> dict[str, Folders]:
    splits: dict[str, Folders] = {}
    for label, below in inner.items():
        for split, child in _split_folders(below, f"{label} in {name}").items():
            splits.setdefault(split, {})[label] = below[child]
    return splits


def _split_folders(children: Folders, name: str) -> dict[str, str]:
    """Return the name of each split's folder."""
    named: dict[str, str] = {}
    for child in children:
        if (split := split_named(child)) and named.setdefault(split, child) != child:
            raise InputError(f"data.source: {named[split]} and {child} in {name} are both {split}; keep one")
    if "train" not in named:
        raise InputError(f"data.source: {name} has splits, but none called train; rename one")
    return named
