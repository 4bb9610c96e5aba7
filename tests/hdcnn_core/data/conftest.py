import pytest

from hdcnn_core.data import open_source
from hdcnn_core.data.census import census


@pytest.fixture
def source(tmp_path):
    return lambda path, group=None: open_source(str(path), tmp_path / ".cache", group)


@pytest.fixture
def read(source):
    return lambda path: census(source(path))
