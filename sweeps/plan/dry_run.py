"""Goes through a sweep as a run would, with its own searches and study, and builds nothing."""

from dataclasses import dataclass, replace

from sweeps.config.recipes import pinned_recipes
from sweeps.config.sweep import Sweep
from sweeps.dotted import canonical
from sweeps.engine.home import Home
from sweeps.engine.store import Request, Store
from sweeps.plan.data import outline
from sweeps.plan.dry_home import dry
from sweeps.plan.dry_runner import DryRunner, Missing
from sweeps.results.integrity import broken_trials
from sweeps.results.records import Trial
from sweeps.results.stored import StoredSweep
from sweeps.run.finalists import Finalizer
from sweeps.run.proposals import Proposal
from sweeps.run.trial_job import TrialJob
from sweeps.search.searches import Searches
from sweeps.sources.data import open_subsets
from sweeps.sources.prepared import Sources
from sweeps.stages.specs import BackboneSpec

LEARNING = ("tpe", "nsga2")
"""Samplers whose choices depend on results that do not exist yet."""


@dataclass(frozen=True)
class DryRun:
    sweep: Sweep
    """With the recipes that it has pinned."""
    store: Store
    runner: DryRunner
    trials: list[Trial]
    """The rows of its table."""
    to_run: set[int]
    """The numbers of those that have no outcome yet, or will get another."""
    concluding: bool
    """Whether any variant, control, test or seed is still owed."""
    apart: int
    """Earlier trials that have other settings or data."""
    left: int
    """Trials that the search wants, and has not started."""


def dry_run(sweep: Sweep, home: Home, device: str = "cpu", limit: int | None = None) -> DryRun:
    """The search starts at most `limit` trials."""
    subsets, home = open_subsets(sweep, home), dry(home)
    store, kept = home.store(sweep.name), home.kept(sweep.name)
    sweep = replace(sweep, recipes=pinned_recipes(kept))
    prepared = Sources.prepare(sweep, [], store)
    outlines = {subset.data: outline(subset, store) for subset in subsets}
    sources = replace(prepared, data={data: found.artifact for data, found in outlines.items()})

    runner = DryRunner(store, outlines.values(), device)
    for data in outlines.values():
        runner.note(
            data.artifact, None if data.stored else Missing(data.request, data.artifact, "preparation")
        )
    for made in filter(None, prepared.backbones.values()):
        missing = Missing(Request(BackboneSpec(**made.spec)), made, "preparation")
        if made.state == "complete":
            runner.note(made, missing if made in prepared.built else None)

    stored, to_run = StoredSweep(home, sweep, sources), set()
    ledger, outcomes = stored.ledger, {trial.record.trial: trial.record.outcome for trial in stored.trials}
    broken = broken_trials(stored.trials, store)
    sampler = "random" if sweep.sampler in LEARNING else sweep.sampler
    searched = replace(sweep, search=sweep.search.model_copy(update={"sampler": sampler}))
    searches, runner.phase = Searches(searched, sources.data, ledger.trials), "search"
    while runner.trials != limit and (asked := searches.ask()):
        runner.trials += 1
        point, screening = asked
        settings, earlier = sweep.settings(point), ledger.trials.get(canonical(point))
        number = earlier.record.trial if earlier else ledger.next_number()
        outcome = (order := TrialJob(settings, sources.of(settings), screening)).run(runner)
        ledger.save(Proposal(order, point, sweep.search_of(point), number, earlier).trial(outcome))
        searches.tell(point, outcome)
        to_run.add(number)

    finalizer, runner.phase = Finalizer(stored, ledger.save, broken), "conclusion"
    concluding = finalizer.has_work
    finalizer.run(runner, at_once=1)
    trials = sorted(finalizer.trials, key=lambda trial: trial.record.trial)
    to_run |= {t.record.trial for t in trials if outcomes.get(t.record.trial) != t.record.outcome}
    return DryRun(sweep, store, runner, trials, to_run, concluding, ledger.apart, searches.remaining)
