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


def main(args: Namespace) -> int:
    from sweeps.commands.export import export
    from sweeps.config.search_settings import SearchSettings

    options = {"trial": args.trial, "onnx": args.onnx, "home": args.home, "project": args.project}
    origin = export(args.name, args.out, **options).origin
    metrics, known = origin["metrics"], SearchSettings.metrics
    asked = {part: [name for name in names if name in known] for part, names in origin["search"].items()}
    search = SearchSettings(objectives=(*asked["objectives"], *asked["constraints"], "val_error"))
    shown = (name for name in search.leading_metrics if name in metrics)
    figures = ", ".join(f"{name} {known[name].format(metrics[name])}" for name in shown)
    model = (
        f"the base net of trial {origin['base_net_of']}"
        if origin["trial"] is None
        else f"trial {origin['trial']}"
    )
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    print(f"{args.out} holds {model} of {args.name}: {figures}")
    return DONE
