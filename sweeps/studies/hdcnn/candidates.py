"""A model that can be named and compared: a complete trial's, or the base net inside it."""

import itertools
import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sweeps.config.metrics import ERRORS, METRICS
from sweeps.engine.metric import SPLIT_NAMES, metric_table
from sweeps.engine.outcome import Outcome
from sweeps.engine.store import TrialInputs, stage_of
from sweeps.results.intervals import Difference, class_weights
from sweeps.results.records import Trial
from sweeps.results.stored_outputs import MissingOutputError, StoredOutputs
from sweeps.sources.preprocessing import scoring_views
from sweeps.stages.shared.scoring import MISSED_TOP5, PREDICTIONS
from sweeps.studies.hdcnn.controls import OTHER_BASE
from sweeps.studies.hdcnn.costs import zca_costs

CONTROLS = {
    "base": "base net",
    OTHER_BASE: "other base net",
    "double_width": "double-width net",
    "ensemble": "average of two nets",
    "equal_compute": "equal-compute net",
    "int8": "int8 control",
}


@dataclass(frozen=True, eq=False)
class Candidate:
    trial: Trial
    outputs: StoredOutputs
    kind: str = "error"
    """The kind of error by which it is compared."""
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
    def is_one_net(self) -> bool:
        """True for a flat net that is no average. Such a trial is its own base net."""
        return self.is_flat and (self.is_base or self.trial.settings.ensemble == 1)

    @property
    def name(self) -> str:
        record = self.trial.record
        if self.is_base or record.control:
            return CONTROLS["base"] if self.is_base else CONTROLS[str(record.variant)]
        return (
            f"variant {record.variant}" if record.variant else f"{'flat ' * self.is_flat}trial {self.number}"
        )

    @property
    def base_identity(self) -> tuple[str, object]:
        """The key of its base net's stage, and the views on which that net is scored."""
        # The first member's is the last before its hierarchy: earlier ones gave it a head or its groups.
        stages, settings = self.trial.record.outcome.stages, self.trial.settings
        first = list(dict.fromkeys(key for key in stages if stage_of(key) in ("base", "hierarchy")))
        bases = list(itertools.takewhile(lambda key: stage_of(key) == "base", first))
        key = bases[-1 if settings.hierarchy else int(settings.base.warm_start)]
        return key, scoring_views(self.trial.settings, TrialInputs(self.outputs.data(self.trial)))

    def error(self, split: str) -> float | None:
        return self.metric(f"{split}_{self.kind}")

    def metric(self, name: str) -> float | None:
        """Return one of its figures, or None if that was not measured."""
        outcomes = filter(None, map(self._outcome, SPLIT_NAMES))
        recorded = f"base_{name}" if self.is_base else name
        value = next((outcome.metrics[recorded] for outcome in outcomes if recorded in outcome.metrics), None)
        if value is not None or not self.is_base:
            return value
        for split, kind in itertools.product(SPLIT_NAMES, ERRORS):
            if name == f"{split}_{kind}" and self._outcome(split):
                key = (self.base_identity, name)
                if key not in self.outputs.base_errors:
                    self.outputs.base_errors[key] = replace(self, kind=kind)._counted_error(split)
                return self.outputs.base_errors[key]
        return self._base_costs().get(name)

    def seed_errors(self, seeds: int) -> dict[int, float]:
        """Return the test error of each of its first `seeds` that has one."""
        outcomes = {0: self.trial.record.final, **self.trial.record.repeats}
        name = f"{'base_' * self.is_base}test_{self.kind}"
        return {n: o.metrics[name] for n, o in outcomes.items() if n < seeds and o and name in o.metrics}

    def predictions(self, split: str) -> NDArray[Any] | None:
        """Return the class that it gave to each image, or None if those are not stored."""
        return self._answers(split).get(self._role)

    def wrong(self, split: str) -> NDArray[np.bool_] | None:
        """Return whether each image counts as an error of its `kind`, or None if that is not stored."""
        if self.kind == "top5_error":
            return self._answers(split).get(f"{self._role}{MISSED_TOP5}")
        guesses = self.predictions(split)
        return None if guesses is None else guesses != self.outputs.labels(self.trial, split)

    def against(self, other: Candidate, split: str) -> Difference | None:
        """Return its error less the other's, if both were scored on this split of the same data."""
        ours, theirs = self.error(split), other.error(split)
        if ours is None or theirs is None:
            return None
        if (first := self.wrong(split)) is None or (second := other.wrong(split)) is None:
            return Difference.of_totals(ours, theirs, self.effective_images(split))
        return Difference.by_image(first, second, self._weights(split))

    def effective_images(self, split: str) -> float:
        """Return the size of an unweighted sample that has the noise of its error (Kish's)."""
        with suppress(MissingOutputError):
            if (weights := self._weights(split)) is not None:
                return float(weights.sum() ** 2 / np.square(weights).sum())
        sizes = self.outputs.data(self.trial).result["splits"]
        pooled = split == "val" and self.trial.record.outcome.keys_of("pool")
        return float(sum(sizes.values()) - sizes["test"] if pooled else sizes[SPLIT_NAMES[split]])

    @property
    def _role(self) -> str:
        return "base" if self.is_base else "model"

    def _weights(self, split: str) -> NDArray[Any] | None:
        return (
            class_weights(self.outputs.labels(self.trial, split)) if self.kind == "balanced_error" else None
        )

    def _outcome(self, split: str) -> Outcome | None:
        outcome = self.trial.record.outcome if split == "val" else self.trial.record.final
        return outcome if outcome and outcome.state == "complete" else None

    def _stage(self, outcome: Outcome, stage: str) -> str:
        """Fine-tuning changes the coarse component, so the base net is then scored last, alone."""
        if pooled := outcome.keys_of("pool"):
            return pooled[0]
        keys = outcome.keys_of(stage)
        if self.is_base:
            return keys[-1 if outcome.keys_of("finetune") else 0]
        return [*outcome.keys_of("average"), *keys][0]

    def _answers(self, split: str) -> dict[str, NDArray[Any]]:
        if not (outcome := self._outcome(split)):
            return {}
        with suppress(MissingOutputError):
            stage = self.outputs.stage(self._stage(outcome, "score" if split == "val" else "test"))
            if part := stage.parts.get(PREDICTIONS):
                found = self.outputs.arrays(part.digest)
                # A lost stage may since have been rebuilt as another model than the one on record.
                error = 100 * (found[self._role] != self.outputs.labels(self.trial, split)).mean()
                if math.isclose(error, outcome.metrics[f"{'base_' * self.is_base}{split}_error"]):
                    return found
        return {}

    def _counted_error(self, split: str) -> float | None:
        """A base net's error, from its answers. Older stages lack those, but keep its validation outputs."""
        with suppress(MissingOutputError):
            if (wrong := self.wrong(split)) is not None:
                return round(100 * float(np.average(wrong, weights=self._weights(split))), 10)
            if split == "val":
                import torch  # takes seconds, and nothing else here needs it

                stage = self.outputs.stage(self._stage(self.trial.record.outcome, "outputs"))
                coarse = np.concatenate([piece["coarse"] for piece in self.outputs.shards(stage)])
                labels = self.outputs.labels(self.trial, split)
                function = metric_table(METRICS)[f"val_{self.kind}"].function
                return function and function(torch.from_numpy(coarse), torch.from_numpy(labels))
        return None

    def _base_costs(self) -> dict[str, float]:
        outcome = self.trial.record.outcome
        with suppress(MissingOutputError):
            key, views = self.base_identity
            net = self.outputs.stage(key).result
            if not isinstance(views, int):
                views = self.outputs.stage(outcome.keys_of("outputs")[0]).result["base"]
            for recount in map(self.outputs.stage, outcome.keys_of("flops")[:1]):
                net = net | {"flops": recount.result["base"]}
            zca = zca_costs(next(map(self.outputs.stage, outcome.keys_of("zca")), None))
            return {
                "params": net["params"],
                "flops": round(views * net["flops"]) + zca["flops"],
                "model_bytes": net["bytes"] + zca["model_bytes"],
                "components_run": 0,
            }
        return {}
