"""Real servers on free loopback ports. A test that needs one is skipped where its program is missing."""

import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.ray_jobs.process import eventually

INSTALLED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hdcnn-sweeps" / "servers"
"""Where `make servers` puts the programs that it takes from conda-forge."""


def program(name):
    folders = [*os.get_exec_path(), INSTALLED / "bin"]
    if not (found := shutil.which(name, path=os.pathsep.join(map(str, folders)))):
        pytest.skip(f"needs {name}, which `make servers` installs")
    return Path(found)


def free_ports(count):
    with ExitStack() as held:
        servers = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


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
        assert eventually(lambda: listening(ports["s3.port"]), 90), (folder / "log").read_text()
        yield keys | {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
    finally:
        server.kill()
        server.wait()
