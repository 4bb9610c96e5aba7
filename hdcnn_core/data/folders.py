"""A folder of class folders, or of splits that each hold them."""

import mimetypes
import posixpath
from collections.abc import Iterator

from hdcnn_core.data.files import File, Tree
from hdcnn_core.data.images import SUFFIXES, is_image
from hdcnn_core.data.listed import Entry, Listed
from hdcnn_core.data.source import split_named
from hdcnn_core.errors import InputError

UNREAD = {".heic", ".heif", ".avif", ".jxl", ".jp2", ".dcm", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".svs"}
"""Images that are not read. Taking them for notes would drop them unseen."""

Folder = dict[str, str]
"""The images below a folder: by path within it, their path in the tree."""


def class_folders(tree: Tree, name: str) -> Listed:
    folder = {path: path for path, file in tree.items() if _may_be_image(path, file)}
    while len(children := _children(folder)) == 1:
        [folder] = children.values()
    tables = [file.name for path, file in tree.items() if path.lower().endswith((".csv", ".tsv"))]
    splits = _splits(children, name) if children else {}
    entries = [entry for split, classes in splits.items() for entry in _entries(split, classes, tree)]
    if not entries or (tables and any(entry.label.lower() == "images" for entry in entries)):
        remedy = (
            f"if {tables[0]} has the labels, give that file"
            if tables
            else "give a folder that has one a class"
        )
        raise InputError(f"data.source: {name} holds no class folders of images, and no Parquet; {remedy}")
    if unread := [entry.file.name for entry in entries if _suffix(entry.path) not in {"", *SUFFIXES}]:
        remedy = "is in a format that is not read; save it as PNG, JPEG, BMP, TIFF or WebP"
        raise InputError("\n".join(f"data.source: {file} {remedy}" for file in unread))
    return Listed(entries, tree)


def _may_be_image(path: str, file: File) -> bool:
    if not (suffix := _suffix(path)):
        return file.size > 0 and is_image(file.read())
    return suffix in SUFFIXES or suffix in UNREAD or mimetypes.types_map.get(suffix, "").startswith("image/")


def _suffix(path: str) -> str:
    return posixpath.splitext(path)[1].lower()


def _children(folder: Folder) -> dict[str, Folder]:
    children: dict[str, Folder] = {}
    for within, path in folder.items():
        child, _, rest = within.partition("/")
        if rest:
            children.setdefault(child, {})[rest] = path
    return children


def _splits(children: dict[str, Folder], name: str) -> dict[str, dict[str, Folder]]:
    """Each split's class folders. A folder called `train` that holds only images is a class of vehicles."""
    inner = {child: _children(folder) for child, folder in children.items()}
    if not any(split_named(child) and len(classes) > 1 for child, classes in inner.items()):
        return {} if all(map(split_named, children)) and _has_own_splits(children) else {"train": children}
    named: dict[str, str] = {}
    for child in children:
        if (split := split_named(child)) and named.setdefault(split, child) != child:
            raise InputError(f"data.source: {named[split]} and {child} in {name} are both {split}; keep one")
    if "train" not in named:
        raise InputError(f"data.source: {name} has splits, but none called train; rename one")
    for child in children.keys() - named.values():
        if inner[child].keys() & inner[named["train"]].keys():
            raise InputError(
                f"data.source: {child} in {name} holds classes, but names no split; "
                "call it train, val or test, or move it away"
            )
    return {split: inner[child] for split, child in named.items()}


def _has_own_splits(children: dict[str, Folder]) -> bool:
    """`bullet_train` and `steam_train` are two classes; `train` and `test` are not."""
    return len(set(map(split_named, children))) > 1


def _entries(split: str, classes: dict[str, Folder], tree: Tree) -> Iterator[Entry]:
    for label, images in classes.items():
        yield from (Entry(split, label, path, tree[path]) for path in images.values())
