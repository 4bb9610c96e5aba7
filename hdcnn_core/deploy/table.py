"""Writes predictions as CSV that is the same in every locale and safe from formula injection."""

import csv
import io
import os
import re

from hdcnn_core.deploy import Prediction

HEADER = f"{','.join(Prediction._fields)}\n".encode()
FORMULA = re.compile(r"'*(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])")
"""Matches the start of a spreadsheet formula. Full-width signs count in some locales."""


def line(prediction: Prediction) -> bytes:
    """Return one UTF-8 line. A path that looks like a formula is prefixed with ./ and a label with '."""
    path, label, probability = prediction
    path = os.fsencode(path).decode(errors="backslashreplace")
    cells = [guard * bool(FORMULA.match(cell)) + cell for guard, cell in (("./", path), ("'", label))]
    # Only the characters of the writer's line ending are quoted, so it keeps its own, which has both.
    csv.writer(text := io.StringIO()).writerow([*cells, f"{probability:.6f}"])
    return text.getvalue().removesuffix("\r\n").encode(errors="backslashreplace") + b"\n"
