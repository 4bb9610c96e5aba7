"""Predictions as lines of CSV that are the same in every locale, and that no spreadsheet runs."""

import csv
import io
import os
import re

from hdcnn_core.deploy import Prediction

HEADER = f"{','.join(Prediction._fields)}\n".encode()
FORMULA = re.compile(r"'*(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])")
"""How a formula can begin. Full-width signs count in some locales."""


def line(prediction: Prediction) -> bytes:
    """In UTF-8. A path that looks like a formula gains ./ and still leads to its file; a label gains '."""
    path, label, probability = prediction
    path = os.fsencode(path).decode(errors="backslashreplace")
    cells = [guard * bool(FORMULA.match(cell)) + cell for guard, cell in (("./", path), ("'", label))]
    # Only the characters of the writer's line ending are quoted, so it keeps its own, which has both.
    csv.writer(text := io.StringIO()).writerow([*cells, f"{probability:.6f}"])
    return text.getvalue().removesuffix("\r\n").encode(errors="backslashreplace") + b"\n"
