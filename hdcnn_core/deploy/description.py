"""`model.json`, which describes an exported model apart from its tensors.

Every later release must read what an earlier one wrote, so a new field needs a default that changes nothing.
"""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any, Self

from hdcnn_core.backbones import Architecture
from hdcnn_core.data.images.transform import ImageTransform
from hdcnn_core.errors import InputError
from hdcnn_core.inference.gate import Gate

DESCRIPTION, FORMAT = "model.json", 1


@dataclass(frozen=True)
class Member:
    """A flat net or an HD-CNN. Its weights are given by the names of their files."""

    base: str
    shared: int | None
    """The number of shared blocks, or None for the backbone's default."""
    fine: dict[int, str]
    """By group index."""
    gate: Gate
    backbone: str | None = None
    """The pretrained weights, if the base net's own file lacks its frozen layers."""


@dataclass(frozen=True)
class Preprocessing:
    """An image is resized to `size`, whitened and cropped. Sizes are (vertical, horizontal)."""

    size: tuple[int, ...]
    zca: str | None
    crop: tuple[int, ...]
    reach: tuple[int, ...]
    """How far a corner crop lies from the central one."""
    views: int | tuple[float, ...]
    """A number of crops, or the scales of dense testing: see `batches.ViewSpec`."""
    whole: bool = False
    levels: tuple[int, int] | None = None
    reduce_large: bool = False

    @property
    def transform(self) -> ImageTransform:
        return ImageTransform((self.size[1], self.size[0]), self.whole, self.levels, self.reduce_large)


@dataclass(frozen=True)
class Description:
    classes: tuple[str, ...]
    preprocessing: Preprocessing
    architecture: Architecture
    members: tuple[Member, ...]
    """The members of an ensemble, whose probabilities are averaged."""
    files: dict[str, str]
    """The SHA-256 of each other file, by its path in the folder."""
    libraries: dict[str, str] = field(default_factory=dict)
    """The version of each library that builds the layers."""
    origin: dict[str, Any] = field(default_factory=dict)
    """The sweep, trial, settings and metrics. Loading does not use them."""

    def as_file(self) -> bytes:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=1).encode() + b"\n"

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (path := folder / DESCRIPTION).is_file():
            raise InputError(f"{folder}: has no {DESCRIPTION}; give a folder that `hdsweep export` wrote")
        try:
            given = json.loads(path.read_bytes())
            if (found := given.pop("format")) > FORMAT:
                raise InputError(f"{path}: has format {found}, from a newer release; upgrade hdcnn-sweeps")
            return cls._of(**_with_tuples(given))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path}: does not describe a model ({error!r}); export it again") from None

    @classmethod
    def _of(cls, preprocessing: Any, architecture: Any, members: Any, **rest: Any) -> Self:
        def member(fine: Any, gate: Any, **rest: Any) -> Member:
            return Member(fine={int(k): name for k, name in fine.items()}, gate=Gate(**gate), **rest)

        read = cls(
            preprocessing=Preprocessing(**preprocessing),
            architecture=Architecture(**architecture),
            members=tuple(member(**fields) for fields in members),
            **rest,
        )
        for path in map(PureWindowsPath, read.files):  # which knows both separators
            if path.anchor or ".." in path.parts:
                raise ValueError(f"{path.as_posix()} lies outside its folder")
        return read


def _with_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_tuples(inner) for name, inner in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
