"""Serves the MLflow UI for a home, on loopback."""

import os
import socket
import sys
from pathlib import Path

from hdcnn_core.errors import InputError
from sweeps.home import Home
from sweeps.tracking_store import artifact_root, open_client, tracking_uri


def serve(location: str | Path | None, port: int) -> None:
    """Becomes MLflow's server process, and so returns only if there is a server already."""
    home = Home.open(location)
    uri = tracking_uri(home)
    if uri.startswith(("http://", "https://")):
        print("MLFLOW_TRACKING_URI names a server, which has the UI: open that address.")
        return
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"--port: cannot listen on {port} ({error}); give another port") from None
    open_client(home)  # creates the database under its lock, and turns telemetry off for the server too
    print(f"MLflow UI: http://127.0.0.1:{port} (Ctrl-C stops it)", flush=True)
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": uri,  # not an argument: it may hold a password
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # with one worker, 0.4 GB in place of 2.4
    }
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--workers", "1", "--no-serve-artifacts", "--uvicorn-opts", "--log-level warning"]
    if root := artifact_root(home):
        command += ["--default-artifact-root", root]
    os.execve(sys.executable, command, environment)
