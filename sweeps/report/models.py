"""A model that a page can name and compare: a complete trial's, or the base net inside it."""

import itertools
import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from numpy.typing import NDArray

from sweeps.asking import Outcome
from sweeps.records import Trial
from sweeps.report.evidence import SPLIT_NAMES, Evidence, Lost, keys_of
from sweeps.report.intervals import Difference
from sweeps.seeds import Split
from sweeps.stages.specs import GUESSES
from sweeps.store import stage_of

CONTROLS = {
    "base": "base net",
    "double_width": "double-width net",
    "ensemble": "average of two nets",
    "equal_compute": "equal-compute net",
    "int8": "int8 control",
}


@dataclass(frozen=True, eq=False)
class Model:
    trial: Trial
    evidence: Evidence
    is_base: bool = False

    @property
    def base(self) -> Self:
        return replace(self, is_base=True)

    @property
    def number(self) -> int:
        return self.trial.record.trial

    @property
    def is_flat(self) -> bool:
        return self.is_base or not self.trial.settings.hierarchy

    @property
    def name(self) -> str:
        record = self.trial.record
        if self.is_base or record.control:
            return CONTROLS["base"] if self.is_base else CONTROLS[str(record.variant)]
        return (
            f"variant {record.variant}" if record.variant else f"{'flat ' * self.is_flat}trial {self.number}"
        )

    def error(self, split: Split) -> float | None:
        return self._error(self._outcome(split), split)

    def metric(self, name: str) -> float | None:
        """Null where it was not measured."""
        final = self._outcome("test")
        metrics = self.trial.record.outcome.metrics | (final.metrics if final else {})
        if not self.is_base:
            return metrics.get(name)
        return self._base_costs().get(name, metrics.get(f"base_{name}"))

    def seed_errors(self, seeds: int) -> dict[int, float]:
        """On the test split, of those among its first `seeds` that completed."""
        outcomes = {0: self.trial.record.final, **self.trial.record.repeats}
        errors = {n: self._error(outcome, "test") for n, outcome in outcomes.items() if n < seeds}
        return {n: error for n, error in errors.items() if error is not None}

    def guesses(self, split: Split) -> NDArray[Any] | None:
        """The class that it gave to each image. Null if it was scored by a release that did not keep them."""
        if not (outcome := self._outcome(split)):
            return None
        scores = keys_of(outcome, "score" if split == "val" else "test")
        if (
            self.is_base
        ):  # fine-tuning changes the coarse component, so the base net is then scored last, alone
            key = scores[-1 if keys_of(outcome, "finetune") else 0]
        else:
            key = [*keys_of(outcome, "average"), *scores][0]
        with suppress(Lost):
            if part := self.evidence.stage(key).parts.get(GUESSES):
                found = self.evidence.arrays(part.digest)["base" if self.is_base else "model"]
                # A lost stage may since have been rebuilt as another model than the one on record.
                error = 100 * (found != self.evidence.labels(self.trial, split)).mean()
                return found if math.isclose(error, self.error(split) or 0) else None
        return None

    def against(self, other: "Model", split: Split) -> Difference | None:
        """Null unless both were scored on this split. They must have the same data."""
        ours, theirs = self.error(split), other.error(split)
        if ours is None or theirs is None:
            return None
        if (first := self.guesses(split)) is None or (second := other.guesses(split)) is None:
            images = self.evidence.data(self.trial).result["splits"][SPLIT_NAMES[split]]
            return Difference.of_totals(ours, theirs, images)
        labels = self.evidence.labels(self.trial, split)
        return Difference.by_image(first != labels, second != labels)

    def _outcome(self, split: Split) -> Outcome | None:
        outcome = self.trial.record.outcome if split == "val" else self.trial.record.final
        return outcome if outcome and outcome.state == "complete" else None

    def _error(self, outcome: Outcome | None, split: Split) -> float | None:
        return outcome.metrics.get(f"{'base_' * self.is_base}{split}_error") if outcome else None

    def _base_costs(self) -> dict[str, float]:
        outcome, views = self.trial.record.outcome, self.trial.settings.score.views
        # Of two base nets in a row, the first only builds the hierarchy.
        runs = itertools.groupby(outcome.stages, stage_of)
        *_, key = next(list(keys) for stage, keys in runs if stage == "base")
        with suppress(Lost):
            net = self.evidence.stage(key).result
            if views == "dense":
                views = self.evidence.stage(keys_of(outcome, "outputs")[0]).result["base"]
            return {"flops": views * net["flops"], "model_bytes": net["bytes"]}
        return {}
