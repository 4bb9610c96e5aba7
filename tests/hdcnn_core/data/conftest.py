import pytest

from hdcnn_core.data import open_source
from hdcnn_core.data.summary import summarize


@pytest.fixture
def source(tmp_path):
    return lambda path, group=None: open_source(str(path), tmp_path / ".cache", group)


@pytest.fixture
def read(source):
    return lambda path: summarize(source(path))
