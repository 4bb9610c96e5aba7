"""Tiny ImageNet and ILSVRC-2012, as published. In each, `val` is flat and labelled by a list."""

import io
import posixpath
import re
from collections import Counter
from pathlib import Path

from hdcnn_core.data.readers.file_list import Entry, FileListSource
from hdcnn_core.data.storage.archives import unpacked
from hdcnn_core.data.storage.files import File, Tree
from hdcnn_core.errors import InputError
from hdcnn_core.text import as_text

TRAINING = re.compile(r"(^|/)(?P<wnid>n\d{8})_\d+\.jpeg$", re.IGNORECASE)
VALIDATION = re.compile(r"ILSVRC2012_val_(?P<number>\d{8})\.jpeg$", re.IGNORECASE)
PACKED = re.compile(r"(^|/)(ILSVRC2012_(img_train|img_val|devkit_t12)|n\d{8})\.tar(\.gz)?$")


def tiny_imagenet(tree: Tree) -> FileListSource | None:
    if not ((listing := _named(tree, "val_annotations.txt")) and (entries := _training(tree))):
        return None
    answers = _first_two_columns(listing)
    for path, file in tree.items():
        if re.fullmatch(r"val_\d+\.jpeg", name := posixpath.basename(path), re.IGNORECASE):
            if name not in answers:
                raise InputError(f"data.source: {listing.name} has no line for {file.name}; fetch it again")
            entries.append(Entry("validation", answers[name], path, file))
    words = _first_two_columns(glossary) if (glossary := _named(tree, "words.txt")) else {}
    names = {e.label: words.get(e.label, e.label).partition(",")[0] for e in entries}
    uses = Counter(names.values())
    return FileListSource(
        entries, tree, {id_: name + f" ({id_})" * (uses[name] > 1) for id_, name in names.items()}
    )


def ilsvrc(tree: Tree, cache: Path) -> FileListSource | None:
    """Return ILSVRC-2012 as published, or None. A copy sorted into class folders is read as any other."""
    folders = {posixpath.basename(posixpath.dirname(path)) for path in tree if TRAINING.search(path)}
    flat = folders and any(VALIDATION.search(p) and folders.isdisjoint(p.split("/")) for p in tree)
    if not (flat or any(map(PACKED.search, tree))):
        return None
    tree = dict(tree)
    for _ in range(2):  # the training tar holds one tar per class
        for path in [path for path in tree if PACKED.search(path)]:
            tree |= {f"{path}/{name}": file for name, file in unpacked(tree.pop(path), cache).items()}
    entries = _training(tree)
    numbered = {int(match["number"]): path for path in tree if (match := VALIDATION.search(path))}
    answers = _ground_truth(tree, tree[next(iter(numbered.values()))]) if numbered else []
    for number, path in numbered.items():
        if not 0 < number <= len(answers):
            raise InputError(f"data.source: the devkit has no label for {tree[path].name}; fetch it again")
        entries.append(Entry("validation", answers[number - 1], path, tree[path]))
    return FileListSource(entries, tree)


def _training(tree: Tree) -> list[Entry]:
    """Return the training images. One that is there both packed and unpacked counts once."""
    found = {posixpath.basename(p): (match["wnid"], p) for p in tree if (match := TRAINING.search(p))}
    return [Entry("train", wnid, path, tree[path]) for wnid, path in found.values()]


def _ground_truth(tree: Tree, image: File) -> list[str]:
    """Return each validation image's class. The list has the devkit's IDs, not sorted positions."""
    from scipy.io import loadmat

    meta, truth = _named(tree, "meta.mat"), _named(tree, "ILSVRC2012_validation_ground_truth.txt")
    if not (meta and truth):
        raise InputError(
            f"data.source: {image.name} has no label; put ILSVRC2012_devkit_t12.tar.gz in the folder"
        )
    synsets = loadmat(io.BytesIO(meta.read()), squeeze_me=True)["synsets"]
    wnids = {int(synset["ILSVRC2012_ID"]): str(synset["WNID"]) for synset in synsets}
    return [wnids[int(number)] for number in truth.read().split()]


def _named(tree: Tree, name: str) -> File | None:
    return next((file for path, file in tree.items() if posixpath.basename(path) == name), None)


def _first_two_columns(file: File) -> dict[str, str]:
    rows = (line.split("\t") for line in as_text(file.read()).splitlines())
    return {row[0]: row[1] for row in rows if row[1:]}
