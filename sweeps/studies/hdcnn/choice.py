"""Chooses the model to recommend from a sweep, on the validation split alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sweeps.config.objectives import COSTS, is_error, ranking_metrics
from sweeps.config.settings import SearchSettings
from sweeps.dotted import canonical
from sweeps.studies.hdcnn.candidates import Candidate

SMALL_GAP = 2
"""In points of error. On few images a wide gap is within noise too, so a net counts as as good only if it is
behind by no more than this, or than one standard error (Breiman's rule).
"""


@dataclass(frozen=True)
class Choice:
    model: Candidate
    instead_of: Candidate | None = None
    """The best by the objectives, where a cheaper flat net is as good and takes its place."""


def choose(models: Sequence[Candidate], search: SearchSettings) -> Choice | None:
    """Choose among complete trials, variants, controls and their base nets, within the constraints.

    The best by the objectives wins. But a hierarchy, an average or a control has to earn its cost: where a
    flat net is cheaper and as good, the best such net wins.
    """
    limits = search.constraints.items()
    candidates = (m for m in (*models, *_base_nets(models)) if all(_figure(m, n) <= v for n, v in limits))
    if not (ranked := sorted(candidates, key=lambda model: _order(model, search))):
        return None
    best, *others = ranked
    is_plain = best.is_one_net and (best.is_base or not best.trial.record.control)
    if is_plain or not is_error(search.objectives[0]):
        return Choice(best)
    costs = [*COSTS, *(name for name in search.objectives if not is_error(name))]
    for model in others:
        same_data = model.trial.record.data_digest == best.trial.record.data_digest
        if model.is_flat and same_data and _is_cheaper(model, best, costs):
            gap = model.against(best, "val")
            if gap and gap.sign <= 0 and gap.value <= max(gap.standard_error, SMALL_GAP):
                return Choice(model, best)
    return Choice(best)


def _order(model: Candidate, search: SearchSettings) -> tuple[object, ...]:
    """Return a sort key. Of equals, a flat net comes first, and a trial before a control."""
    record = model.trial.record
    figures = [_figure(model, name) for name in ranking_metrics(search)]
    named = (model.is_base, record.control, record.variant or "", canonical(model.trial.point))
    return figures, not model.is_flat, *named


def _base_nets(models: Sequence[Candidate]) -> Iterator[Candidate]:
    """Yield each base net that is no trial of its own, by way of the earliest trial that has it."""
    seen = {model.base_identity for model in models if model.is_one_net}
    for model in sorted(models, key=lambda model: model.number):
        if (identity := model.base_identity) not in seen:
            seen.add(identity)
            yield model.base


def _figure(model: Candidate, name: str) -> float:
    """Where a base net's stages are not stored, it costs no more than the trial that it is part of."""
    if (value := model.metric(name)) is not None:
        return value
    return model.trial.record.outcome.metrics.get(name, float("inf"))


def _is_cheaper(model: Candidate, other: Candidate, costs: Sequence[str]) -> bool:
    pairs = [(_figure(model, cost), _figure(other, cost)) for cost in costs]
    return all(ours <= theirs for ours, theirs in pairs) and any(ours < theirs for ours, theirs in pairs)
