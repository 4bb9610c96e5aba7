"""A data set's name and sizes, as the reports of the built-in studies show them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Self

from sweeps.config.settings import Data, Settings
from sweeps.engine.store import Artifact
from sweeps.studies.hdcnn.resampling import fold_count


@dataclass(frozen=True, order=True)
class DataSet:
    classes: int
    train: int
    """The number of images that the nets were trained on."""
    validation: int
    test: int
    name: str
    digest: str = ""

    @classmethod
    def of(cls, settings: Settings, data: Artifact) -> Self:
        sizes, classes = data.result["splits"], len(data.result["classes"])
        train = sizes["fit"] + sizes["held_out"] * settings.base.held_out
        validation = sizes["validation"]
        if (folds := fold_count(settings, data)) > 1:
            validation += sizes["fit"] + sizes["held_out"]
            train = validation - validation // folds
        return cls(classes, train, validation, sizes["test"], _data_name(settings.data), data.digest)

    @property
    def per_class(self) -> float:
        return self.train / self.classes


def _data_name(data: Data) -> str:
    name, classes = PurePath(data.source).name or data.source, data.classes
    parts = {
        f"{classes} classes" if isinstance(classes, int) else _some(classes or ()): classes,
        f"{data.per_class} per class": data.per_class,
        f"{data.size} px": data.size,
    }
    subset = ", ".join(filter(parts.get, parts))
    return f"{name} ({subset})" if subset else name


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + f" and {len(names) - 3} more" * (len(names) > 3)
