"""The recommended model, in the words and figures that the terminal, the report and MLflow all use."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from sweeps.config.metrics import COSTS
from sweeps.config.search_settings import SearchSettings
from sweeps.engine.metric import SPLIT_NAMES
from sweeps.formats import listing
from sweeps.results.seeds import FIGURES


@dataclass(frozen=True)
class Recommendation:
    trial: int | None
    """None for a model that has no row yet. The next run gives it one."""
    name: str
    headline: str
    """Its name, with its value in the first objective and its error."""
    details: list[str]
    reason: str
    metrics: dict[str, float]

    @classmethod
    def of(
        cls,
        trial: int | None,
        name: str,
        metrics: dict[str, float],
        search: SearchSettings,
        reason: str,
        base_net: Mapping[str, float | None] | None = None,
    ) -> Self:
        """Describe a model. `base_net` has its base net's error on each split, to show beside its own."""
        table, kind = search.metrics, search.kind

        def phrases(*names: str) -> list[str]:
            return [
                table[name].phrase(metrics[name])
                for name in dict.fromkeys(names)
                if name in metrics.keys() & table
            ]

        scores = []
        for split in SPLIT_NAMES:
            if (metric := table[f"{split}_{kind}"]).name not in metrics:
                continue
            line = f"{metric.words} {metric.format(metrics[metric.name])}"
            if f"{metric.name}_mean" in metrics:
                mean, low, high = (metric.format(metrics[f"{metric.name}_{figure}"]) for figure in FIGURES)
                line += f"; over {metrics['seeds']} seeds {mean} ({low} to {high})"
            if (base := (base_net or {}).get(split)) is not None:
                line += f"; base net {metric.format(base)}"
            scores.append(line)
        first = [name for name in search.objectives[:1] if name != f"val_{kind}"]
        score = f"test_{kind}" if f"test_{kind}" in metrics else f"val_{kind}"
        costs = ", ".join(phrases(*first, *COSTS))
        details = list(filter(None, [costs, *scores] if first else [*scores, costs]))
        return cls(trial, name, f"{name}, with {listing(phrases(*first, score))}", details, reason, metrics)
