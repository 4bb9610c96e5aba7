"""Serves the MLflow UI for a home, on loopback."""

import os
import socket
import sys
from pathlib import Path
from urllib.parse import urlencode

from hdcnn_core.errors import InputError
from sweeps.engine.home import Home
from sweeps.results.stored import StoredSweep
from sweeps.tracking.store import artifact_root, open_client, tracking_uri

SWEEPS_LINKED = 10


def serve(location: str | Path | None, port: int) -> None:
    """Replace this process with MLflow's server. Return only if the home already logs to a server."""
    home = Home.open(location)
    uri = tracking_uri(home)
    if uri.startswith(("http://", "https://")):
        print("MLFLOW_TRACKING_URI names a server, which has the UI: open that address.")
        return
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"--port: cannot listen on {port} ({error}); give another port") from None
    client = open_client(home)  # creates the database under its lock, and turns the server's telemetry off
    address = f"http://127.0.0.1:{port}"
    print(f"MLflow UI: {address} (choose 'Model training' at the top left; Ctrl-C stops it)")
    for sweep in client.search_experiments(max_results=SWEEPS_LINKED, order_by=["creation_time DESC"]):
        if sweep.experiment_id != "0":  # MLflow's own "Default"
            view = _trials_view(home, sweep.name)
            print(f"  {sweep.name}: {address}/#/experiments/{sweep.experiment_id}/runs?{view}")
    sys.stdout.flush()
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": uri,  # not an argument: it may hold a password
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # with one worker, 0.4 GB in place of 2.4
        # MLflow's assistant runs shell commands for any local caller, and has no switch. So it is
        # confined to a Docker sandbox, and given no PATH on which to find Docker.
        "MLFLOW_ENABLE_ASSISTANT_SANDBOX": "true",
        "PATH": os.devnull,
    }
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--workers", "1", "--no-serve-artifacts", "--uvicorn-opts", "--log-level warning"]
    if root := artifact_root(home):
        command += ["--default-artifact-root", root]
    os.execve(sys.executable, command, environment)


def _trials_view(home: Home, name: str) -> str:
    """Return the query that lists a sweep's complete trials by its first objective."""
    try:
        first = StoredSweep.latest(home, name).sweep.search.objectives[0]
    except InputError:  # its folder was deleted, or it is another home's
        first = "val_error"
    query = {
        "workflowType": "machine_learning",  # or the page is about language models, and shows no run
        "searchFilter": "metrics.val_error >= 0",  # among compared runs, a parent leaves the plot empty
        "orderByKey": f"metrics.`{first}`",  # in order of date, the page would bring the parent back
        "orderByAsc": "true",
    }
    return urlencode(query)
