"""A trial that has been given out, and the record that its outcome makes."""

import time
from dataclasses import dataclass, field
from typing import Any

from sweeps.config.space import Point
from sweeps.engine.stage_client import Outcome
from sweeps.results.records import Record, Trial
from sweeps.results.variants import ExtraTrial
from sweeps.run.trial_job import TrialJob
from sweeps.version import source_version


@dataclass(frozen=True)
class Proposal:
    order: TrialJob
    point: Point
    search: str
    number: int
    earlier: Trial | None
    """The same trial, if it has failed, been pruned, or is now to be screened. It keeps its MLflow run."""
    extra: ExtraTrial | None = None
    started: float = field(default_factory=time.time)

    def trial(self, outcome: Outcome) -> Trial:
        order, old = self.order, self.earlier.record if self.earlier else None
        fields: dict[str, Any] = {"started": self.started, "finished": time.time(), "outcome": outcome}
        fields["source_version"] = source_version()
        if order.screening:
            fields |= {"screening": order.screening, "screened": outcome}
            if old and old.outcome.state != "failed" and not old.outcome.screened_out:
                fields["outcome"] = old.outcome
            elif outcome.state != "failed":
                fields["outcome"] = Outcome(state="pruned", cause="screen: not trained in full")
        if old:
            record = old.model_copy(update=fields)
        else:
            record = Record(
                trial=self.number,
                settings=order.settings,
                variant=self.extra.name if self.extra else None,
                control=bool(self.extra and self.extra.control),
                data_digest=order.origin.data.digest,
                backbone_digest=order.origin.backbone_digest,
                **fields,
            )
        return Trial(point=self.point, settings=order.settings, record=record, search=self.search)
