"""Prints a plan for `hdsweep plan`."""

from collections import Counter

from rich.filesize import decimal

from ray_jobs.cli.console import Printer
from sweeps.dotted import brief, short_names
from sweeps.formats import duration
from sweeps.plan.misses import Miss
from sweeps.plan.planner import Plan

TRIALS_SHOWN, CHANGES_SHOWN, VALUE_LENGTH = 24, 3, 24


def print_plan(plan: Plan) -> None:
    printer = Printer()
    states = ", ".join(f"{count:,} {state}" for state, count in Counter(t.state for t in plan.trials).items())
    printer.say(f"{plan.name}: {len(plan.trials):,} trials ({states}), by {plan.sampler}")
    _trials(printer, plan)
    printer.table(
        ("stage", "to build", "stored", "time", "disk"),
        (
            (
                stage,
                f"{n.build:,}",
                f"{n.stored:,}",
                *((duration(n.seconds), decimal(n.bytes)) * bool(n.build)),
            )
            for stage, n in plan.stages.items()
        ),
    )
    if plan.seconds == 0:
        printer.say("Nothing is left to do.")
    else:
        time = "An unknown time" if plan.seconds is None else f"About {duration(plan.seconds)}"
        workers = f" on {plan.workers} × ({plan.hardware})" if plan.hardware else ""
        printer.say(f"{time}{workers}, and {decimal(plan.bytes)} of disk")
    for miss in plan.misses:
        printer.say(f"Not reused: a stored {miss.stage} stage {_why(miss)}")
    for label, lines in (("Assumed", plan.assumptions), ("Warning", plan.warnings)):
        for line in lines:
            printer.say(f"{label}: {line}")


def _trials(printer: Printer, plan: Plan) -> None:
    """Print the first trials of the search, unfinished ones first, and then the variants and controls."""
    searched = sorted((t for t in plan.trials if not t.variant), key=lambda trial: trial.state == "done")
    named, swept = [t for t in plan.trials if t.variant][:TRIALS_SHOWN], list(plan.trials[0].point)
    shown = [*searched[:TRIALS_SHOWN], *named]
    printer.table(
        (*short_names(swept), *["variant"] * bool(named), "state"),
        (
            (*(brief(t.point[name]) for name in swept), *[t.variant or ""] * bool(named), t.state)
            for t in shown
        ),
    )
    if more := len(plan.trials) - len(shown):
        printer.say(f"and {more:,} more; --json lists them all")


def _why(miss: Miss) -> str:
    def short(value: object) -> str:
        return text if len(text := brief(value)) <= VALUE_LENGTH else f"{text[: VALUE_LENGTH - 3]}..."

    if not miss.changes:
        return "has lost a file"
    changes = [f"{c.field} ({short(c.stored)}, not {short(c.wanted)})" for c in miss.changes]
    more = f", and {len(changes) - CHANGES_SHOWN} more" * (len(changes) > CHANGES_SHOWN)
    return f"differs in {', '.join(changes[:CHANGES_SHOWN])}{more}"
