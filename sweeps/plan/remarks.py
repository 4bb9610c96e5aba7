"""What a plan had to assume, and what it warns of."""

from collections import Counter
from collections.abc import Iterator

from sweeps.config.recipes import RECIPES
from sweeps.plan.dry_run import DryRun
from sweeps.plan.paces import Paces

CAUSES_SHOWN = 5


def warnings(run: DryRun) -> Iterator[str]:
    yield from run.sweep.study.warnings(run.sweep)
    for state, words in (("infeasible", "cannot be built"), ("failed", "could not be followed to the end")):
        causes = Counter(t.record.outcome.cause for t in run.trials if t.record.outcome.state == state)
        for cause, count in causes.most_common(CAUSES_SHOWN):
            yield f"{count} trial(s) {words}: {cause}"
    if run.set_aside:
        yield f"{run.set_aside} earlier trials have other settings or data: they are kept, and left out"
    if run.sweep.recipes != RECIPES:
        yield "this sweep keeps the recipe defaults that it began with; another name gets today's"
    if unknown := sorted({stage.request.stage.name for stage in run.missing.values() if not stage.estimate}):
        yield f"the time is unknown until these stages have run or have an estimate: {', '.join(unknown)}"


def assumptions(run: DryRun) -> Iterator[str]:
    sweep, missing = run.sweep, run.missing.values()
    yield from filter(None, dict.fromkeys(stage.estimate.assumption for stage in missing if stage.estimate))
    controls = (t.record for t in run.trials if t.record.control and t.record.trial in run.to_run)
    if any(record.variant not in sweep.controls for record in controls):
        yield "the base net is the recommended model, and so gets a row and a test of its own"
    if not any(stage.phase == "search" for stage in missing):
        return
    if stand_in := sweep.sampler_class.stand_in:
        yield f"{stand_in} points stand in for those that {sweep.sampler} will choose"
    yield from sweep.study.assumptions(sweep, sum(not trial.record.variant for trial in run.trials))
    if run.unstarted:
        yield f"search.budget ends the search with {run.unstarted:,} trials not started"
    if sweep.resources["default"].workers > 1 or len(sweep.resources) > 1:
        yield "each stage runs on one worker of resources.default"
    if sweep.search.early_stopping:
        yield "no trial is stopped early, so the time is an upper bound"


def untimed(run: DryRun, paces: Paces) -> Iterator[str]:
    stages = run.missing.values()
    kinds = {
        s.request.stage.name for s in stages if any(task.family not in paces.timed for task, _ in s.work)
    }
    if kinds and paces.timed:
        yield f"some work was not timed, and goes at the pace of the rest, in {', '.join(sorted(kinds))}"
