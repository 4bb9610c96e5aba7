"""Turns the samplers' points into trials, and the trials' outcomes into records."""

import time
from dataclasses import dataclass, field
from typing import Any, Self

from sweeps.config.space import Point
from sweeps.dotted import canonical
from sweeps.engine.outcome import Outcome
from sweeps.engine.sampler import Suggestion
from sweeps.results.records import Record, Trial
from sweeps.results.stored import StoredSweep
from sweeps.results.variants import ExtraTrial
from sweeps.run.trial_job import TrialJob
from sweeps.search.halving import rivals
from sweeps.version import source_version


@dataclass(frozen=True)
class Proposal:
    """A trial that has been handed out."""

    job: TrialJob
    point: Point
    search: str
    number: int
    earlier: Trial | None
    """The same trial, if it is being run again. It keeps its number and its MLflow run."""
    extra: ExtraTrial | None = None
    started: float = field(default_factory=time.time)

    @classmethod
    def of_suggestion(cls, stored: StoredSweep, suggestion: Suggestion) -> Self:
        sweep, (point, screening) = stored.sweep, suggestion
        settings, search = sweep.settings(point), sweep.search_of(point)
        search_id = rivals(search, settings) if sweep.search.early_stopping else ""
        job = TrialJob(settings, stored.sources.of(settings), screening, search_id)
        earlier = stored.records.trials.get(canonical(point))
        return cls(job, point, search, stored.records.number_for(earlier), earlier)

    @classmethod
    def of_extra(cls, stored: StoredSweep, extra: ExtraTrial) -> Self:
        job = TrialJob(extra.settings, stored.sources.of(extra.settings))
        return cls(
            job, extra.point, extra.leader.search, stored.records.number_for(extra.trial), extra.trial, extra
        )

    def trial(self, outcome: Outcome) -> Trial:
        """Return the trial with the record that this outcome makes."""
        job, old = self.job, self.earlier.record if self.earlier else None
        fields: dict[str, Any] = {"started": self.started, "finished": time.time(), "outcome": outcome}
        fields["source_version"] = source_version()
        if job.screening:
            fields |= {"screening": job.screening, "screened": outcome}
            if old and old.outcome.state != "failed" and not old.outcome.screened_out:
                fields["outcome"] = old.outcome
            elif outcome.state == "complete" or (outcome.state != "failed" and job.screening.heads):
                fields["outcome"] = Outcome(state="pruned", cause="screen: not trained in full")
        else:
            fields |= {"final": None, "repeats": {}}
        if old:
            record = old.model_copy(update=fields)
        else:
            record = Record(
                trial=self.number,
                settings=job.settings,
                variant=self.extra.name if self.extra else None,
                control=bool(self.extra and self.extra.control),
                data_digest=job.inputs.data.digest,
                backbone_digest=job.inputs.backbone_digest,
                code_digest=job.inputs.code_digest,
                **fields,
            )
        return Trial(point=self.point, settings=job.settings, record=record, search=self.search)
