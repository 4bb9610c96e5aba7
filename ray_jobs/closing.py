"""What a finished run prints on standard output: the best trials, and where the results are."""

import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table

from ray_jobs.terminal import duration
from sweeps.dotted import brief, short_names
from sweeps.home import Home
from sweeps.results import Results
from sweeps.sweep import Sweep

TRIALS_SHOWN = 5
CAUSES_SHOWN = 5

PERCENT = "{:.2f}%".format
COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "val_error": ("val error", PERCENT),
    "flops": ("MFLOPs", lambda flops: f"{flops / 1e6:,.1f}"),
    "model_bytes": ("size", decimal),
    "val_top5_error": ("top-5", PERCENT),
    "val_balanced_error": ("balanced", PERCENT),
    "params": ("params", "{:,}".format),
    "components_run": ("components", "{:.2f}".format),
    "test_error": ("test error", PERCENT),
    "test_top5_error": ("test top-5", PERCENT),
    "latency_ms": ("ms an image", "{:.2f}".format),
    "peak_memory_bytes": ("memory", decimal),
}
FINALIST_COLUMNS = (
    "val_error",
    "test_error",
    "test_top5_error",
    "flops",
    "model_bytes",
    "latency_ms",
    "peak_memory_bytes",
)


def print_results(results: Results, sweep: Sweep, home: Home) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000  # a log or a pipe has no width to fold a table into

    def say(line: str) -> None:
        console.print(line, soft_wrap=True)

    states = ", ".join(f"{count} {state}" for state, count in results.states.most_common())
    say(f"\n{results.name}: {len(results.trials)} trials ({states}) in {duration(results.wall_seconds)}")
    if best := results.best:
        console.print(_best_trials(results, sweep))
        if sweep.variants or sweep.controls:
            console.print(_finalists(results))
        say(f"Best: trial {best['trial']}" + (f" ({best['variant']})" if best["variant"] else ""))
        for split, name in (("val", "validation"), ("test", "test")):
            if (error := best[f"{split}_error"]) is not None:
                say(f"  {name} error {PERCENT(error)}; base net {PERCENT(best[f'base_{split}_error'])}")
    else:
        say(
            "No best trial: "
            + ("none meets search.constraints" if results.states["complete"] else "none completed")
        )

    causes = Counter((row["state"], row["cause"]) for row in results.trials if row["cause"])
    for (state, cause), count in causes.most_common(CAUSES_SHOWN):
        say(f"{count} {state} in {cause}")
    for problem in results.problems:
        say(f"Run it again: {problem}")
    used = {stage: count for stage, count in results.stages.items() if count.built or count.reused}
    say("Stages built (reused): " + ", ".join(f"{stage} {n.built} ({n.reused})" for stage, n in used.items()))
    say(f"Results: {results.folder} (trials.parquet, summary.json, ray.log)")
    say(f"MLflow:  hdsweep ui --home {shlex.quote(str(home.path))}")


def _best_trials(results: Results, sweep: Sweep) -> Table:
    search = sweep.search
    metrics = dict.fromkeys([*search.objectives, "val_error", "flops", "model_bytes", *search.constraints])
    searched = {row["trial"]: row for row in results.trials if not row["variant"]}
    rows = [searched[number] for number in results.ranking if number in searched]
    return _table(rows[:TRIALS_SHOWN], results.swept, list(metrics))


def _finalists(results: Results) -> Table:
    rows = [row | {"variant": row["variant"] or ""} for row in results.trials if row["finalist"]]
    return _table(rows, ["variant"], FINALIST_COLUMNS)


def _table(rows: Sequence[dict[str, Any]], fields: Sequence[str], metrics: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in ("trial", *short_names(fields), *(COLUMNS[metric][0] for metric in metrics)):
        table.add_column(heading, justify="right", overflow="fold")
    for row in rows:
        figures = ("" if row[metric] is None else COLUMNS[metric][1](row[metric]) for metric in metrics)
        table.add_row(str(row["trial"]), *(brief(row[name]) for name in fields), *figures)
    return table
