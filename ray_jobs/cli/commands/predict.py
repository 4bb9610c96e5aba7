import os
import signal
import sys
from argparse import ArgumentParser, Namespace

from hdcnn_core.errors import InputError
from ray_jobs.cli.commands import DONE, SOME_FAILED
from ray_jobs.text import printable


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a folder that hdsweep export wrote")
    parser.add_argument("paths", metavar="PATH", nargs="+", help="an image, or a folder with images below it")
    parser.add_argument(
        "--precision",
        choices=["float32", "bfloat16", "int8"],
        help="default: as a sweep here would test it; int8 is quicker on a CPU, and close",
    )
    parser.add_argument(
        "--trust-code", action="store_true", help="run the Python code of a model with its own backbone"
    )


def main(args: Namespace) -> int:
    from hdcnn_core.deploy import Unreadable, predict, table

    answers = predict(args.model, args.paths, precision=args.precision, trust_code=args.trust_code)
    out, classified, unreadable = sys.stdout.buffer, 0, 0
    try:
        for answer in answers:
            if isinstance(answer, Unreadable):
                unreadable += 1
                print(printable(f"hdsweep: {answer}"), file=sys.stderr)
            else:
                out.write(table.HEADER * (not classified) + table.line(answer))
                out.flush()
                classified += 1
    except BrokenPipeError:  # the reader closed the pipe, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), out.fileno())  # or Python's last flush would complain
        return 128 + signal.SIGPIPE
    if not classified:
        raise InputError("PATH: no image could be read; give PNG, JPEG, BMP, TIFF, WebP or GIF files")
    return SOME_FAILED if unreadable else DONE
