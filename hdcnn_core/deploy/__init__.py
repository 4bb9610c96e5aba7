"""Exported models: their folder, and how they run. Torch is imported only once one is loaded."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from hdcnn_core.data.images.parallel import Unreadable
from hdcnn_core.deploy.inputs import pictures_in
from hdcnn_core.deploy.package import Package
from hdcnn_core.paths import user_path

if TYPE_CHECKING:
    from hdcnn_core.deploy.predictor import Predictor

__all__ = ["Precision", "Prediction", "Unreadable", "load", "predict"]

Precision = Literal["float32", "bfloat16", "int8"]


class Prediction(NamedTuple):
    path: str
    label: str
    probability: float


def load(model: str | Path, *, precision: Precision | None = None, trust_code: bool = False) -> Predictor:
    """Open a folder that `hdsweep export` wrote, on the device and at the precision that a sweep would use.

    A model with a user's own backbone holds code, and is refused without `trust_code`.
    """
    package = Package.open(user_path(model), trust_code)
    from hdcnn_core.deploy.predictor import Predictor  # after any refusal, since torch takes seconds

    return Predictor.at(package, precision)


def predict(
    model: str | Path,
    paths: str | Path | Iterable[str | Path],
    *,
    precision: Precision | None = None,
    trust_code: bool = False,
) -> Iterator[Prediction | Unreadable]:
    """Classify these files and the images below these folders, as `hdsweep predict` does."""
    pictures = pictures_in([paths] if isinstance(paths, str | Path) else paths)
    return load(model, precision=precision, trust_code=trust_code).classify(pictures)
