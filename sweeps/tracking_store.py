"""Opens MLflow's store: the one that MLFLOW_TRACKING_URI names, or SQLite in the home."""

import logging
import os
import re
from typing import TYPE_CHECKING
from unittest.mock import patch
from urllib.parse import quote

from filelock import FileLock

from hdcnn_core.errors import InputError
from sweeps.home import Home

if TYPE_CHECKING:
    from mlflow import MlflowClient

NO_OUTBOUND_CALLS = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
RETRIES, TIMEOUT = "MLFLOW_HTTP_REQUEST_MAX_RETRIES", "MLFLOW_HTTP_REQUEST_TIMEOUT"
DATABASE = re.compile(r"(sqlite|postgresql|mysql|mssql)\b")


def tracking_uri(home: Home) -> str:
    if not ((uri := os.environ.get("MLFLOW_TRACKING_URI")) or home.root.is_local):
        raise InputError("--home: MLflow's database cannot lie on S3; set MLFLOW_TRACKING_URI to a server")
    return uri or f"sqlite:///{quote(str(home.path))}/mlflow.db"


def artifact_root(home: Home) -> str | None:
    """A server decides where artifacts go. With a bare database they would land in the current folder."""
    if not DATABASE.match(tracking_uri(home)):
        return None
    return (home.path / "mlartifacts").as_uri() if home.root.is_local else str(home.root / "mlartifacts")


def open_client(home: Home) -> "MlflowClient":
    os.environ.update(NO_OUTBOUND_CALLS)  # read on import
    os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"  # the address may hold a password
    os.environ.setdefault(RETRIES, "2")  # the default waits minutes for a dead server
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    with FileLock(home.path / ".mlflow.lock"):  # two processes that create one database can ruin it
        return MlflowClient(tracking_uri(home))


def check_tracking(home: Home) -> None:
    """With a real query: `/health` also answers a client that the server would refuse."""
    try:
        client = open_client(home)
        with patch.dict(os.environ, {RETRIES: "1", TIMEOUT: "5"}):
            client.search_experiments(max_results=1)
    except Exception as error:
        cause = without_secrets(f"{tracking_uri(home)} does not answer ({str(error).splitlines()[0][:400]})")
        raise InputError(
            f"MLFLOW_TRACKING_URI: {cause}; start it, or mend the address or the login"
        ) from None


def without_secrets(text: str) -> str:
    """MLflow quotes the address in its errors, and that may hold a password."""
    login = re.search("://(.*)@", os.environ.get("MLFLOW_TRACKING_URI", ""))
    return re.sub(r"://[^/\s]*@", "://", text.replace(f"{login[1]}@", "") if login else text)
