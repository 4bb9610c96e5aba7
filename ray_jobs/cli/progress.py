"""A run's progress: redrawn in place on a terminal or in a notebook, and as occasional lines elsewhere."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from rich.progress_bar import ProgressBar
from rich.table import Table

from ray_jobs.cli.console import Printer, Redraw
from ray_jobs.cli.status_text import stage_progress
from ray_jobs.cluster.capacity import Capacity, GroupSpec, GroupSpecs
from ray_jobs.text import short_list
from sweeps.config.recipes import RECIPES
from sweeps.engine.store import stage_of
from sweeps.formats import duration
from sweeps.results.ranking import rank
from sweeps.run.progress import Progress
from sweeps.run.sweep_run import SweepRun
from sweeps.sources.preprocessing import preprocessing_notes

LINE_SECONDS = (5, 60)
"""The shortest and longest interval between plain progress lines. It grows with the elapsed time."""
STAGES_SHOWN = 8


class ProgressDisplay:
    def __init__(self, screen: TextIO, quiet: bool) -> None:
        self._printer = Printer(screen, quiet)
        self._redraw: Redraw | None = None
        self._started, self._next_line = time.monotonic(), 0.0
        self._awaited = set[GroupSpec]()

    def say(self, line: str) -> None:
        self._printer.say(line)

    def announce(self, run: SweepRun) -> None:
        """Print what data the run has, and how many trials are left."""
        augmented = list(run.sweep.extremes("augment")) if "augment" in run.sweep.study.sections else []
        for section, data in run.sources.data.items():
            splits = ", ".join(
                f"{count:,} {name.replace('_', '-')}" for name, count in data.result["splits"].items()
            )
            size = f" of {data.result['size']}" if "size" in data.result else ""
            self.say(f"{section.source}: {len(data.result['classes'])} classes; images{size}: {splits}")
            if notes := preprocessing_notes(augmented, data):
                self.say(f"{section.source}: {'; '.join(notes)}")
            if repeats := data.images - sum(data.result["splits"].values()):
                self.say(
                    f"{repeats:,} copies of validation or test images are left out of the splits before them"
                )
            if shared := data.result.get("groups_across_splits"):
                self.say(
                    f"{shared:,} groups are in several of the source's splits, so the errors are optimistic"
                )
        for source, files in run.sources.left_out.items():
            if files:
                self.say(f"{source}: {len(files):,} file(s) are not part of the data: {short_list(files, 3)}")
        for backbone in run.sources.backbones.values() if run.budget else ():
            if backbone and backbone.cause:
                self.say(f"{backbone.cause}; the search goes on without it")
        self.say(_time_to_search(run) if run.budget else _trials_to_run(run))
        if named := [*run.sweep.variants, *run.sweep.controls]:
            self.say(f"then these variants and controls of the best trial: {', '.join(named)}")
        if run.sweep.recipes != RECIPES:
            self.say("this sweep keeps the recipe defaults that it began with; another name gets today's")
        if run.records.set_aside:
            self.say(
                f"{run.records.set_aside} earlier trials have other settings or data: "
                "they are kept, and left out"
            )

    def announce_resources(self, specs: GroupSpecs, capacity: Capacity) -> None:
        for stage, spec in specs.by_stage.items():
            room = f"{count} at a time" if (count := capacity.count(spec)) else "once the cluster has grown"
            self.say(f"resources.{stage}: {spec}, {room}")

    def announce_waiting(self, specs: set[GroupSpec]) -> None:
        for spec in specs - self._awaited:
            self.say(f"waiting for the cluster to have room for {spec}")
        self._awaited = specs

    def announce_repairs(self, run: SweepRun) -> None:
        if count := len(run.finalizer.broken):
            self.say(f"stored files of {count} finished trial(s) are damaged or gone, and will be rebuilt")

    @contextmanager
    def live(self) -> Iterator[None]:
        with self._printer.live("starting the workers") as self._redraw:
            yield

    def show(self, run: SweepRun, status: Progress) -> None:
        """Redraw the display, or print a plain line if one is due."""
        elapsed, left = time.monotonic() - self._started, status.seconds_left
        notes = [f"{run.finished}/{run.wanted}", f"{duration(elapsed)} so far"]
        notes.append("estimating the time left" if left is None else f"about {duration(left)} left")
        if not run.sweep.per and (ranked := rank(list(run.records.trials.values()), run.sweep.search)):
            first = run.sweep.search.objectives[0]
            best = ranked[0].record.outcome.metrics[first]
            notes.append(f"best {run.sweep.search.metrics[first].phrase(best)}")
        rows = [("trials", run.finished, run.wanted, ", ".join(notes))]
        for stage in status.running[:STAGES_SHOWN]:
            rows.append((stage_of(stage.key), stage.done, stage.total, stage_progress(stage)))

        if self._redraw:
            table = Table.grid(padding=(0, 1))
            table.add_column(min_width=9)
            for name, done, total, note in rows:
                table.add_row(name, ProgressBar(total or 1, done, width=12), note)
            if status.queued:
                table.add_row("", "", f"{status.queued} more stages queued")
            self._redraw(table)
        elif elapsed >= self._next_line:
            self._next_line = elapsed + min(max(LINE_SECONDS[0], elapsed / 4), LINE_SECONDS[1])
            self.say(" | ".join(f"{name} {note}" for name, _, _, note in rows))


def _trials_to_run(run: SweepRun) -> str:
    outcomes = [trial.record.outcome for trial in run.records.trials.values()]
    screens = run.sweep.sampler == "screen"
    done = sum(o.is_settled(run.sweep.search) or (screens and o.screened_out) for o in outcomes)
    more = " at first" if run.wanted and run.sweep.sampler_class.in_rounds else ""
    return f"{run.wanted} trials to run{more} ({run.sweep.sampler}), {done} already done"


def _time_to_search(run: SweepRun) -> str:
    budget, total = run.budget, run.sweep.search.budget
    if budget and budget.start and not run.records.trials:
        return "the search starts from its earlier best trial"
    if not (run.wanted and budget and total):
        return (
            "going through the steps"
            if run.wanted
            else "the search is done; raise search.budget to go further"
        )
    spent = f", of which earlier runs took {duration(budget.earlier)}" * bool(budget.earlier)
    return f"going through the steps that fit in {duration(total)}{spent}"
