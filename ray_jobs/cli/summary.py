"""Prints the summary of a run: the best trials, the recommended model, and where the results are."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ray_jobs.cli.console import Printer
from sweeps.commands.status import Failure, failures
from sweeps.config.sweep import Sweep
from sweeps.dotted import brief, short_names
from sweeps.engine.home import Home
from sweeps.formats import duration
from sweeps.results.recommendation import Recommendation
from sweeps.results.seeds import FIGURES
from sweeps.results.table import Results, best_of_each

TRIALS_SHOWN = 5
CAUSES_SHOWN = 5
Rows = Sequence[dict[str, Any]]

SEED_HEADINGS = dict(zip(FIGURES, ("test mean", "from", "to"), strict=True))
NAMING_FIELDS = ("model.backbone", "model.size")
FINALIST_COLUMNS = ("test_top5_error", "flops", "model_bytes", "latency_ms", "peak_memory_bytes")


def print_results(results: Results, sweep: Sweep, home: Home) -> None:
    printer = Printer()
    say = printer.say
    say()
    say(f"{results.name}: {counted(results.states)} in {duration(results.wall_seconds)}")
    print_leaders(printer, sweep, results.trials, results.ranking, results.recommendation)
    for number, found in enumerate(results.report.verdicts if results.report else (), 1):
        say(f"Conclusion {number} is {found['verdict']}: {found['claim']}")
    print_failures(printer, failures(results.trials))
    for row in results.trials:
        if row["finalist"] and (lost := sweep.search.seeds - (row["seeds"] or 1)):
            say(f"trial {row['trial']}: {lost} of its seeds did not complete, so its mean leaves them out")
    for problem in results.problems:
        say(f"Run it again: {problem}")
    used = {stage: count for stage, count in results.stages.items() if count.built or count.reused}
    say("Stages built (reused): " + ", ".join(f"{stage} {n.built} ({n.reused})" for stage, n in used.items()))
    say(f"Results: {home.sweep_folder(results.name)} ({', '.join(results.files)}, ray.log)")
    if results.report:
        say(f"Report:  {(results.folder / 'report.html').as_uri()}")
    at_home = f"--home {shlex.quote(str(home))}"
    if results.recommendation and results.export_command:
        say(f"Model:   {results.export_command} {at_home}")
    say(f"MLflow:  hdsweep ui {at_home}")


def counted(states: Mapping[str, int]) -> str:
    each = ", ".join(f"{count} {state}" for state, count in Counter(states).most_common())
    return f"{sum(states.values())} trials ({each})" if states else "no trials"


def print_leaders(
    printer: Printer, sweep: Sweep, trials: Rows, ranking: Sequence[int], recommended: Recommendation | None
) -> None:
    if ranking:
        _best_trials(printer, sweep, trials, ranking)
    if any(row["variant"] and row["finalist"] for row in trials):
        _finalists(printer, sweep, trials)
    if not recommended:
        complete = any(row["state"] == "complete" for row in trials)
        printer.say(
            "No model to recommend: "
            + ("none meets search.constraints" if complete else "no trial completed")
        )
        return
    printer.say(f"Recommended: {recommended.name}")
    for line in (*recommended.details, recommended.reason):
        printer.say(f"  {line}")


def print_failures(printer: Printer, found: Sequence[Failure]) -> None:
    for failure in found[:CAUSES_SHOWN]:
        first, *rest = failure.cause.splitlines()
        printer.say(f"{len(failure.trials)} {failure.state} in {first}")
        for line in rest:
            printer.say(f"  {line}")


def _best_trials(printer: Printer, sweep: Sweep, trials: Rows, ranking: Sequence[int]) -> None:
    """Print the best few trials of one search, or the best trial of each of several searches."""
    search = sweep.search
    searched = {row["trial"]: row for row in trials if not row["variant"]}
    rows = [searched[number] for number in ranking if number in searched]
    if sweep.per:
        rows, kind = list(best_of_each(rows).values()), search.kind
        tested = _seed_columns(sweep) or [f"test_{kind}"]
        metrics: list[str] = [*search.objectives, f"val_{kind}", *search.constraints, *tested]
    else:
        rows = rows[:TRIALS_SHOWN]
        metrics = [*search.ranking_metrics, *search.constraints]
    fields = list(sweep.space.dimensions)
    if sweep.has_steps:  # they change too many fields to show all
        fields = [f for f in fields if f in NAMING_FIELDS or any(row[f] != rows[0][f] for row in rows)]
    _table(printer, sweep, rows, fields, metrics)


def _finalists(printer: Printer, sweep: Sweep, trials: Rows) -> None:
    rows = [row | {"variant": row["variant"] or ""} for row in trials if row["finalist"]]
    metrics = [*sweep.search.leading_metrics, *FINALIST_COLUMNS, *_seed_columns(sweep)]
    _table(
        printer, sweep, sorted(rows, key=lambda row: row["search"] or ""), [*sweep.per, "variant"], metrics
    )


def _seed_columns(sweep: Sweep) -> list[str]:
    return [f"test_{sweep.search.kind}_{figure}" for figure in FIGURES if sweep.search.seeds > 1]


def _table(printer: Printer, sweep: Sweep, rows: Rows, fields: Sequence[str], metrics: Sequence[str]) -> None:
    """Print these metrics, as far as the study has them. A seed column is formatted like its metric."""
    known, columns = sweep.search.metrics, {}
    for name in metrics:
        stem, _, figure = name.rpartition("_")
        if metric := known.get(name):
            columns[name] = name.replace("_", " ") if metric.split else metric.words, metric.format
        elif stem in known:
            columns[name] = SEED_HEADINGS[figure], known[stem].format

    def cells(row: dict[str, Any]) -> list[str]:
        figures = ("" if row[name] is None else show(row[name]) for name, (_, show) in columns.items())
        return [str(row["trial"]), *(_cell(row[name], [r[name] for r in rows]) for name in fields), *figures]

    printer.table(
        ("trial", *short_names(fields), *(heading for heading, _ in columns.values())), map(cells, rows)
    )


def _cell(value: Any, column: Sequence[Any]) -> str:
    """Format a value. Of a section, only the fields that differ between the rows are shown."""
    if all(isinstance(other, dict) for other in column):
        value = {name: v for name, v in value.items() if any(o.get(name) != v for o in column)} or value
    return brief(value)
