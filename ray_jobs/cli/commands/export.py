import sys
from argparse import ArgumentParser, Namespace

from ray_jobs.cli.commands import DONE, project_argument


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the sweep's name")
    parser.add_argument(
        "--out", metavar="DIR", required=True, help="an earlier export there is replaced, and nothing else"
    )
    parser.add_argument("--trial", metavar="N", type=int, help="default: the recommended model")
    parser.add_argument("--onnx", action="store_true", help="also write model.onnx")
    project_argument(parser)


def main(given: Namespace) -> int:
    from sweeps.commands.export import export
    from sweeps.config.objectives import is_error, leading_metrics
    from sweeps.config.settings import SearchSettings
    from sweeps.formats import METRICS, percent

    options = {"trial": given.trial, "onnx": given.onnx, "home": given.home, "project": given.project}
    origin = export(given.name, given.out, **options).origin
    metrics, leading = origin["metrics"], leading_metrics(SearchSettings(**origin["search"]))
    figures = ", ".join(
        f"{name} {(percent if is_error(name) else METRICS[name][1])(metrics[name])}"
        for name in leading
        if name in metrics
    )
    model = (
        f"the base net of trial {origin['base_net_of']}"
        if origin["trial"] is None
        else f"trial {origin['trial']}"
    )
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    print(f"{given.out} holds {model} of {given.name}: {figures}")
    return DONE
