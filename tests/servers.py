"""Real servers on free loopback ports. A test that needs one is skipped where its program is missing."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from tests.ray_jobs.process import eventually

ROOT = Path(__file__).parents[1]
INSTALLED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hdcnn-sweeps" / "servers"
"""Where `make servers` puts the programs that it takes from conda-forge."""


def program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)  # which is on no PATH
    folders = [*os.get_exec_path(), INSTALLED / "bin", *debian]
    if not (found := shutil.which(name, path=os.pathsep.join(map(str, folders)))):
        pytest.skip(f"needs {name}, which `make servers` installs")
    return Path(found)


def free_ports(count, host="127.0.0.1"):
    with ExitStack() as held:
        servers = [held.enter_context(socket.create_server((host, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def listening(port, host="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def _await(ready, server, log):
    eventually(lambda: server.poll() is not None or ready(), 240, pause=0.1)
    assert server.poll() is None, log.read_text()
    assert ready(), log.read_text()


@contextmanager
def seaweedfs(folder):
    """An S3 server. Gives the variables that lead a client to it."""
    names = [f"{part}.port{grpc}" for part in ("master", "volume", "filer", "s3") for grpc in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    keys = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "not-a-secret"}
    command = [program("weed"), "server", "-s3", f"-dir={folder}"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    command += ["-ip=127.0.0.1", "-master.telemetry=false", "-master.peers=none", "-s3.port.iceberg=0"]
    # Each bucket takes several volumes, and all the tests share this server. An empty volume takes no room.
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=500", "-volume.minFreeSpace=0"]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, env=keys, stderr=log)
    try:
        _await(lambda: listening(ports["s3.port"]), server, folder / "log")
        yield keys | {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
    finally:
        server.kill()
        server.wait()


@contextmanager
def postgres():
    """A new PostgreSQL that asks for a password. Gives the variables that lead a client to it."""
    programs = program("initdb").resolve().parent
    (port,) = free_ports(1)
    variables = {
        "PGHOST": "127.0.0.1",
        "PGPORT": str(port),
        "PGUSER": "mlflow",
        "PGDATABASE": "postgres",
        "PGPASSWORD": f"{secrets.token_hex(12)}@:/%$ #",  # what a URI or a shell would trip over
    }
    # PostgreSQL refuses to run as root, and another user cannot enter pytest's folders.
    with tempfile.TemporaryDirectory(prefix="hdsweep-postgres-") as name:
        folder = Path(name)
        (folder / "password").write_text(variables["PGPASSWORD"])
        owner = {"cwd": folder, "env": {}}
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
            shutil.chown(folder / "password", "nobody")
            owner["user"] = "nobody"
        create = [programs / "initdb", "data", "--username=mlflow", "--pwfile=password", "--no-sync"]
        create += ["--auth=scram-sha-256", "--encoding=UTF8"]
        created = subprocess.run(create, capture_output=True, text=True, **owner)
        assert created.returncode == 0, created.stderr
        serve = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
        with (folder / "log").open("w") as log:
            server = subprocess.Popen(serve, stderr=log, **owner)
        try:
            probe = [programs / "pg_isready", "--quiet"]
            _await(lambda: subprocess.run(probe, env=variables).returncode == 0, server, folder / "log")
            yield variables
        finally:
            server.send_signal(signal.SIGQUIT)  # at once, and with its children
            server.wait()


class TeamServer:
    """`mlflow/start`, with a bare environment. It keeps its port and its database when started again."""

    def __init__(self, folder, settings):
        self.folder, self.log, self.process = folder, folder / "server.log", None
        self.host = settings.get("MLFLOW_HOST", "127.0.0.1")
        self.port = int(settings.get("MLFLOW_PORT") or free_ports(1, self.host)[0])
        self.url = f"http://{self.host}:{self.port}"
        self.settings = {"MLFLOW_ARTIFACTS_DESTINATION": str(folder / "artifacts")} | settings
        self.settings["MLFLOW_PORT"] = str(self.port)
        (folder / "guard").mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / "tests" / "ray_jobs" / "guard.py", folder / "guard" / "sitecustomize.py")

    @property
    def variables(self):
        """What a client needs. With authentication, it is the admin."""
        variables = {"MLFLOW_TRACKING_URI": self.url}
        if password := self.settings.get("MLFLOW_AUTH_ADMIN_PASSWORD"):
            variables |= {"MLFLOW_TRACKING_USERNAME": "admin", "MLFLOW_TRACKING_PASSWORD": password}
        return variables

    @property
    def calls(self):
        """`local`, and each outbound call that the guard stopped."""
        log = self.folder / "calls"
        return set(log.read_text().splitlines()) if log.exists() else set()

    def start(self):
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "TMPDIR": str(self.folder),
            "PYTHON": sys.executable,
            "PYTHONPATH": str(self.folder / "guard"),
            "CALLS_LOG": str(self.folder / "calls"),
            "OMP_NUM_THREADS": "1",
        }
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [ROOT / "mlflow" / "start"],
                cwd=self.folder,
                env=environment | self.settings,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        _await(lambda: listening(self.port, self.host), self.process, self.log)

    def stop(self):
        """As a crash would: with no time to answer what is in flight."""
        if self.process:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.process = None
            assert eventually(lambda: not listening(self.port, self.host), 30)


@contextmanager
def team_server(folder, database, auth=False, **settings):
    """A running `TeamServer` on the database that `postgres()` gave. `settings` are its variables."""
    names = ("MLFLOW_AUTH_ADMIN_PASSWORD", "MLFLOW_FLASK_SERVER_SECRET_KEY") if auth else ()
    server = TeamServer(folder, database | {name: secrets.token_hex(24) for name in names} | settings)
    try:
        server.start()
        yield server
    finally:
        server.stop()
