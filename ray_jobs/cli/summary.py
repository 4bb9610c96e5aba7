"""What a finished run prints: the best trials, the recommended model, and where the results are."""

import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rich.filesize import decimal

from ray_jobs.cli.console import Printer
from ray_jobs.cli.description import duration
from sweeps.commands.status import Failure, failures
from sweeps.config.objectives import ERRORS, error_kind, leading_metrics, ranking_metrics
from sweeps.config.sweep import Sweep
from sweeps.dotted import brief, short_names
from sweeps.engine.home import Home
from sweeps.results.recommendation import Recommendation
from sweeps.results.seeds import FIGURES
from sweeps.results.table import Results, best_of_each

TRIALS_SHOWN = 5
CAUSES_SHOWN = 5
Rows = Sequence[dict[str, Any]]

PERCENT = "{:.2f}%".format
COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "val_error": ("val error", PERCENT),
    "flops": ("MFLOPs", lambda flops: f"{flops / 1e6:,.1f}"),
    "model_bytes": ("size", decimal),
    "val_top5_error": ("val top-5", PERCENT),
    "val_balanced_error": ("val balanced", PERCENT),
    "params": ("params", "{:,}".format),
    "components_run": ("components", "{:.2f}".format),
    "test_error": ("test error", PERCENT),
    "test_top5_error": ("test top-5", PERCENT),
    "test_balanced_error": ("test balanced", PERCENT),
    **{
        f"test_{kind}_{figure}": (heading, PERCENT)
        for kind in ERRORS
        for figure, heading in zip(FIGURES, ("test mean", "from", "to"), strict=True)
    },
    "latency_ms": ("ms an image", "{:.2f}".format),
    "peak_memory_bytes": ("memory", decimal),
}
FINALIST_COLUMNS = ("test_top5_error", "flops", "model_bytes", "latency_ms", "peak_memory_bytes")


def print_results(results: Results, sweep: Sweep, home: Home) -> None:
    page = Printer()
    say = page.say
    say()
    say(f"{results.name}: {counted(results.states)} in {duration(results.wall_seconds)}")
    print_leaders(page, sweep, results.trials, results.ranking, results.recommendation)
    for number, found in enumerate(results.report.verdicts if results.report else (), 1):
        say(f"Conclusion {number} is {found['verdict']}: {found['claim']}")
    print_failures(page, failures(results.trials))
    for row in results.trials:
        if row["finalist"] and (lost := sweep.search.seeds - (row["seeds"] or 1)):
            say(f"trial {row['trial']}: {lost} of its seeds did not complete, so its mean leaves them out")
    for problem in results.problems:
        say(f"Run it again: {problem}")
    used = {stage: count for stage, count in results.stages.items() if count.built or count.reused}
    say("Stages built (reused): " + ", ".join(f"{stage} {n.built} ({n.reused})" for stage, n in used.items()))
    say(f"Results: {home.kept(results.name)} ({', '.join(results.files)}, ray.log)")
    if results.report:
        say(f"Report:  {(results.folder / 'report.html').as_uri()}")
    at_home = f"--home {shlex.quote(str(home))}"
    if results.recommendation:
        say(f"Model:   {results.export_command} {at_home}")
    say(f"MLflow:  hdsweep ui {at_home}")


def counted(states: Mapping[str, int]) -> str:
    each = ", ".join(f"{count} {state}" for state, count in Counter(states).most_common())
    return f"{sum(states.values())} trials ({each})" if states else "no trials"


def print_leaders(
    page: Printer, sweep: Sweep, trials: Rows, ranking: Sequence[int], recommended: Recommendation | None
) -> None:
    if ranking:
        _best_trials(page, sweep, trials, ranking)
    if any(row["variant"] and row["finalist"] for row in trials):
        _finalists(page, sweep, trials)
    if not recommended:
        complete = any(row["state"] == "complete" for row in trials)
        page.say(
            "No model to recommend: "
            + ("none meets search.constraints" if complete else "no trial completed")
        )
        return
    page.say(f"Recommended: {recommended.name}")
    for line in (*recommended.details, recommended.reason):
        page.say(f"  {line}")


def print_failures(page: Printer, found: Sequence[Failure]) -> None:
    for failure in found[:CAUSES_SHOWN]:
        first, *rest = failure.cause.splitlines()
        page.say(f"{len(failure.trials)} {failure.state} in {first}")
        for line in rest:
            page.say(f"  {line}")


def _best_trials(page: Printer, sweep: Sweep, trials: Rows, ranking: Sequence[int]) -> None:
    """The few best of one search, or the best of each of several."""
    search = sweep.search
    searched = {row["trial"]: row for row in trials if not row["variant"]}
    rows = [searched[number] for number in ranking if number in searched]
    if sweep.per:
        rows, kind = list(best_of_each(rows).values()), error_kind(search)
        tested = _seed_columns(sweep) or [f"test_{kind}"]
        metrics: list[str] = [*search.objectives, f"val_{kind}", *search.constraints, *tested]
    else:
        rows = rows[:TRIALS_SHOWN]
        metrics = [*ranking_metrics(search), *search.constraints]
    _table(page, rows, list(sweep.space.dimensions), metrics)


def _finalists(page: Printer, sweep: Sweep, trials: Rows) -> None:
    rows = [row | {"variant": row["variant"] or ""} for row in trials if row["finalist"]]
    metrics = [*leading_metrics(sweep.search), *FINALIST_COLUMNS, *_seed_columns(sweep)]
    _table(page, sorted(rows, key=lambda row: row["search"] or ""), [*sweep.per, "variant"], metrics)


def _seed_columns(sweep: Sweep) -> list[str]:
    return [f"test_{error_kind(sweep.search)}_{figure}" for figure in FIGURES if sweep.search.seeds > 1]


def _table(page: Printer, rows: Rows, fields: Sequence[str], metrics: Sequence[str]) -> None:
    def cells(row: dict[str, Any]) -> list[str]:
        figures = ("" if row[metric] is None else COLUMNS[metric][1](row[metric]) for metric in metrics)
        return [str(row["trial"]), *(_cell(row[name], [r[name] for r in rows]) for name in fields), *figures]

    metrics = list(dict.fromkeys(metrics))
    page.table(("trial", *short_names(fields), *(COLUMNS[metric][0] for metric in metrics)), map(cells, rows))


def _cell(value: Any, column: Sequence[Any]) -> str:
    """A section shows only the fields in which the rows differ."""
    if all(isinstance(other, dict) for other in column):
        value = {name: v for name, v in value.items() if any(o.get(name) != v for o in column)} or value
    return brief(value)
