"""Chooses the model to recommend from a sweep, on the validation split alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sweeps.config.metrics import COSTS, ERRORS
from sweeps.config.search_settings import SearchSettings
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
    everything = (*models, *_base_nets(models))
    figures = {model: _figures(model, search) for model in everything}
    candidates = (m for m in everything if not search.lacking(figures[m]) and search.allows(figures[m]))
    if not (ranked := sorted(candidates, key=lambda model: _order(model, figures[model], search))):
        return None
    best, *others = ranked
    is_plain = best.is_one_net and (best.is_base or not best.trial.record.control)
    if is_plain or search.objectives[0] != f"val_{search.kind}":
        return Choice(best)
    costs = [*COSTS, *(name for name in search.objectives if not search.metrics[name].split)]
    for model in others:
        same_data = model.trial.record.data_digest == best.trial.record.data_digest
        if (
            model.is_flat
            and same_data
            and _is_cheaper(search.losses(figures[model], costs), search.losses(figures[best], costs))
        ):
            gap = model.against(best, "val")
            if gap and gap.sign <= 0 and gap.value <= max(gap.standard_error, SMALL_GAP):
                return Choice(model, best)
    return Choice(best)


def _order(model: Candidate, figures: dict[str, float], search: SearchSettings) -> tuple[object, ...]:
    """Return a sort key. Of equals, a flat net comes first, and a trial before a control."""
    record = model.trial.record
    named = (model.is_base, record.control, record.variant or "", canonical(model.trial.point))
    return search.losses(figures, search.ranking_metrics), not model.is_flat, *named


def _base_nets(models: Sequence[Candidate]) -> Iterator[Candidate]:
    """Yield each base net that is no trial of its own, by way of the earliest trial that has it."""
    seen = {model.base_identity for model in models if model.is_one_net}
    for model in sorted(models, key=lambda model: model.number):
        if (identity := model.base_identity) not in seen:
            seen.add(identity)
            yield model.base


def _figures(model: Candidate, search: SearchSettings) -> dict[str, float]:
    """Return the metrics that decide. A base net whose stages are lost is taken to be like its trial."""
    found, whole = {}, model.trial.record.outcome.metrics
    for name in (*search.ranking_metrics, *search.constraints):
        metric = search.metrics[name]
        if (value := model.metric(name)) is not None:
            found[name] = value
        elif name in whole and (not metric.split or metric.kind in ERRORS):
            found[name] = whole[name]
    return found


def _is_cheaper(ours: list[float], theirs: list[float]) -> bool:
    return ours != theirs and all(a <= b for a, b in zip(ours, theirs, strict=True))
