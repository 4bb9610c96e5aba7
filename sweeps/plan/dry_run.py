"""Goes through a sweep as a run would, with its own samplers and study, and builds nothing.

It is the one model of a sweep's work: both `plan` and the time left of a run come from it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from sweeps.config.recipes import pinned_recipes
from sweeps.config.sweep import Sweep
from sweeps.engine.estimate import Estimate
from sweeps.engine.home import Home
from sweeps.engine.outcome import Outcome
from sweeps.engine.sampler import Suggestion
from sweeps.engine.store import Artifact, Request, Store
from sweeps.plan.data import summarize_data
from sweeps.plan.dry_home import dry_home
from sweeps.plan.dry_runner import DryRunner, Missing
from sweeps.plan.trial_costs import SimulatedClock
from sweeps.results.integrity import broken_trials
from sweeps.results.records import Trial
from sweeps.results.stored import StoredSweep
from sweeps.run.finalists import Finalizer
from sweeps.run.proposals import Proposal
from sweeps.search.budget import Budget
from sweeps.search.searches import Searches
from sweeps.sources.backbone_code import BackboneStage
from sweeps.sources.data import Subset
from sweeps.sources.prepared import Sources


@dataclass(frozen=True)
class DryRun:
    sweep: Sweep
    """With the recipes that it has pinned."""
    store: Store
    stored: dict[str, Artifact]
    missing: dict[str, Missing]
    trials: list[Trial]
    """The rows of its table."""
    to_run: set[int]
    """The numbers of the trials that have no outcome yet, or will get another."""
    finalizing: bool
    """True if any variant, control, test or seed is still to be done."""
    set_aside: int
    """Earlier trials that have other settings or data."""
    unstarted: int
    """Trials that the search wants, beyond its limit."""


class Simulator:
    """Looks at the data and backbones once, and then makes any number of dry runs."""

    def __init__(
        self,
        sweep: Sweep,
        subsets: Sequence[Subset],
        home: Home,
        device: str,
        workers: int = 1,
        threads: int = 0,
    ) -> None:
        self._subsets, self._device, self._workers, self._threads = subsets, device, workers, threads
        self._home = dry_home(home)
        store = self._home.store(sweep.name)
        self._sweep = replace(sweep, recipes=pinned_recipes(self._home.sweep_folder(sweep.name)))
        prepared = Sources.prepare(self._sweep, [], store)
        summaries = [(subset, *summarize_data(subset, store)) for subset in subsets]
        self._sources = replace(prepared, data={s.data: found.artifact for s, found, _ in summaries})
        self.runner = DryRunner(store, (summary for _, summary, _ in summaries), device)

        def note(request: Request, artifact: Artifact, stored: bool) -> None:
            missing = Missing(request, artifact, "preparation", Estimate(seconds=artifact.seconds))
            self.runner.note(artifact, None if stored else missing)

        for subset, summary, stored in summaries:
            note(subset.request(), summary.artifact, stored)
        for made in prepared.backbones.values():
            if made and made.state == "complete":
                note(Request(BackboneStage(**made.spec)), made, made not in prepared.built)

    def run(self, limit: int | None = None, running: Iterable[Suggestion] = ()) -> DryRun:
        """Simulate the rest of the sweep.

        Args:
            limit: The most trials that the search starts.
            running: The trials that a run has started and not finished.
        """
        sweep, runner = self._sweep, self.runner
        stored, to_run = StoredSweep(self._home, sweep, self._sources), set()
        records, outcomes = stored.records, {t.record.trial: t.record.outcome for t in stored.trials}
        broken = broken_trials(stored, stored.trials)
        runner.restart()
        runner.phase = "search"

        def simulate(suggestion: Suggestion) -> Outcome:
            runner.trials += 1
            proposal = Proposal.of_suggestion(stored, suggestion)
            records.save(proposal.trial(outcome := proposal.job.run(runner)))
            to_run.add(proposal.number)
            return outcome

        for begun in running:
            simulate(begun)
        search = sweep.search.model_copy(update={"sampler": sweep.sampler_class.stand_in or sweep.sampler})
        budget = None
        if sweep.has_steps:
            clock = SimulatedClock(stored, self._subsets, 0, self._device, self._threads, self._workers)
            clock.runner = runner
            budget = Budget.of(stored, clock)
        searches = Searches(replace(sweep, search=search), self._sources.data, records.trials, budget)
        while runner.trials != limit and (suggestion := searches.ask()):
            searches.tell(suggestion.point, simulate(suggestion))

        finalizer, runner.phase = Finalizer(stored, records.save, broken), "finalists"
        finalizing = finalizer.has_work
        finalizer.run(runner, at_once=1)
        trials = sorted(stored.trials, key=lambda trial: trial.record.trial)
        to_run |= {t.record.trial for t in trials if outcomes.get(t.record.trial) != t.record.outcome}
        left = searches.remaining
        return DryRun(
            sweep,
            stored.store,
            runner.stored,
            runner.missing,
            trials,
            to_run,
            finalizing,
            records.set_aside,
            left,
        )
