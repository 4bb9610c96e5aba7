"""The trials of one search on one data set, and the models among them that the page highlights."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from string import ascii_uppercase

from sweeps.config.metrics import COSTS
from sweeps.config.search_settings import SearchSettings
from sweeps.config.sweep import Sweep
from sweeps.dotted import brief, flatten, within
from sweeps.engine.metric import Metric
from sweeps.report.fields import Field
from sweeps.report.table import best_first
from sweeps.report.tradeoffs import front_by
from sweeps.results.ranking import finalists, rank
from sweeps.results.records import Trial
from sweeps.results.stored import StoredSweep
from sweeps.results.stored_outputs import StoredOutputs
from sweeps.studies.hdcnn.candidates import Candidate
from sweeps.studies.hdcnn.report.data_set import DataSet
from sweeps.studies.hdcnn.report.fields import HDCNNField

SAME_COST = 0.02
"""Costs that differ by less than this share count as equal."""


@dataclass(frozen=True)
class SearchResult:
    """Its models can be compared image by image."""

    sweep: Sweep
    outputs: StoredOutputs
    trials: Sequence[Trial]
    kind: str
    """The kind of error that the page shows."""
    chosen: Trial | None = None
    """The row of the sweep's recommended model."""

    @property
    def error(self) -> Metric:
        return self.metrics[0]

    @cached_property
    def metrics(self) -> list[Metric]:
        return shown_metrics(self.sweep.search, self.kind, self.trials)

    @cached_property
    def data(self) -> DataSet:
        return DataSet.of(self.trials[0].settings, self.outputs.data(self.trials[0]))

    @property
    def condition(self) -> list[str]:
        """Its values in the fields of `search.per`, besides the data."""
        fields = [f for f in HDCNNField.swept(self.sweep, ()) if f.name in self.sweep.per]
        return [f"{f.title} {f.label(self.trials[0])}" for f in fields if not within(f.name, "data")]

    @property
    def title(self) -> str:
        return ", ".join([self.data.name, *self.condition])

    @cached_property
    def fields(self) -> Sequence[Field]:
        """Those that vary, with their trials from the most accurate."""
        return HDCNNField.varied(self.sweep, best_first(self.trials, self.metrics))

    @cached_property
    def models(self) -> dict[int, Candidate]:
        """The model of each complete trial, by the trial's number."""
        complete = (trial for trial in self.trials if trial.record.outcome.state == "complete")
        return {trial.record.trial: Candidate(trial, self.outputs, self.kind) for trial in complete}

    def ranked(self, *objectives: str) -> list[Candidate]:
        """Return the models within the constraints, best first, without controls."""
        search = self.sweep.search.model_copy(update={"objectives": objectives})
        return [self.models[trial.record.trial] for trial in rank(self.trials, search)]

    def front(self, *metrics: Metric) -> list[Candidate]:
        """Return the Pareto front by these metrics, ordered by the first."""
        return [self.models[t.record.trial] for t in front_by(metrics, self.trials, self.sweep.search)]

    @cached_property
    def by_error(self) -> list[Candidate]:
        return self.ranked(self.error.name)

    @cached_property
    def hdcnn(self) -> Candidate | None:
        """The most accurate HD-CNN."""
        return next((model for model in self.by_error if not model.is_flat), None)

    @cached_property
    def recommended(self) -> Candidate | None:
        """The sweep's recommended model, if it is one of these."""
        return self.models.get(self.chosen.record.trial) if self.chosen else None

    @cached_property
    def highlights(self) -> dict[Candidate, list[str]]:
        """The most accurate, fastest and smallest models on validation, each with those roles."""
        if not self.by_error:
            return {}
        best = self.by_error[0]

        @cache
        def within_noise(model: Candidate) -> bool:
            return (gap := model.against(best, "val")) is not None and gap.sign <= 0

        def cheapest(cost: str) -> Candidate:
            least = next(filter(within_noise, self.ranked(cost))).metric(cost) or 0
            as_cheap = (m for m in self.by_error if (m.metric(cost) or 0) <= (1 + SAME_COST) * least)
            return next(filter(within_noise, as_cheap))

        roles = {"most accurate": best, "fastest": cheapest("flops"), "smallest": cheapest("model_bytes")}
        if (first := self.sweep.search.objectives[0]) != self.error.name:
            roles[f"best by {self.sweep.search.metrics[first].words}"] = self.ranked(
                *self.sweep.search.objectives
            )[0]
        highlights: dict[Candidate, list[str]] = {}
        for role, model in roles.items():
            highlights.setdefault(model, []).append(role)
        return highlights

    def baselines(self, model: Candidate) -> list[Candidate]:
        """Return its base net, the flat controls and variants, and the search's most accurate flat net."""
        has_base = not model.is_one_net and model.base.error("val") is not None
        searched = [m for m in self.by_error if m.is_flat and not m.trial.record.variant][:1]
        named = [m for m in self.models.values() if m.is_flat and m.trial.record.variant]
        return _distinct([model, *[model.base] * has_base, *named, *searched * (not model.is_flat)])[1:]

    @cached_property
    def lettered(self) -> dict[Candidate, str]:
        """The models that are listed and marked in the charts."""
        tested = [self.models[t.record.trial] for t in finalists(self.trials, self.sweep.search)]
        baselines = self.baselines(self.hdcnn) if self.hdcnn else []
        shown = dict.fromkeys(
            [
                *filter(None, [self.recommended]),
                *self.highlights,
                *filter(None, [self.hdcnn]),
                *_distinct([*tested, *baselines]),
            ]
        )
        return dict(zip(shown, ascii_uppercase, strict=False))

    def settings_of(self, model: Candidate) -> list[tuple[str, str]]:
        """Return its values in the fields that vary, and what a variant changes. A control has none."""
        if model.is_base or model.trial.record.control:
            return []
        changes = flatten(self.sweep.variants.get(model.trial.record.variant or "", {}))
        varied = {field.name: (field.title, field.label(model.trial)) for field in self.fields}
        return list(({name: (name, brief(value)) for name, value in changes.items()} | varied).values())

    def describe(self, model: Candidate) -> str:
        return "\n".join([model.name, *(" ".join(pair) for pair in self.settings_of(model))])


