"""Opens MLflow's store: the one that MLFLOW_TRACKING_URI names, or SQLite in the home."""

import logging
import os
from typing import TYPE_CHECKING
from urllib.parse import quote

from filelock import FileLock

from sweeps.home import Home

if TYPE_CHECKING:
    from mlflow import MlflowClient

NO_OUTBOUND_CALLS = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}


def tracking_uri(home: Home) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{quote(str(home.path))}/mlflow.db"


def artifact_root(home: Home) -> str | None:
    """A server decides where artifacts go. With a bare database they would land in the current folder."""
    return (home.path / "mlartifacts").as_uri() if tracking_uri(home).startswith("sqlite:") else None


def open_client(home: Home) -> "MlflowClient":
    os.environ.update(NO_OUTBOUND_CALLS)  # read on import
    os.environ.setdefault(
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2"
    )  # the default waits minutes for a dead server
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    with FileLock(home.path / ".mlflow.lock"):  # two processes that create one database can ruin it
        return MlflowClient(tracking_uri(home))
