"""One module per command, with `arguments(parser)` and `main(args)`, which returns the exit code.

Each imports what it needs in `main`, so that help and errors are quick.
"""

from argparse import ArgumentParser

DONE, FAILED, BAD_INPUT, SOME_FAILED = 0, 1, 2, 3


def project_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--project",
        metavar="DIR",
        help="where several projects use the sweep's name, its folder or id (default: the current folder)",
    )


def sweep_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("sweep", metavar="SWEEP", help="a YAML file, or a built-in sweep such as quickstart")
    parser.add_argument(
        "overrides",
        nargs="*",
        default=[],
        metavar="KEY=VALUE",
        help="base.epochs=3, 'space.hierarchy.K=[5,9]'",
    )
