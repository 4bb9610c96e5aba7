"""Test error in a given time: ours, beside a short script, AutoGluon and fastai.

    make bench-photos GROCERY=DIR FLOWERS=DIR CIFAR100=DIR CRC=ZIP FASHION=DIR [OPTIONS='--rows flowers-2m']

Each result is appended to WORK/results.jsonl as it comes. The table has the latest result of each row and
contestant, so the work can be spread over several runs. A rival gets the wall time that ours took in its row,
or the row's budget if ours has no result there.
"""

import argparse
import sys
from pathlib import Path

from benchmarks.photos import ours, rivals
from benchmarks.photos.results import Results, Skipped
from benchmarks.photos.rows import ROWS
from hdcnn_core.errors import InputError

CONTESTANTS = (*ours.OVERRIDES, "added", "script", *rivals.RIVALS)


def takes_part(contestant, row):
    if contestant in ("frozen", "scratch"):
        return row.small_images
    if contestant == "added":
        return row.data in ("grocery", "flowers")
    if contestant == "script":  # it has no budget, so one run serves all rows of a data set
        return not row.shorter
    return True


def measure(contestant, row, results, options):
    if contestant in ours.OVERRIDES:
        return ours.sweep(contestant, row, results, options)
    if contestant == "added":
        return ours.with_added_images(row, results, options)
    if contestant == "script":
        return rivals.short_script(row, results, options)
    return rivals.rival(contestant, row, results, options)


def main(options):
    results, failed = Results(options.work / "results.jsonl"), False
    for row in (row for row in ROWS.values() if row.name in options.rows):
        if not getattr(options, row.data):
            print(f"{row.name}: skipped, since {row.data.upper()} is not given", file=sys.stderr)
            continue
        for contestant in (name for name in CONTESTANTS if name in options.only and takes_part(name, row)):
            print(f"{row.name}: {contestant}", file=sys.stderr)
            try:
                result = measure(contestant, row, results, options)
            except Skipped as reason:
                result = {"note": f"not run: {reason}"}
            except (SystemExit, InputError) as failure:  # one failure must not cost the hours after it
                print(failure, file=sys.stderr)
                result, failed = {"note": f"failed: {str(failure).strip().splitlines()[-1]}"}, True
            print(f"  {results.append(row.name, contestant, result)}", file=sys.stderr)
    print(results.table(ROWS, CONTESTANTS))
    return int(failed)


def arguments():
    def path(text):
        return Path(text).expanduser().resolve()

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--grocery", type=path, help="dataset/ of marcusklasson/GroceryStoreDataset")
    add("--flowers", type=path, help="flowers/ of MischaRauch/ViT_on_Oxford102Flowers")
    for name in ("cifar100", "crc", "fashion"):
        add(f"--{name}", type=path, help="a source that hdsweep reads")
    add("--work", type=path, required=True, help="the folder for images, homes, logs and results")
    add("--venvs", type=path, required=True, help="the folder with the virtualenvs autogluon/ and fastai/")
    add("--rows", nargs="+", choices=ROWS, default=ROWS, metavar="ROW", help=", ".join(ROWS))
    add("--only", nargs="+", choices=CONTESTANTS, default=CONTESTANTS, metavar="NAME", help=NAMES)
    add("--go-on", action="store_true", help="continue the shorter row's sweep, and add its time")
    add("--backbone", help="for the rivals, in place of our winner: timm/NAME")
    add("--size", type=int, help="the image size for that backbone; default: our winner's, or 224")
    add("--seconds", type=float, help="the rivals' time, in place of ours")
    options = parser.parse_args()
    for row in ROWS.values():
        if (source := getattr(options, row.data)) and not source.exists():
            parser.error(f"--{row.data}: {source} does not exist")
    return options


NAMES = """\
ours               hdsweep init --budget, then hdsweep run
frozen, scratch    the same, with only pretrained or only from-scratch nets
added              the finished sweep again, with 1%% more training images
script             frozen ConvNeXt-T and linear discriminant analysis
autogluon, fastai  with their default backbones
autogluon-medium   with its fast preset, medium_quality
autogluon-winner, fastai-winner  with our winning backbone"""

if __name__ == "__main__":
    sys.exit(main(arguments()))
