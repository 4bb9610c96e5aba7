"""Loaded as `sitecustomize` by every Python process of a run.

It records and stops any outbound call. With FORK_SERVER set, it also hands the process to `fork_server.py`.
"""

import os
import sys

LOCAL = {"127.0.0.1", "::1", "localhost"}
FORKED_MODULES = ("-m ray_jobs", "-m tests.ray_jobs.logical_gpus", "-m ray.scripts.scripts")
FORKED_SCRIPTS = (
    "ray/_private/workers/setup_worker.py",
    "ray/_private/workers/default_worker.py",
    "ray/_private/log_monitor.py",
    "ray/_private/runtime_env/agent/main.py",
    "ray/dashboard/agent.py",
    "ray/autoscaler/_private/monitor.py",
    "ray/autoscaler/v2/monitor.py",
)


def guard(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    with open(os.environ["CALLS_LOG"], "a") as log:  # noqa: PTH123
        print("local" if host in LOCAL else f"{host} from {sys.argv[0]}", file=log)
    if host not in LOCAL:
        raise OSError("outbound call")


sys.addaudithook(guard)


def run_in_a_fork(server, arguments):
    """Have `fork_server.py` run this process's program, pass signals on to it, and exit as it does."""
    import json
    import signal
    import socket

    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(f"{server}/socket")
        socket.send_fds(connection, [b" "], [0, 1, 2])
        state = [os.getpid(), arguments, sys.path, os.getcwd(), dict(os.environ)]  # noqa: PTH109
        connection.sendall(json.dumps(state).encode() + b"\n")
        answers = connection.makefile()
        fork = int(answers.readline())
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, frame: os.kill(fork, number))
        os._exit(int(answers.read() or 1))


def is_forked(arguments):
    if arguments[0] == "-c":
        return "multiprocessing" not in arguments[1]  # its helpers inherit more than the three streams
    if any(argument.startswith("--autoscaling-config") for argument in arguments):
        return False  # the autoscaler reads its variables on import
    return " ".join(arguments[:2]) in FORKED_MODULES or arguments[0].endswith(FORKED_SCRIPTS)


if "FORK_SERVER" in os.environ:
    arguments = sys.orig_argv[2 if sys.orig_argv[1] in ("-u", "-P") else 1 :]
    if is_forked(arguments):
        run_in_a_fork(os.environ["FORK_SERVER"], arguments)
