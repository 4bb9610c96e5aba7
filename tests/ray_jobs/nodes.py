"""A real Ray cluster on loopback, with token authentication and the job server, in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from ray_jobs.ray_internals import LOCAL_ENVIRONMENT
from tests.ray_jobs.fork_server import descendants
from tests.ray_jobs.process import Command, bare_environment, eventually, is_alive
from tests.servers import free_ports

ROOT = Path(__file__).parents[2]
COMMANDS = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")
HEAD_ID = "fff" + "0" * 53
"""What Ray's one-machine node provider calls its head."""


class Nodes:
    def __init__(self, folder, process, variables):
        self.folder, self.process, self.variables = folder, process, variables

    def ask(self, *message):
        print(json.dumps(message), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, (self.folder / "ray.out").read_text()
        return json.loads(answer)

    def add(self, gpus=0, **variables):
        """A node with one core. Gives the id of its raylet's process."""
        return self.ask("add", {"num_gpus": gpus, "env_vars": variables})

    def kill(self, raylet):
        """As a power cut would: its workers get no warning either."""
        for process in [*descendants(psutil.Process(raylet)), psutil.Process(raylet)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def hdsweep(self, *arguments, **variables):
        return Command(self.folder, *arguments, **self.variables | variables)

    def ray(self, *arguments, cwd=None, **variables):
        return self.hdsweep(*arguments, program=("-m", "ray.scripts.scripts"), cwd=cwd, **variables)


@contextmanager
def cluster(folder, node_types=None, jobs=True, **variables):
    """Start a head that has no core, and the job server unless `jobs` is false.

    With `node_types`, Ray's autoscaler adds nodes, as processes on this machine.
    """
    # With this file in its home folder, Ray's API server asks no cloud metadata address who hosts it.
    (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    gcs, dashboard, agent = free_ports(3)
    head = {
        "num_cpus": 0,
        "include_dashboard": jobs,
        "gcs_server_port": gcs,
        "dashboard_port": dashboard,
        "dashboard_agent_listen_port": agent,
    }
    with tempfile.TemporaryDirectory(prefix="ray") as temporary:  # a socket's path must be short
        variables |= LOCAL_ENVIRONMENT | {"RAY_TMPDIR": temporary, "RAY_AUTH_MODE": "token"}
        variables["RAY_USAGE_STATS_REPORT_URL"] = "http://127.0.0.1:9"
        variables["RAY_health_check_period_ms"] = "500"  # a killed node is noticed after five checks
        own = {}
        if node_types:
            head |= {"autoscaling_config": _autoscaling(folder, node_types, gcs)}
            own = dict.fromkeys(("RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"), HEAD_ID)
            own |= dict.fromkeys(
                ("RAY_FAKE_CLUSTER", "RAY_enable_autoscaler_v2", "AUTOSCALER_UPDATE_INTERVAL_S"), "1"
            )
        with (folder / "ray.out").open("w") as log:
            process = psutil.Popen(
                [sys.executable, "-m", __name__],
                cwd=ROOT,
                env=bare_environment(folder) | variables | own,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        try:
            nodes = Nodes(folder, process, variables)
            variables["RAY_ADDRESS"] = nodes.ask("head", head)
            variables["RAY_API_SERVER_ADDRESS"] = f"http://127.0.0.1:{dashboard}"
            yield nodes
        finally:
            for started in (everything := [*descendants(process), process]):
                with suppress(psutil.NoSuchProcess):
                    started.kill()
            process.wait()
            eventually(lambda: not any(map(is_alive, everything)), 10)


def _autoscaling(folder, node_types, port):
    types = {"head": {"resources": {}, "max_workers": 0}} | node_types
    config = {
        "cluster_name": "tests",
        "provider": {  # by its own name it would want a file that Ray's wheel lacks
            "type": "external",
            "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
            "gcs_address": f"127.0.0.1:{port}",
            "head_node_id": HEAD_ID,
            **dict.fromkeys(
                ("launch_multiple", "disable_node_updaters", "disable_launch_config_check"), True
            ),
        },
        "auth": {},
        "idle_timeout_minutes": 5,
        "file_mounts": {},
        "cluster_synced_files": [],
        **{f"{kind}_commands": [] for kind in COMMANDS},
        "head_node_type": "ray.head.default",
        "available_node_types": {
            name.replace("head", "ray.head.default"): kind | {"node_config": {}}
            for name, kind in types.items()
        },
        "max_workers": 8,
    }
    (folder / "autoscaling.json").write_text(json.dumps(config))
    return str(folder / "autoscaling.json")


def _serve():
    from ray.cluster_utils import Cluster

    answers, nodes = os.fdopen(os.dup(1), "w"), Cluster()
    os.dup2(2, 1)
    for line in sys.stdin:
        verb, options = json.loads(line)
        if verb == "head":
            answer = nodes.add_node(**options).gcs_address
        else:
            answer = nodes.add_node(**options).all_processes["raylet"][0].process.pid
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    _serve()
