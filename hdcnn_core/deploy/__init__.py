"""Loads and runs exported models. Torch is imported only when a model is loaded."""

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
    """An image's most likely class, and that class's probability."""

    path: str
    label: str
    probability: float


def load(model: str | Path, *, precision: Precision | None = None, trust_code: bool = False) -> Predictor:
    """Load an exported model, on a GPU if there is one.

    Args:
        model: A folder that `hdsweep export` wrote.
        precision: "float32", "bfloat16", or "int8" on a CPU with AVX-512 VNNI. None is bfloat16 where the
            device supports it natively, and otherwise float32.
        trust_code: Allow a model with a user's own backbone, whose Python code runs when it is loaded.

    Raises:
        InputError: The folder is no intact model, holds untrusted code, or the precision is unavailable.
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
    """Classify image files, as `hdsweep predict` does.

    Args:
        model: A folder that `hdsweep export` wrote.
        paths: One or more image files, or folders to search for images.
        precision: As in `load`.
        trust_code: As in `load`.

    Returns:
        A lazy iterator with one `Prediction` per image, in order, or `Unreadable` for a damaged file.
    """
    pictures = pictures_in([paths] if isinstance(paths, str | Path) else paths)
    return load(model, precision=precision, trust_code=trust_code).classify(pictures)
