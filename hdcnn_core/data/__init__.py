"""From a user's images to four disjoint splits in memory. Nothing here imports torch."""

from hdcnn_core.data.digits import Digits
from hdcnn_core.data.parquet import Parquet
from hdcnn_core.data.source import Source
from hdcnn_core.errors import InputError
from hdcnn_core.paths import user_path

BUILT_IN = {"digits": Digits}


def open_source(source: str) -> Source:
    """Open a built-in data set or a path, without reading any image."""
    if source in BUILT_IN:
        return BUILT_IN[source]()
    path = user_path(source).absolute()
    if not path.exists():
        raise InputError(
            f"data.source: {path} does not exist; give a Parquet file, a folder of them, "
            f"or one of: {', '.join(BUILT_IN)}"
        )
    return Parquet(path)
