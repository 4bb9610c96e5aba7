"""What a finished run prints on standard output: the best trials, and where the results are."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table

from ray_jobs.terminal import duration
from sweeps.dotted import brief, short_names
from sweeps.home import Home
from sweeps.results import Results, best_of_each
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
    "test_error_mean": ("test mean", PERCENT),
    "test_error_low": ("from", PERCENT),
    "test_error_high": ("to", PERCENT),
    "test_top5_error": ("test top-5", PERCENT),
    "latency_ms": ("ms an image", "{:.2f}".format),
    "peak_memory_bytes": ("memory", decimal),
}
SEED_COLUMNS = ("test_error_mean", "test_error_low", "test_error_high")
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
            console.print(_finalists(results, sweep))
        if not sweep.per:
            say(f"Best: trial {best['trial']}" + (f" ({best['variant']})" if best["variant"] else ""))
            for line in _errors(best, flat=bool(results.report)):
                say(f"  {line}")
    else:
        say(
            "No best trial: "
            + ("none meets search.constraints" if results.states["complete"] else "none completed")
        )

    for number, found in enumerate(results.report.verdicts if results.report else (), 1):
        say(f"Conclusion {number} is {found['verdict']}: {found['claim']}")

    unexpected = (row for row in results.trials if row["cause"] and row["state"] != "pruned")
    causes = Counter((row["state"], row["cause"]) for row in unexpected)
    for (state, cause), count in causes.most_common(CAUSES_SHOWN):
        say(f"{count} {state} in {cause}")
    for row in results.trials:
        if row["finalist"] and (lost := sweep.search.seeds - (row["seeds"] or 1)):
            say(f"trial {row['trial']}: {lost} of its seeds did not complete, so its mean leaves them out")
    for problem in results.problems:
        say(f"Run it again: {problem}")
    used = {stage: count for stage, count in results.stages.items() if count.built or count.reused}
    say("Stages built (reused): " + ", ".join(f"{stage} {n.built} ({n.reused})" for stage, n in used.items()))
    say(f"Results: {home.kept(results.name)} ({', '.join(results.files)}, ray.log)")
    say(f"MLflow:  hdsweep ui --home {shlex.quote(str(home))}")


def _errors(best: dict[str, Any], flat: bool) -> Iterator[str]:
    for split, name in (("val", "validation"), ("test", "test")):
        if (error := best[f"{split}_error"]) is not None:
            line = f"{name} error {PERCENT(error)}"
            if not flat:
                line += f"; base net {PERCENT(best[f'base_{split}_error'])}"
            if best[f"{split}_error_mean"] is not None:
                mean, low, high = (PERCENT(best[f"{split}_error_{end}"]) for end in ("mean", "low", "high"))
                line += f"; over {best['seeds']} seeds {mean} ({low} to {high})"
            yield line


def _best_trials(results: Results, sweep: Sweep) -> Table:
    """The few best of one search, or the best of each of several."""
    search = sweep.search
    searched = {row["trial"]: row for row in results.trials if not row["variant"]}
    rows = [searched[number] for number in results.ranking if number in searched]
    if not sweep.per:
        metrics: list[str] = [*search.objectives, "val_error", "flops", "model_bytes", *search.constraints]
        return _table(rows[:TRIALS_SHOWN], results.swept, metrics)
    tested = SEED_COLUMNS if search.seeds > 1 else ["test_error"]
    metrics = [*search.objectives, "val_error", *search.constraints, *tested]
    return _table(list(best_of_each(rows).values()), results.swept, metrics)


def _finalists(results: Results, sweep: Sweep) -> Table:
    rows = [row | {"variant": row["variant"] or ""} for row in results.trials if row["finalist"]]
    metrics = [*FINALIST_COLUMNS, *SEED_COLUMNS * (sweep.search.seeds > 1)]
    return _table(sorted(rows, key=lambda row: row["search"] or ""), [*sweep.per, "variant"], metrics)


def _table(rows: Sequence[dict[str, Any]], fields: Sequence[str], metrics: Sequence[str]) -> Table:
    metrics = list(dict.fromkeys(metrics))
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in ("trial", *short_names(fields), *(COLUMNS[metric][0] for metric in metrics)):
        table.add_column(heading, justify="right", overflow="fold")
    for row in rows:
        figures = ("" if row[metric] is None else COLUMNS[metric][1](row[metric]) for metric in metrics)
        table.add_row(
            str(row["trial"]), *(_cell(row[name], [r[name] for r in rows]) for name in fields), *figures
        )
    return table


def _cell(value: Any, column: Sequence[Any]) -> str:
    """A section shows only the fields in which the rows differ."""
    if all(isinstance(other, dict) for other in column):
        value = {name: v for name, v in value.items() if any(o.get(name) != v for o in column)} or value
    return brief(value)
