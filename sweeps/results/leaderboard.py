"""A sweep's rows as they now stand: which there are, which is recommended, and which are finalists."""

from dataclasses import replace
from functools import cached_property

from sweeps.config.objectives import error_kind
from sweeps.config.sweep import Sweep
from sweeps.results.ranking import finalists
from sweeps.results.recommendation import Recommendation
from sweeps.results.records import Trial, TrialRecords
from sweeps.results.stored_outputs import StoredOutputs
from sweeps.results.variants import ExtraTrial, base_net_row, extras
from sweeps.studies.hdcnn.candidates import Candidate
from sweeps.studies.hdcnn.choice import choose


class Leaderboard:
    """A base net that is recommended gets a row, as the `base` control has, for as long as it is."""

    def __init__(self, sweep: Sweep, ledger: TrialRecords, evidence: StoredOutputs) -> None:
        self._search, kind = sweep.search, error_kind(sweep.search)
        self.extras = extras(sweep, ledger)
        """The variants and controls that the sweep asks for."""
        self.trials = [*ledger.trials.values(), *(extra.trial for extra in self.extras if extra.trial)]
        self.base_row: ExtraTrial | None = None
        complete = (trial for trial in self.trials if trial.record.outcome.state == "complete")
        models = [Candidate(trial, evidence, kind) for trial in complete]
        self.choice = choose(models, sweep.search)
        if self.choice and self.choice.model.is_base:
            self.base_row = row = base_net_row(sweep, ledger, self.choice.model.trial)
            self.choice = replace(self.choice, model=_base_net(self.choice.model, row, models))
            self.trials += filter(None, [row.trial])

    @cached_property
    def recommendation(self) -> Recommendation | None:
        return Recommendation.of(self.choice, self._search) if self.choice else None

    @property
    def recommended(self) -> Trial | None:
        """The recommended model's row, if it has one."""
        return self.choice.model.trial if self.choice and not self.choice.model.is_base else None

    @cached_property
    def finalists(self) -> list[Trial]:
        """The best of each search, every variant and control, and the recommended model."""
        chosen = (*finalists(self.trials, self._search), *filter(None, [self.recommended]))
        return list({trial.record.id: trial for trial in chosen}.values())


def _base_net(base: Candidate, row: ExtraTrial, models: list[Candidate]) -> Candidate:
    """Return the base net as its own row once that is complete, and until then as part of a tested trial."""
    if row.trial and row.trial.record.outcome.state == "complete":
        return replace(base, trial=row.trial, is_base=False)
    tested = (m.base for m in models if m.trial.record.final and m.base_identity == base.base_identity)
    return next(tested, base)
