"""The `hdsweep` command."""

import argparse
import atexit
import gc
import importlib
import sys
from collections.abc import Sequence

from hdcnn_core.errors import InputError
from ray_jobs.cli.commands import BAD_INPUT, FAILED
from ray_jobs.cli.signals import interrupt_on_signals

COMMANDS = {
    "init": "write a sweep file that suits a data set",
    "list": "show the built-in sweeps, backbones and data sets",
    "data": "read a data set, and describe it",
    "plan": "show what a sweep would build, and the time and disk that it would take",
    "run": "run, resume or extend a sweep",
    "status": "show a sweep's progress, best trials and failures",
    "report": "rebuild a sweep's report, or compare several sweeps",
    "ui": "serve the MLflow UI for this home, on loopback",
    "export": "write a sweep's recommended model, or any trial's, to a folder",
    "predict": "classify images with an exported model",
    "gc": "free what no sweep refers to",
}
"""The description of each command. Each has a module in `commands`."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code.

    Args:
        argv: The command and its arguments. The default is this process's arguments.
    """
    gc.set_threshold(50_000)  # the libraries make a million objects, which live until the end
    atexit.register(_skip_the_last_collection)
    listing = "\n".join(f"  {name:9}{purpose}" for name, purpose in COMMANDS.items())
    outer = _parser("hdsweep", f"Sweeps whose trials share stages.\n\ncommands:\n{listing}")
    outer.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="one of the above")
    outer.add_argument("rest", nargs=argparse.REMAINDER, metavar="...", help="see hdsweep COMMAND --help")
    chosen = outer.parse_args(argv)
    command = importlib.import_module(f"ray_jobs.cli.commands.{chosen.command}")
    parser = _parser(f"hdsweep {chosen.command}", COMMANDS[chosen.command])
    command.arguments(parser)
    arguments = parser.parse_intermixed_args(chosen.rest, argparse.Namespace(home=chosen.home))
    signals = interrupt_on_signals()
    try:
        return int(command.main(arguments))
    except InputError as error:
        for line in str(error).splitlines():
            print(f"hdsweep: {line}", file=sys.stderr)
        return BAD_INPUT
    except OSError as error:
        print(f"hdsweep: {error}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        resumes = "; run the same command to resume" * (chosen.command == "run")
        print(f"hdsweep: stopped{resumes}", file=sys.stderr)
        return 128 + signals[0]


def _skip_the_last_collection() -> None:
    """Skip the garbage collection at exit, which takes up to a second.

    It is kept if a user's backbone may rely on it to close a file, or if Triton would print a list of leaks.
    """
    if sys.modules.keys().isdisjoint(["hdcnn_core.backbones.external", "triton"]):
        gc.freeze()


def _parser(name: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        name, description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--home",
        metavar="DIR",
        help="the folder or s3:// URI that holds everything stored (default: $HDSWEEP_HOME, or ~/.hdsweep)",
    )
    return parser
