"""Optuna proposes the points; this sees to it that none is tried twice and that the search ends."""

import math
from collections.abc import Collection
from random import Random
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler, NSGAIISampler
from optuna.trial import TrialState

from sweeps.asking import Outcome
from sweeps.dotted import canonical
from sweeps.records import Trial
from sweeps.space import Choices, Dimension, Point, Steps
from sweeps.sweep import Sweep

REPEATS = 5
"""How often in a row a sampler may propose a tried point before a random untried one is taken."""


class Search:
    """The study lives in memory, and is rebuilt from the `earlier` trials. Those that failed come first."""

    def __init__(self, sweep: Sweep, earlier: Collection[Trial] = ()) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._sweep = sweep
        # A resumed search with the first run's seed would replay its first points.
        seed = sweep.search.seed + len(earlier)
        self._random = Random(seed)
        directions = [optuna.study.StudyDirection.MINIMIZE] * len(sweep.search.objectives)
        self.study = optuna.create_study(sampler=_sampler(sweep, seed), directions=directions)
        self._distributions = {name: _distribution(d) for name, d in sweep.space.dimensions.items()}
        self._open: dict[str, optuna.Trial] = {}
        self._tried = {canonical(trial.point) for trial in earlier}
        self._retries = [trial.point for trial in earlier if trial.record.outcome.state == "failed"]
        for trial in earlier if sweep.sampler != "grid" else ():  # a grid learns nothing from results
            self._open[canonical(trial.point)] = self._ask_for(trial.point)
            self.tell(trial.point, trial.record.outcome)

    @property
    def remaining(self) -> int:
        """How many more points `ask` will give."""
        return len(self._retries) + max(0, self._sweep.budget - len(self._tried))

    def ask(self) -> Point | None:
        if not self.remaining:
            return None
        if self._retries:
            return self._retries.pop(0)
        asked = self._ask_untried()
        point = self._sweep.space.point(asked.params)
        self._tried.add(canonical(point))
        self._open[canonical(point)] = asked
        return point

    def tell(self, point: Point, outcome: Outcome) -> None:
        """A point that diverged or cannot be built counts as the worst, so that samplers avoid it."""
        if not (asked := self._open.pop(canonical(point), None)):
            if self._sweep.sampler == "grid":
                return
            asked = self._ask_for(point)
        if outcome.state == "failed":
            self.study.tell(asked, state=TrialState.FAIL)
            return
        search = self._sweep.search
        for metric, limit in search.constraints.items():
            asked.set_constraint(metric, (outcome.metrics.get(metric, math.inf) - limit) / (abs(limit) or 1))
        self.study.tell(asked, [outcome.metrics.get(metric, math.inf) for metric in search.objectives])

    def _ask_untried(self) -> optuna.Trial:
        space = self._sweep.space
        for _ in range(len(self._tried) + 1 if self._sweep.sampler == "grid" else REPEATS):
            asked = self.study.ask(self._distributions)
            if canonical(space.point(asked.params)) not in self._tried:
                return asked
            self.study.tell(asked, state=TrialState.FAIL)
        while canonical(point := space.sample(self._random)) in self._tried:
            pass
        return self._ask_for(point)

    def _ask_for(self, point: Point) -> optuna.Trial:
        self.study.enqueue_trial(self._sweep.space.codes(point))
        asked = self.study.ask(self._distributions)
        if isinstance(sampler := self.study.sampler, NSGAIISampler):
            # A trial that it did not sample has no generation, and could never become a parent.
            sampler.get_trial_generation(self.study, self.study.get_trials(deepcopy=False)[asked.number])
        return asked


class _Grid(optuna.samplers.GridSampler):
    def after_trial(self, *_: Any, **__: Any) -> None:
        """Optuna's own rereads every trial, and raises at the end of the grid unless inside `optimize`."""


def _sampler(sweep: Sweep, seed: int) -> BaseSampler:
    match sweep.sampler:
        case "grid":
            return _Grid(sweep.space.grid(), seed=sweep.search.seed)
        case "random":
            return optuna.samplers.RandomSampler(seed=seed)
        case "tpe":
            return optuna.samplers.TPESampler(seed=seed)
    # With Optuna's 50 a generation, a sweep of the default size would never leave its random first one.
    return NSGAIISampler(population_size=min(50, max(4, sweep.budget // 5)), seed=seed)


def _distribution(dimension: Dimension) -> BaseDistribution:
    if isinstance(dimension, Choices):
        return CategoricalDistribution(dimension.codes)
    if isinstance(dimension, Steps):
        return IntDistribution(dimension.codes[0], dimension.codes[-1], log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)
