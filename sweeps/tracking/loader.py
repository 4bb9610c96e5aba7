"""The module that MLflow imports to load a logged model. Each model has a copy, so nothing is pickled."""

import base64
from functools import partial
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from PIL.Image import Image

from hdcnn_core.data.images import is_image, open_image
from hdcnn_core.data.source import Picture
from hdcnn_core.deploy import Unreadable, load


class _Classifier:
    def __init__(self, folder: str) -> None:
        # Whoever loads an MLflow model has chosen to run the code in it.
        self._predictor = load(folder, trust_code=True)

    def predict(self, rows: Any, params: object = None) -> Any:
        """Return the columns `label` and `probability` for a column `image` of files' bytes."""
        pictures = (Picture(f"row {n}", partial(_image, file)) for n, file in enumerate(rows["image"]))
        answers = list(self._predictor.classify(pictures))
        if faults := [str(answer) for answer in answers if isinstance(answer, Unreadable)]:
            raise MlflowException.invalid_parameter_value("; ".join(faults))
        return pd.DataFrame([answer[1:] for answer in answers], rows.index, ["label", "probability"])


def _image(file: bytes) -> Image:
    """MLflow's server undoes the base64 of a data frame, but not that of `inputs` or `instances`."""
    return open_image(file if is_image(file) else base64.b64decode(file))


def _load_pyfunc(folder: str) -> _Classifier:
    return _Classifier(folder)
