"""The files of docs/extending.md, as they are written there."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[3] / "docs" / "extending.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


RIDGE, READ_TENSORS, FUNCTIONS, METRIC = blocks("python")
RIDGE_SWEEP, FUNCTIONS_SWEEP = blocks("yaml")
[RUN] = blocks("sh")
FILES = {
    "ridge.py": RIDGE,
    "ridge.yaml": RIDGE_SWEEP,
    "mine.py": FUNCTIONS,
    "mine.yaml": FUNCTIONS_SWEEP,
    "confident.py": METRIC,
}
