import sys
from argparse import ArgumentParser, Namespace

from ray_jobs.commands import DONE


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the sweep's name")
    parser.add_argument(
        "--out", metavar="DIR", required=True, help="an earlier export there is replaced, and nothing else"
    )
    parser.add_argument("--trial", metavar="N", type=int, help="default: the best")
    parser.add_argument("--onnx", action="store_true", help="also write model.onnx")


def main(given: Namespace) -> int:
    from sweeps.export import export

    origin = export(given.name, given.out, trial=given.trial, onnx=given.onnx, home=given.home).origin
    metrics = origin["metrics"]
    errors = ", ".join(
        f"{name} {metrics[name]:.2f}%" for name in ("val_error", "test_error") if name in metrics
    )
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    print(f"{given.out} holds trial {origin['trial']} of {given.name}: {errors}")
    return DONE
