"""The recommended model, in the words and figures that the terminal, the report and MLflow all use."""

from dataclasses import dataclass
from typing import Self

from sweeps import formats
from sweeps.config.objectives import COSTS, ERRORS, is_error, ranking_metrics
from sweeps.config.settings import SearchSettings
from sweeps.results.seeds import SPLITS, seed_metrics
from sweeps.results.stored_outputs import SPLIT_NAMES
from sweeps.studies.hdcnn.candidates import Candidate
from sweeps.studies.hdcnn.choice import Choice


@dataclass(frozen=True)
class Recommendation:
    trial: int | None
    """None for a base net that has no row yet. The next run gives it one."""
    name: str
    headline: str
    """Its name, with its figure in the first objective and its error."""
    details: list[str]
    reason: str
    metrics: dict[str, float]

    @classmethod
    def of(cls, choice: Choice, search: SearchSettings) -> Self:
        model, first = choice.model, search.objectives[0]
        names = [*ranking_metrics(search), *(f"{split}_{kind}" for split in SPLITS for kind in ERRORS)]
        metrics = {name: value for name in names if (value := model.metric(name)) is not None}
        if not model.is_base:
            metrics |= seed_metrics(model.trial.record, search.seeds)

        def phrases(*wanted: str) -> list[str]:
            return [formats.phrase(name, metrics[name]) for name in dict.fromkeys(wanted) if name in metrics]

        cost = [] if is_error(first) else [first]
        error = f"{'val' if model.error('test') is None else 'test'}_{model.kind}"
        costs, errors = ", ".join(phrases(*cost, *COSTS)), _errors(model, metrics)
        return cls(
            trial=None if model.is_base else model.number,
            name=_name(model),
            headline=f"{_name(model)}, with {formats.listing(phrases(*cost, error))}",
            details=list(filter(None, [costs, *errors] if cost else [*errors, costs])),
            reason=_reason(choice, search),
            metrics=metrics,
        )


def _name(model: Candidate) -> str:
    if model.is_base:
        return f"the base net of trial {model.number}"
    kind = model.name if model.trial.record.variant else "flat net" if model.is_flat else "HD-CNN"
    return f"trial {model.number} ({kind})"


def _errors(model: Candidate, metrics: dict[str, float]) -> list[str]:
    lines = []
    for split, words in SPLIT_NAMES.items():
        if (name := f"{split}_{model.kind}") not in metrics:
            continue
        line = f"{words} {ERRORS[model.kind]} {formats.percent(metrics[name])}"
        if f"{name}_mean" in metrics:
            mean, low, high = (formats.percent(metrics[f"{name}_{end}"]) for end in ("mean", "low", "high"))
            line += f"; over {metrics['seeds']} seeds {mean} ({low} to {high})"
        if not model.is_one_net and (base := model.base.error(split)) is not None:
            line += f"; base net {formats.percent(base)}"
        lines.append(line)
    return lines


def _reason(choice: Choice, search: SearchSettings) -> str:
    first, within = search.objectives[0], " within the constraints" * bool(search.constraints)
    if (best := choice.instead_of) is None:
        return f"No trial, control or base net{within} does better in {formats.METRICS[first][0].lower()}."
    error = formats.phrase(f"val_{best.kind}", best.error("val") or 0)
    return f"It is cheaper than {_name(best)}, which has {error}, and the gap between them is within noise."
