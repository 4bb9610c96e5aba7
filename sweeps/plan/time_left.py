"""Estimates the time that a running sweep has left.

The settings say how many images will pass through base nets, fine components and validation passes for
the remaining trials, counting shared work once. The stages that have run so far give the pace of each.
It is asked every second in a driver that has no torch, so unlike a plan it looks at no net and times none.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean

from sweeps.config.settings import TRAINED, Data, Hierarchy, Training
from sweeps.config.space import Point
from sweeps.config.sweep import Sweep
from sweeps.dotted import canonical
from sweeps.engine.store import Artifact, TrialInputs, stage_of
from sweeps.results.records import Trial
from sweeps.sources.preprocessing import scoring_views
from sweeps.stages.estimates.guesses import SECONDS_A_TRIAL, overlap, views

RELATIVE_PACE = {"base": 1.0, "fine": 0.7, "finetune": 2.5, "outputs": 0.2}
"""Assumed for a kind of stage until one of them has run."""


@dataclass(frozen=True)
class Running:
    """A stage that a worker is building."""

    key: str
    done: int = 0
    total: int = 0
    seconds: float = 0

    @property
    def seconds_left(self) -> float:
        return self.seconds * (self.total - self.done) / self.done if self.done else 0


@dataclass(frozen=True)
class _Work:
    stage: str
    depends_on: tuple[object, ...]
    images: float
    hierarchy: Hierarchy | None = None
    """Where set, an image counts once for each of this hierarchy's groups that holds its class."""


class Forecast:
    def __init__(
        self, sweep: Sweep, data: Mapping[Data, Artifact], earlier: Collection[Trial], left: int
    ) -> None:
        self._sweep, self._data = sweep, data
        done = {canonical(t.point): t.point for t in earlier if t.record.outcome.stands(sweep.search)}
        points = sweep.space.points() if sweep.is_exhaustive else ()
        self._planned = {name: self._work(p) for p in points if (name := canonical(p)) not in done}
        self._random = Random(0)
        self.expect(left)
        self._settled = {work for point in done.values() for work in self._work(point)}
        self._unsettled: dict[str, float] = {}
        """Seconds spent on each stage that no finished trial has used yet."""
        self._seconds: dict[str, float] = dict.fromkeys(RELATIVE_PACE, 0)
        self._images: Counter[str] = Counter()
        self._overlaps: dict[tuple[int, float], float] = {}

    def expect(self, left: int) -> None:
        """Random points stand in for what the sampler will choose."""
        while not self._sweep.is_exhaustive and len(self._planned) < left:
            self._planned[str(self._random.random())] = self._work(self._sweep.space.sample(self._random))

    def stage_built(self, artifact: Artifact) -> None:
        stage, spec = stage_of(artifact.key), artifact.spec
        if stage == "hierarchy" and spec["gamma"] and artifact.result:
            grown, disjoint = (sum(map(len, artifact.result[name])) for name in ("groups", "disjoint"))
            self._overlaps[spec["K"], spec["gamma"]] = grown / disjoint
        elif stage in RELATIVE_PACE:
            nets = 1 + sum(map(str.isdigit, artifact.inputs))
            passes = round(views(spec["views"]) * nets) if stage == "outputs" else 1
            self._unsettled[artifact.key] = artifact.seconds
            self._seconds[stage] += artifact.seconds
            self._images[stage] += artifact.images * passes
        elif stage == "compress":  # it goes with the validation pass that follows it
            self._seconds["outputs"] += artifact.seconds

    def trial_finished(self, trial: Trial) -> None:
        if not self._planned.pop(canonical(trial.point), None) and self._planned:
            self._planned.popitem()
        self._settled.update(self._work(trial.point))
        for key in trial.record.outcome.stages:
            self._unsettled.pop(key, None)

    def seconds_left(self, running: Sequence[Running], workers: int) -> float | None:
        """Null until some stage has shown its pace."""
        seconds, done = dict(self._seconds), self._images.copy()
        for under_way in running:
            if (stage := stage_of(under_way.key)) in TRAINED:
                seconds[stage] += under_way.seconds
                done[stage] += under_way.done
        paces = {stage: seconds[stage] / count for stage, count in (+done).items()}
        known = [pace / RELATIVE_PACE[stage] for stage, pace in paces.items()]
        wanted = {work for planned in self._planned.values() for work in planned} - self._settled
        if wanted and not known:
            return None
        spent = self._unsettled | {stage.key: stage.seconds for stage in running}
        left = 0.0
        for stage in {work.stage for work in wanted}:
            images = sum(
                work.images * self._overlap(work.hierarchy) for work in wanted if work.stage == stage
            )
            needed = images * paces.get(stage, fmean(known) * RELATIVE_PACE[stage])
            left += max(0, needed - sum(spent[key] for key in spent if stage_of(key) == stage))
        longest = max((stage.seconds_left for stage in running), default=0)
        return max(left / max(1, workers), longest) + SECONDS_A_TRIAL * len(self._planned)

    def _overlap(self, hierarchy: Hierarchy | None) -> float:
        if not (hierarchy and hierarchy.gamma):
            return 1
        known = self._overlaps.get((hierarchy.K, hierarchy.gamma))
        corrections = [found / overlap(*setting) for setting, found in self._overlaps.items()]
        return known or min(hierarchy.K, overlap(hierarchy.K, hierarchy.gamma) * fmean(corrections or [1]))

    def _work(self, point: Point) -> list[_Work]:
        s = self._sweep.settings(point)
        sizes = self._data[s.data].result["splits"]
        both = sizes["fit"] + sizes["held_out"]
        K, crops = (
            s.hierarchy.K if s.hierarchy else 0,
            views(scoring_views(s, TrialInputs(self._data[s.data]))),
        )

        def images(training: Training, count: int, times: int = 1) -> float:
            return (
                times * training.iterations * training.batch_size
                if training.iterations
                else training.epochs * count
            )

        found = []
        for seed in range(s.seed, s.seed + s.ensemble):
            net = (s.data, s.augment, s.model.model_copy(update={"shared": None}), s.base, seed)
            fine = (*net, s.model.shared, s.hierarchy, s.fine)
            nets = 2 if s.base.held_out and K else 1
            found.append(_Work("base", net, nets * images(s.base, sizes["fit"])))
            if K:
                overlapping = None if s.fine.iterations else s.hierarchy
                found.append(_Work("fine", fine, images(s.fine, both, K), overlapping))
            if K and s.finetune:
                found.append(_Work("finetune", (*fine, s.finetune), images(s.finetune, both)))
            scored = (*fine, s.finetune, repr(s.pq), s.compression, s.score)
            found.append(_Work("outputs", scored, (K + 1) * crops * sizes["validation"]))
        return found
