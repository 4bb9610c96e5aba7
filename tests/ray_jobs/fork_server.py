"""Starts `hdsweep` and Ray's workers by forking a process that has already imported Ray and torch.

The smallest sweep starts a dozen Python processes, and their imports take most of its time. With FORK_SERVER
set, `guard.py` makes each of them send its arguments, environment and streams to this server, and wait for
the fork that runs in its place. Either one ends when the other does.

A preloaded module has read the server's environment, and not the command's. So MLflow, which reads its
telemetry switch on import, is not preloaded, and tests of imports and of start-up do without the server.
"""

import atexit
import fcntl
import gc
import importlib
import json
import os
import runpy
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from importlib.machinery import PathFinder
from pathlib import Path

import psutil

PRELOADED = """
    aiohttp.web alembic.command bs4 fastapi jinja2 optuna PIL.Image pyarrow.parquet ray.train.torch ray.tune
    ruamel.yaml sklearn.cluster sklearn.datasets sklearn.ensemble sqlalchemy.orm torch._dynamo
    ray_jobs.api ray_jobs.execution.driver ray_jobs.execution.tuning ray_jobs.execution.worker
"""
PACKAGES = ("hdcnn_core", "sweeps", "ray_jobs")
NO_THREADS = {"OMP_NUM_THREADS": "1", "JE_ARROW_MALLOC_CONF": "background_thread:false"}
"""A fork has only the thread that made it, so the libraries must start none as they are imported."""

_folders = []


@contextmanager
def fork_server(environment):
    """Run the server, and yield the variables with which a command uses it."""
    if not psutil.LINUX or shutil.which("nvidia-smi"):  # macOS's libraries and CUDA do not survive a fork
        yield {}
        return
    with tempfile.TemporaryDirectory(prefix="forks") as folder:  # a socket's path must be short
        with socket.create_server(f"{folder}/socket", family=socket.AF_UNIX) as listener:
            command = [sys.executable, "-P", __file__]
            server = subprocess.Popen(command, stdin=listener, env=environment | NO_THREADS)
        _folders.append(Path(folder))
        try:
            yield {"FORK_SERVER": folder}
        finally:
            server.kill()
            server.wait()


def descendants(process):
    """Return the processes below this one, with the forks that run in place of it or of any of them."""
    found = [process, *process.children(recursive=True)]
    for waiting in found:  # grows as it is read, since a fork's children may be replaced in turn
        for folder in _folders:
            with suppress(FileNotFoundError, psutil.NoSuchProcess):
                fork = psutil.Process(int((folder / str(waiting.pid)).read_text()))
                found += [] if fork in found else [fork, *fork.children(recursive=True)]
    return found[1:]


def _serve():
    """Fork for each connection, and return that connection in the fork."""
    gc.disable()
    for name in PRELOADED.split():
        importlib.import_module(name)
    assert "mlflow" not in sys.modules
    # Ray has cached which vendor's GPUs it found, and some tests install another vendor's driver.
    vars(sys.modules["ray._private.accelerators"].get_accelerator_manager_for_resource).clear()
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # leaves no zombies
    listener = socket.socket(fileno=os.dup(0))
    while True:
        connection, _ = listener.accept()
        if not os.fork():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            listener.close()
            return connection
        connection.close()


def _take_over(connection):
    """Become the process at the other end of the connection, and return its arguments."""
    for number, stream in enumerate(socket.recv_fds(connection, 1, 3)[1]):
        os.dup2(stream, number)
        os.close(stream)
    with connection.makefile() as lines:
        waiting, arguments, sys.path[:], folder, environment = json.loads(lines.readline())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.stdout.reconfigure(line_buffering=True)
    draft = Path(environment["FORK_SERVER"], f"{waiting}.draft")
    draft.write_text(str(os.getpid()))
    draft.replace(draft.with_suffix(""))
    # The kernel kills this process when the other end closes, also after an exec.
    connection.set_inheritable(True)
    fcntl.fcntl(connection, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(connection, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(connection, fcntl.F_SETFL, os.O_ASYNC)
    connection.sendall(b"%d\n" % os.getpid())
    return arguments


def _run(arguments):
    """Run a module, a string or a script as `python` would, and return its exit code."""
    option = arguments[0] if arguments[0] in ("-m", "-c") else None
    sys.argv = arguments[bool(option) :]
    sys.path.insert(0, str(Path.cwd() if option else Path(sys.argv[0]).parent))
    if PathFinder.find_spec("sweeps").origin != sys.modules["sweeps"].__file__:  # a wheel, or a job's upload
        for name in [name for name in sys.modules if name.partition(".")[0] in PACKAGES]:
            del sys.modules[name]
    try:
        if option == "-c":
            exec(sys.argv[0], {"__name__": "__main__"})
        elif option:
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as ended:
        return ended.code or 0
    return 0


def _exit(connection, codes):
    """Send the exit code, and skip the slow teardown of the preloaded modules."""
    sys.stdout.flush()
    connection.sendall(b"%d" % codes[-1])
    os._exit(0)


if __name__ == "__main__":
    codes = [1]
    client = _serve()
    atexit.register(_exit, client, codes)  # after the program's own handlers
    codes.append(_run(_take_over(client)))
