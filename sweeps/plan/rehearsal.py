"""Goes through a sweep as a run would, with its own searches and study, and builds nothing."""

from dataclasses import dataclass, replace

from sweeps.conclusion import Conclusion
from sweeps.dotted import canonical
from sweeps.home import Home
from sweeps.integrity import broken_trials
from sweeps.orders import Order
from sweeps.plan.data import outline
from sweeps.plan.dry import dry
from sweeps.plan.runner import DryRunner, Missing
from sweeps.proposals import Proposal
from sweeps.recipes import pinned_recipes
from sweeps.records import Trial
from sweeps.searches import Searches
from sweeps.sources import Sources
from sweeps.stages.data import open_subsets
from sweeps.stages.specs import BackboneSpec
from sweeps.store import Request, Store
from sweeps.stored import StoredSweep
from sweeps.sweep import Sweep

LEARNING = ("tpe", "nsga2")
"""Samplers whose choices depend on results that do not exist yet."""


@dataclass(frozen=True)
class Rehearsal:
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


def rehearse(sweep: Sweep, home: Home, device: str = "cpu", limit: int | None = None) -> Rehearsal:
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
        outcome = (order := Order(settings, sources.of(settings), screening)).run(runner)
        ledger.save(Proposal(order, point, sweep.search_of(point), number, earlier).trial(outcome))
        searches.tell(point, outcome)
        to_run.add(number)

    conclusion, runner.phase = Conclusion(stored, ledger.save, broken), "conclusion"
    concluding = conclusion.has_work
    conclusion.run(runner, at_once=1)
    trials = sorted(conclusion.trials, key=lambda trial: trial.record.trial)
    to_run |= {t.record.trial for t in trials if outcomes.get(t.record.trial) != t.record.outcome}
    return Rehearsal(sweep, store, runner, trials, to_run, concluding, ledger.apart, searches.remaining)
