import sys
from pathlib import Path

import pytest

from hdcnn_core.user_code import import_unchanged
from sweeps.config import registry
from tests.samples import write_files
from tests.sweeps.extending.examples import FILES


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The current folder, with the manual's files. What is imported from it is forgotten afterwards."""
    monkeypatch.chdir(folder := write_files(tmp_path / "project", FILES))
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(registry, "_imported_digests", {})
    yield folder
    for file in folder.glob("*.py"):
        sys.modules.pop(file.stem, None)
    import_unchanged.cache_clear()


@pytest.fixture
def edit(project):
    def edit(name, old, new):
        text = Path(name).read_text()
        assert old in text
        Path(name).write_text(text.replace(old, new))

    return edit
