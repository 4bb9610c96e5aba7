"""What a plan had to assume, and what it warns of."""

from collections import Counter
from collections.abc import Iterator

from sweeps.config.recipes import RECIPES
from sweeps.config.search_checks import IN_ROUNDS
from sweeps.config.space import Interval, Steps
from sweeps.dotted import within
from sweeps.plan.dry_run import LEARNING, DryRun
from sweeps.plan.paces import Paces
from sweeps.plan.stand_ins import FAVOURED_WIDTH
from sweeps.stages import specs
from sweeps.stages.estimates import guesses

UNSHARED = {
    "hierarchy": "most trials train components of their own",
    "fine": "each trial trains its own components",
    "finetune": "each trial is fine-tuned by itself",
    "pq": "each trial compresses and runs its own components",
    "gating": None,
}
"""What a range costs in each section. In any other, it is the whole pipeline."""


def warnings(rehearsal: DryRun) -> Iterator[str]:
    sweep = rehearsal.sweep
    has_stages_to_share = any(settings.hierarchy for settings in sweep.extremes("hierarchy"))
    for name, dimension in sweep.space.dimensions.items() if has_stages_to_share else ():
        fine_grained = isinstance(dimension, Steps) and dimension.size > sweep.budget
        if (isinstance(dimension, Interval) or fine_grained) and len(sweep.space.dimensions) > 1:
            costs = (cost for section, cost in UNSHARED.items() if within(name, section))
            if cost := next(costs, "each trial trains its own base net, and shares no stage after it"):
                yield f"space.{name} is a range, so {cost}; list a few values instead"
    outcomes = (trial.record.outcome for trial in rehearsal.trials)
    for cause, count in Counter(o.cause for o in outcomes if o.state == "infeasible").most_common(5):
        yield f"{count} trial(s) cannot be built: {cause}"
    if rehearsal.apart:
        yield f"{rehearsal.apart} earlier trials have other settings or data: they are kept, and left out"
    if sweep.recipes != RECIPES:
        yield "this sweep keeps the recipe defaults that it began with; another name gets today's"


def assumptions(rehearsal: DryRun) -> Iterator[str]:
    sweep, missing = rehearsal.sweep, rehearsal.runner.missing.values()
    if any(stage.guessed and isinstance(stage.request.spec, specs.HierarchySpec) for stage in missing):
        yield (
            "the groups are not known until the base net is trained; their overlap is that of a net "
            f"with {guesses.STRAY:.0%} of its probability outside the right group"
        )
    controls = (t.record for t in rehearsal.trials if t.record.control and t.record.trial in rehearsal.to_run)
    if any(record.variant not in sweep.controls for record in controls):
        yield "the base net is the recommended model, and so gets a row and a test of its own"
    if not any(stage.phase == "search" for stage in missing):
        return
    if sweep.sampler in LEARNING:
        yield f"random points stand in for those that {sweep.sampler} will choose"
    if sweep.sampler in IN_ROUNDS:
        yield f"one hidden layer of about {FAVOURED_WIDTH} wins, and a second brings no gain"
    elif sum(not trial.record.variant for trial in rehearsal.trials) > 1:
        yield "a new trial wins, and of those the one with the most components"
    if rehearsal.left:
        yield f"search.budget ends the search with {rehearsal.left:,} trials not started"
    if sweep.resources.default.workers > 1 or any(own for kind, own in sweep.resources if kind != "default"):
        yield "each stage runs on one worker of resources.default"
    if sweep.search.early_stopping:
        yield "no trial is stopped early, so the time is an upper bound"


def untimed(rehearsal: DryRun, paces: Paces) -> Iterator[str]:
    stages = rehearsal.runner.missing.values()
    kinds = {
        s.request.spec.stage for s in stages if any(task.family not in paces.timed for task, _ in s.work)
    }
    if kinds and paces.timed:
        yield f"some work was not timed, and goes at the pace of the rest, in {', '.join(sorted(kinds))}"
