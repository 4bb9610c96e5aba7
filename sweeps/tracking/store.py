"""Opens MLflow's store: the one that MLFLOW_TRACKING_URI names, or SQLite in the home."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest.mock import patch
from urllib.parse import quote, unquote

from filelock import FileLock

from hdcnn_core.errors import InputError
from sweeps.engine.home import Home
from sweeps.tracking.relocation import ARTIFACTS, DATABASE_FILE, relocate

if TYPE_CHECKING:
    from mlflow import MlflowClient

NO_OUTBOUND_CALLS = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
RETRIES, TIMEOUT = "MLFLOW_HTTP_REQUEST_MAX_RETRIES", "MLFLOW_HTTP_REQUEST_TIMEOUT"
DATABASE = re.compile(r"(sqlite|postgresql|mysql|mssql)\b")


def home_database(home: Home) -> str:
    return f"sqlite:///{quote(str(home.path))}/{DATABASE_FILE}"


def home_artifacts(home: Home) -> str:
    return (home.path / ARTIFACTS).as_uri() if home.root.is_local else str(home.root / ARTIFACTS)


def configured_uri(home: Home) -> str | None:
    """Return MLFLOW_TRACKING_URI, unless it is not set or names the home's own database."""
    uri = os.environ.get("MLFLOW_TRACKING_URI", "")
    file = Path(unquote(uri.removeprefix("sqlite:///"))) if uri.startswith("sqlite:///") else None
    is_own = home.root.is_local and file and file.resolve() == (home.path / DATABASE_FILE).resolve()
    return uri if uri and not is_own else None


def tracking_uri(home: Home) -> str:
    if not ((uri := configured_uri(home)) or home.root.is_local):
        raise InputError("--home: MLflow's database cannot lie on S3; set MLFLOW_TRACKING_URI to a server")
    return uri or home_database(home)


def artifact_root(home: Home) -> str | None:
    """Return where artifacts go, or None if a server decides. MLflow's default is the current folder."""
    return home_artifacts(home) if DATABASE.match(tracking_uri(home)) else None


def open_client(home: Home, uri: str | None = None) -> MlflowClient:
    """Open this store, or the one that the home logs to. A moved home's database is updated first."""
    os.environ.update(NO_OUTBOUND_CALLS)  # read on import
    os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"  # the address may hold a password
    os.environ.setdefault(RETRIES, "2")  # the default waits minutes for a dead server
    from mlflow import MlflowClient
    from mlflow.tracking._tracking_service.utils import _artifact_repos_cache

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    with FileLock(home.path / ".mlflow.lock"):  # two processes that create one database can ruin it
        client = MlflowClient(uri := uri or tracking_uri(home))
        if uri == home_database(home):
            relocate(home.path)
            _artifact_repos_cache.clear()  # it is keyed by run id, which a home shares with its copies
        return client


def probe(client: MlflowClient) -> None:
    """Raise soon if the store fails a real query. `/health` also answers a client that would be refused."""
    with patch.dict(os.environ, {RETRIES: "1", TIMEOUT: "5"}):
        client.search_experiments(max_results=1)


def check_tracking(home: Home) -> None:
    uri = tracking_uri(home)
    try:
        probe(open_client(home))
    except Exception as error:
        cause = cause_of(error, uri)
        raise InputError(
            f"MLFLOW_TRACKING_URI: {cause}; start it, or mend the address or the login"
            if configured_uri(home)
            else f"--home: {cause}; it must be a sound, writable SQLite file on a local disk"
        ) from None


def cause_of(error: Exception, uri: str) -> str:
    """Return one line that says which store failed and why, without its password."""
    fault = "cannot be opened" if uri.startswith("sqlite") else "does not answer"
    return without_secrets(f"{uri} {fault} ({(str(error) or repr(error)).splitlines()[0][:400]})")


def all_pages(search: Callable[..., Any]) -> Iterator[Any]:
    """Yield every result of one of the client's paged searches."""
    yield from (page := search())
    while page.token:
        yield from (page := search(page_token=page.token))


def without_secrets(text: str) -> str:
    """Remove logins from the text. MLflow's errors quote the address, which may hold a password."""
    login = re.search("://(.*)@", os.environ.get("MLFLOW_TRACKING_URI", ""))
    return re.sub(r"://[^/\s]*@", "://", text.replace(f"{login[1]}@", "") if login else text)
