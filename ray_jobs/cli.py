"""The `hdsweep` command. Each verb imports what it needs, so that help and refusals are quick."""

import argparse
import json
import sys
from collections.abc import Sequence

from hdcnn_core.errors import InputError
from ray_jobs.signals import interrupt_on_signals

DONE, FAILED, BAD_INPUT, SOME_FAILED = 0, 1, 2, 3


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    arguments, rest = parser.parse_known_args(argv)
    if rest and (arguments.verb is not _run or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    arguments.overrides = [*getattr(arguments, "overrides", ()), *rest]  # they may follow an option
    signals = interrupt_on_signals()
    try:
        return int(arguments.verb(arguments))
    except InputError as error:
        for line in str(error).splitlines():
            print(f"hdsweep: {line}", file=sys.stderr)
        return BAD_INPUT
    except OSError as error:
        print(f"hdsweep: {error}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        print("hdsweep: stopped; the same command goes on from here", file=sys.stderr)
        return 128 + signals[0]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hdsweep", description="Sweeps whose trials share stages.")
    home_help = "the folder that holds everything stored (default: $HDSWEEP_HOME, or ~/.hdsweep)"
    parser.add_argument("--home", metavar="DIR", help=home_help)
    verbs = parser.add_subparsers(required=True, metavar="COMMAND")

    run = verbs.add_parser("run", help="run, resume or extend a sweep")
    run.add_argument("sweep", metavar="SWEEP", help="a YAML file, or a built-in sweep such as quickstart")
    run.add_argument(
        "overrides",
        nargs="*",
        default=[],
        metavar="KEY=VALUE",
        help="base.epochs=3, 'space.hierarchy.K=[5,9]'",
    )
    run.set_defaults(verb=_run)

    ui = verbs.add_parser("ui", help="serve the MLflow UI for this home, on loopback")
    ui.add_argument("--port", type=int, default=5000, help="default: %(default)s")
    ui.set_defaults(verb=_ui)

    data = verbs.add_parser("data", help="read a data set, and describe it")
    data.add_argument(
        "source", metavar="SOURCE", help="a name such as cifar100, a folder, an archive, a CSV, Parquet"
    )
    data.add_argument("--group", help="as data.group: a column, or a regular expression on the path")
    data.add_argument("--json", action="store_true", help="print all of it, as JSON")
    data.set_defaults(verb=_data)

    for verb in (run, ui, data):
        verb.add_argument("--home", metavar="DIR", default=argparse.SUPPRESS, help=home_help)
    return parser


def _run(arguments: argparse.Namespace) -> int:
    from ray_jobs.api import run

    results = run(arguments.sweep, arguments.overrides, home=arguments.home, quiet=False)
    if results.states["failed"]:
        return SOME_FAILED if len(results.states) > 1 else FAILED
    return FAILED if results.problems else DONE


def _data(arguments: argparse.Namespace) -> int:
    from ray_jobs.description import lines
    from sweeps.describe import describe

    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    found = describe(arguments.source, home=arguments.home, group=arguments.group)
    print(json.dumps(found) if arguments.json else "\n".join(lines(found)))
    return DONE


def _ui(arguments: argparse.Namespace) -> int:
    from ray_jobs.ui import serve

    serve(arguments.home, arguments.port)
    return DONE
