"""The samplers that Optuna provides. Here no point is tried twice, and every search ends."""

from abc import abstractmethod
from collections.abc import Mapping
from random import Random
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler, NSGAIISampler
from optuna.trial import TrialState

from sweeps.config.space import Choices, Heads, Interval, Point, Steps, ends
from sweeps.config.sweep import Sweep
from sweeps.dotted import canonical
from sweeps.engine.outcome import Outcome
from sweeps.engine.sampler import Sampler, Suggestion
from sweeps.results.records import Trial

REPEATS = 5
"""How often in a row a sampler may propose a tried point before a random untried one is taken."""


class OptunaSampler(Sampler):
    """The Optuna study lives in memory, and is rebuilt from the records. Trials to be redone come first."""

    def __init__(self, sweep: Sweep, trials: Mapping[str, Trial]) -> None:
        super().__init__(sweep, trials)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        own = sweep.search_of({name: ends(sweep.space.dimensions[name])[0] for name in sweep.per})
        earlier = [t for t in trials.values() if t.search == own and not t.record.outcome.screened_out]
        seed = sweep.search.seed + len(earlier)  # with the first run's seed, it would replay its first points
        self._random = Random(seed)
        directions = [optuna.study.StudyDirection.MINIMIZE] * len(sweep.search.objectives)
        self.study = optuna.create_study(sampler=self._optuna_sampler(seed), directions=directions)
        self._distributions = {
            name: _distribution(d) for name, d in sweep.space.dimensions.items() if not isinstance(d, Heads)
        }
        self._open: dict[str, optuna.Trial] = {}
        self._tried = {canonical(trial.point) for trial in earlier}
        self._retries = [
            trial.point for trial in earlier if not trial.record.outcome.is_settled(sweep.search)
        ]
        for trial in earlier:
            self.tell(trial.point, trial.record.outcome)

    @property
    def remaining(self) -> int:
        return len(self._retries) + max(0, self.sweep.budget - len(self._tried))

    def ask(self) -> Suggestion | None:
        if not self.remaining:
            return None
        if self._retries:
            return Suggestion(self._retries.pop(0))
        asked, point = self._ask_untried()
        self._tried.add(canonical(point))
        self._open[canonical(point)] = asked
        return Suggestion(point)

    def tell(self, point: Point, outcome: Outcome) -> None:
        """A point that diverged or is infeasible counts as the worst, so that samplers avoid it."""
        if not (asked := self._open.pop(canonical(point), None)):
            if None in self.sweep.space.codes(point).values():
                return
            asked = self._ask_for(point)
        search = self.sweep.search
        if not outcome.is_settled(search):
            self.study.tell(asked, state=TrialState.FAIL)
        elif outcome.state == "pruned":
            for epoch, error in enumerate(outcome.error_curve[1] if outcome.error_curve else (), 1):
                asked.report(error, epoch)
            self.study.tell(asked, state=TrialState.PRUNED)
        else:
            for metric, violation in search.violations(outcome.metrics).items():
                asked.set_constraint(metric, violation)
            self.study.tell(asked, search.losses(outcome.metrics))

    @abstractmethod
    def _optuna_sampler(self, seed: int) -> BaseSampler: ...

    @property
    def _attempts(self) -> int:
        return REPEATS

    def _ask_untried(self) -> tuple[optuna.Trial, Point]:
        for _ in range(self._attempts):
            asked, point = self._ask()
            if canonical(point) not in self._tried:
                return asked, point
            self.study.tell(asked, state=TrialState.FAIL)
        while canonical(point := self.sweep.space.sample(self._random)) in self._tried:
            pass
        return self._ask_for(point), point

    def _ask(self) -> tuple[optuna.Trial, Point]:
        """A head is sampled as a depth, and then a width for each layer, counted from the classifier."""
        asked = self.study.ask(self._distributions)
        codes = asked.params
        for name, heads in self.sweep.space.dimensions.items():
            if isinstance(heads, Heads):
                layers = range(asked.suggest_int("depth", 0, heads.max_depth))
                codes[name] = [asked.suggest_int(f"width{n}", 0, len(heads.widths) - 1) for n in layers][::-1]
        return asked, self.sweep.space.point(codes)

    def _ask_for(self, point: Point) -> optuna.Trial:
        codes = self.sweep.space.codes(point)
        for name in codes.keys() - self._distributions.keys():
            layers = codes.pop(name)[::-1]
            codes |= {"depth": len(layers)} | {f"width{n}": code for n, code in enumerate(layers)}
        self.study.enqueue_trial(codes)
        return self._ask()[0]


class GridSampler(OptunaSampler):
    def tell(self, point: Point, outcome: Outcome) -> None:
        """A grid learns nothing from results, so those of earlier runs are not replayed."""
        if canonical(point) in self._open:
            super().tell(point, outcome)

    def _optuna_sampler(self, seed: int) -> BaseSampler:
        return _Grid(self.sweep.space.grid(), seed=self.sweep.search.seed)

    @property
    def _attempts(self) -> int:
        return len(self._tried) + 1


class RandomSampler(OptunaSampler):
    def _optuna_sampler(self, seed: int) -> BaseSampler:
        return optuna.samplers.RandomSampler(seed=seed)


class TPESampler(OptunaSampler):
    stand_in = "random"

    def _optuna_sampler(self, seed: int) -> BaseSampler:
        return optuna.samplers.TPESampler(seed=seed)


class NSGA2Sampler(OptunaSampler):
    stand_in = "random"

    def _optuna_sampler(self, seed: int) -> BaseSampler:
        # With Optuna's 50 per generation, a sweep of the default size would never leave its random first one.
        self._nsga2 = NSGAIISampler(population_size=min(50, max(4, self.sweep.budget // 5)), seed=seed)
        return self._nsga2

    def _ask_for(self, point: Point) -> optuna.Trial:
        """A trial that NSGA-II did not sample has no generation, and could never become a parent."""
        asked = super()._ask_for(point)
        self._nsga2.get_trial_generation(self.study, self.study.get_trials(deepcopy=False)[asked.number])
        return asked


class _Grid(optuna.samplers.GridSampler):
    def after_trial(self, *_: Any, **__: Any) -> None:
        """Optuna's own rereads every trial, and raises at the end of the grid unless inside `optimize`."""


def _distribution(dimension: Choices | Steps | Interval) -> BaseDistribution:
    if isinstance(dimension, Choices):
        return CategoricalDistribution(dimension.codes)
    if isinstance(dimension, Steps):
        return IntDistribution(dimension.codes[0], dimension.codes[-1], log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)
