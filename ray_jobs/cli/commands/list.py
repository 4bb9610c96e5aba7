import json
from argparse import ArgumentParser, Namespace

from ray_jobs.cli.commands import DONE


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--schema", action="store_true", help="print the JSON Schema of sweep files instead")


def main(args: Namespace) -> int:
    if args.schema:
        from sweeps.commands.schema import schema

        print(json.dumps(schema(), indent=1))
        return DONE
    from ray_jobs.cli.console import Printer
    from sweeps.commands.catalogue import catalogue

    printer, found = Printer(), catalogue()
    printer.say(f"Sweeps, for hdsweep run NAME, or to copy from {found.folder}:")
    printer.table(("name", "purpose"), found.sweeps.items(), numeric=False)
    printer.say(f"Backbones, for model.backbone: {', '.join(found.backbones)}")
    printer.say("  or timm/NAME, torchvision/NAME, or your own as module:function")
    printer.say(f"Data sets, for data.source: {', '.join(found.data_sets)}")
    printer.say("  or your own folder, archive, CSV or Parquet")
    return DONE
