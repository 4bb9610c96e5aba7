"""Optuna proposes the points; this sees to it that none is tried twice and that the search ends."""

import math
from collections.abc import Collection
from random import Random
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler, NSGAIISampler
from optuna.trial import TrialState

from sweeps.config.space import Choices, Heads, Interval, Point, Steps
from sweeps.config.sweep import Sweep
from sweeps.dotted import canonical
from sweeps.engine.stage_client import Outcome
from sweeps.results.records import Trial

REPEATS = 5
"""How often in a row a sampler may propose a tried point before a random untried one is taken."""


class Search:
    """The study lives in memory, and is rebuilt from the `earlier` trials. Those to be redone come first."""

    def __init__(self, sweep: Sweep, earlier: Collection[Trial] = ()) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._sweep = sweep
        earlier = [trial for trial in earlier if not trial.record.outcome.screened_out]  # they are untried
        # A resumed search with the first run's seed would replay its first points.
        seed = sweep.search.seed + len(earlier)
        self._random = Random(seed)
        directions = [optuna.study.StudyDirection.MINIMIZE] * len(sweep.search.objectives)
        self.study = optuna.create_study(sampler=_sampler(sweep, seed), directions=directions)
        self._distributions = {
            name: _distribution(d) for name, d in sweep.space.dimensions.items() if not isinstance(d, Heads)
        }
        self._open: dict[str, optuna.Trial] = {}
        self._tried = {canonical(trial.point) for trial in earlier}
        self._retries = [trial.point for trial in earlier if not trial.record.outcome.stands(sweep.search)]
        for trial in earlier if sweep.sampler != "grid" else ():  # a grid learns nothing from results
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
        asked, point = self._ask_untried()
        self._tried.add(canonical(point))
        self._open[canonical(point)] = asked
        return point

    def tell(self, point: Point, outcome: Outcome) -> None:
        """A point that diverged or cannot be built counts as the worst, so that samplers avoid it."""
        if not (asked := self._open.pop(canonical(point), None)):
            if self._sweep.sampler == "grid" or None in self._sweep.space.codes(point).values():
                return
            asked = self._ask_for(point)
        search = self._sweep.search
        if not outcome.stands(search):
            self.study.tell(asked, state=TrialState.FAIL)
            return
        if outcome.state == "pruned":
            for epoch, error in enumerate(outcome.curves["base.val_error"], 1):
                asked.report(error, epoch)
            self.study.tell(asked, state=TrialState.PRUNED)
            return
        for metric, limit in search.constraints.items():
            asked.set_constraint(metric, (outcome.metrics.get(metric, math.inf) - limit) / (abs(limit) or 1))
        self.study.tell(asked, [outcome.metrics.get(metric, math.inf) for metric in search.objectives])

    def _ask_untried(self) -> tuple[optuna.Trial, Point]:
        space = self._sweep.space
        for _ in range(len(self._tried) + 1 if self._sweep.sampler == "grid" else REPEATS):
            asked, point = self._ask()
            if canonical(point) not in self._tried:
                return asked, point
            self.study.tell(asked, state=TrialState.FAIL)
        while canonical(point := space.sample(self._random)) in self._tried:
            pass
        return self._ask_for(point), point

    def _ask(self) -> tuple[optuna.Trial, Point]:
        """A head is a depth, and then a width for each layer that it has, counted from the classifier."""
        asked = self.study.ask(self._distributions)
        codes = asked.params
        for name, heads in self._sweep.space.dimensions.items():
            if isinstance(heads, Heads):
                layers = range(asked.suggest_int("depth", 0, heads.max_depth))
                codes[name] = [asked.suggest_int(f"width{n}", 0, len(heads.widths) - 1) for n in layers][::-1]
        return asked, self._sweep.space.point(codes)

    def _ask_for(self, point: Point) -> optuna.Trial:
        codes = self._sweep.space.codes(point)
        for name in codes.keys() - self._distributions.keys():
            layers = codes.pop(name)[::-1]
            codes |= {"depth": len(layers)} | {f"width{n}": code for n, code in enumerate(layers)}
        self.study.enqueue_trial(codes)
        asked, _ = self._ask()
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


def _distribution(dimension: Choices | Steps | Interval) -> BaseDistribution:
    if isinstance(dimension, Choices):
        return CategoricalDistribution(dimension.codes)
    if isinstance(dimension, Steps):
        return IntDistribution(dimension.codes[0], dimension.codes[-1], log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)
