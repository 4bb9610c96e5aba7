"""A sweep's rows as they now stand: which there are, which is recommended, and which are finalists."""

from dataclasses import replace
from functools import cached_property

from sweeps.extras import Extra, base_net_row, extras
from sweeps.objectives import error_kind
from sweeps.ranking import by_search, finalists
from sweeps.records import Ledger, Trial
from sweeps.selection.choice import Choice, choose, order
from sweeps.selection.evidence import Evidence
from sweeps.selection.models import Model
from sweeps.selection.recommendation import Recommendation
from sweeps.sweep import Sweep


class Standings:
    """A base net that is recommended gets a row, as the `base` control has, for as long as it is."""

    def __init__(self, sweep: Sweep, ledger: Ledger, evidence: Evidence) -> None:
        self._search, kind = sweep.search, error_kind(sweep.search)
        self.extras = extras(sweep, ledger)
        """The variants and controls that the sweep asks for."""
        self.trials = [*ledger.trials.values(), *(extra.trial for extra in self.extras if extra.trial)]
        self.base_rows: list[Extra] = []
        self.choices: dict[str, Choice] = {}
        """For each search that has a model within the constraints."""
        complete = (trial for trial in self.trials if trial.record.outcome.state == "complete")
        for name, trials in sorted(by_search(complete).items()):
            models = [Model(trial, evidence, kind) for trial in trials]
            if not (choice := choose(models, sweep.search)):
                continue
            if choice.model.is_base:
                self.base_rows.append(row := base_net_row(sweep, ledger, choice.model.trial))
                choice = replace(choice, model=_base_net(choice.model, row, models))
            self.choices[name] = choice
        listed = {trial.record.id for trial in self.trials}
        rows = {row.trial.record.id: row.trial for row in self.base_rows if row.trial}
        self.trials += [trial for record, trial in rows.items() if record not in listed]

    @cached_property
    def choice(self) -> Choice | None:
        """The sweep's one recommended model: the best of its searches' own."""
        return min(self.choices.values(), key=lambda one: order(one.model, self._search), default=None)

    @cached_property
    def recommendation(self) -> Recommendation | None:
        return Recommendation.of(self.choice, self._search) if self.choice else None

    @cached_property
    def recommended(self) -> dict[int, Trial]:
        """The row that each search recommends, by its number."""
        models = (choice.model for choice in self.choices.values())
        return {model.number: model.trial for model in models if not model.is_base}

    @cached_property
    def finalists(self) -> list[Trial]:
        """The best of each search, its recommended model, and every variant and control."""
        best = {trial.record.trial: trial for trial in finalists(self.trials, self._search)}
        return list((best | self.recommended).values())


def _base_net(base: Model, row: Extra, models: list[Model]) -> Model:
    """Return the base net as its own row once that is complete, and until then as part of a tested trial."""
    if row.trial and row.trial.record.outcome.state == "complete":
        return replace(base, trial=row.trial, is_base=False)
    tested = (m.base for m in models if m.trial.record.final and m.base_identity == base.base_identity)
    return next(tested, base)