def shown_metrics(search: SearchSettings, kind: str, trials: Sequence[Trial]) -> list[Metric]:
    """Return this kind of error, the costs, and any other objective that every complete trial has."""
    complete = [t.record.outcome.metrics for t in trials if t.record.outcome.state == "complete"]
    others = [name for name in search.objectives if all(name in metrics for metrics in complete)]
    return [search.metrics[name] for name in dict.fromkeys([f"val_{kind}", *COSTS, *others])]


def search_results(stored: StoredSweep, kind: str | None = None) -> list[SearchResult]:
    """Return the searches by data set, from the most accurate by this kind of error (or the sweep's)."""
    sweep, leaderboard = stored.sweep, stored.leaderboard
    found: dict[tuple[str, str], list[Trial]] = {}
    for trial in sorted(leaderboard.trials, key=lambda trial: trial.record.trial):
        found.setdefault((trial.record.data_digest, trial.search), []).append(trial)
    results = [
        SearchResult(sweep, stored.outputs, trials, kind or sweep.search.kind, leaderboard.recommended)
        for trials in found.values()
    ]
    return sorted(results, key=lambda c: (not c.by_error, c.data, [m.error("val") for m in c.by_error[:1]]))


def _distinct(models: Sequence[Candidate]) -> list[Candidate]:
    """Return the models without repeats. The `base` control or a flat trial may be another's base net."""
    first: dict[object, Candidate] = {}
    for model in models:
        first.setdefault(model.base_identity if model.is_one_net else model, model)
    return list(first.values())
