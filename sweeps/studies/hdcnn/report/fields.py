"""The swept fields of an HD-CNN, under the paper's symbols."""

import math
import statistics
from collections.abc import Sequence
from functools import cached_property

from sweeps.dotted import within
from sweeps.report.fields import Field
from sweeps.results.records import Trial

SYMBOLS = {"gamma": "γ", "beta": "β", "finetune.lambda": "λ"}
NONE_LABELS = {"hierarchy": "flat", "hierarchy.gamma": "disjoint", "gating.beta": "ungated"}


class HDCNNField(Field):
    @cached_property
    def title(self) -> str:
        return SYMBOLS.get(name := super().title, name)

    @property
    def long_title(self) -> str:
        return "compression" if self.name == "pq" else self.title

    @property
    def none_label(self) -> str:
        return NONE_LABELS.get(self.name, "none")

    def sort_key(self, trials: Sequence[Trial]) -> tuple[float, str]:
        if within(self.name, "pq"):  # from the least compressed to the most
            return -statistics.median(t.record.outcome.metrics["model_bytes"] for t in trials), ""
        if within(self.name, "gating") and trials[0].value(self.name) is None:
            return math.inf, ""  # no gate is the limit of a large β
        return super().sort_key(trials)
