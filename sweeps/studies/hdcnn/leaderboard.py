"""Recommends a model among a sweep's trials, its controls and their base nets."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from sweeps.config.metrics import ERRORS
from sweeps.engine.metric import SPLIT_NAMES
from sweeps.results.leaderboard import Leaderboard
from sweeps.results.recommendation import Recommendation
from sweeps.results.records import Trial
from sweeps.results.seeds import seed_metrics
from sweeps.results.stored import StoredSweep
from sweeps.results.variants import extra_trial
from sweeps.studies.hdcnn.candidates import Candidate
from sweeps.studies.hdcnn.choice import choose
from sweeps.studies.hdcnn.controls import ONE_NET, OTHER_BASE
from sweeps.studies.hdcnn.resampling import fold_count


class NetLeaderboard(Leaderboard):
    """A base net that is recommended gets a row of its own, as the `base` control has."""

    def __init__(self, stored: StoredSweep) -> None:
        super().__init__(stored)
        sweep = stored.sweep
        complete = (trial for trial in self.trials if trial.record.outcome.state == "complete")
        models = [Candidate(trial, stored.outputs, self.search.kind) for trial in complete]
        self.choice = choose(models, self.search)
        if not (self.choice and (base := self.choice.model).is_base):
            return
        name = OTHER_BASE if "base" in (*sweep.controls, *sweep.variants) else "base"
        row = self.recommended_extra = extra_trial(sweep, stored.records, base.trial, name, ONE_NET)
        self.trials += filter(None, [row.trial])
        # Until its own row is complete, it is known as part of a tested trial.
        if row.trial and row.trial.record.outcome.state == "complete":
            model = replace(base, trial=row.trial, is_base=False)
        else:
            tested = (
                m.base for m in models if m.trial.record.final and m.base_identity == base.base_identity
            )
            model = next(tested, base)
        self.choice = replace(self.choice, model=model)

    @property
    def recommended(self) -> Trial | None:
        return self.choice.model.trial if self.choice and not self.choice.model.is_base else None

    @cached_property
    def recommendation(self) -> Recommendation | None:
        if not self.choice:
            return None
        model, search = self.choice.model, self.search
        scored = (f"{split}_{kind}" for split in SPLIT_NAMES for kind in ERRORS)
        names = [*search.ranking_metrics, *scored]
        metrics = {name: value for name in names if (value := model.metric(name)) is not None}
        if not model.is_base:
            metrics |= seed_metrics(model.trial.record, search)
        bases = {} if model.is_one_net else {split: model.base.error(split) for split in SPLIT_NAMES}
        number = None if model.is_base else model.number
        found = Recommendation.of(number, _name(model), metrics, search, self._reason(), bases)
        return replace(found, details=[*found.details, *_how_it_was_trained(model)])

    def _reason(self) -> str:
        if not (self.choice and (best := self.choice.instead_of)):
            return self.best_reason("trial, control or base net")
        error = self.search.metrics[f"val_{best.kind}"].phrase(best.error("val") or 0)
        return (
            f"It is cheaper than {_name(best)}, which has {error}, and the gap between them is within noise."
        )


def _how_it_was_trained(model: Candidate) -> Iterator[str]:
    """Yield a line on a frozen backbone, and one on what the errors were measured with."""
    settings, record = model.trial.settings, model.trial.record
    if frozen := (net := settings.model).frozen:
        size = f" at {net.size} pixels" * bool(net.size)
        blocks = (
            f"but for its last {-frozen} block(s)"
            if isinstance(frozen, int) and frozen < 0
            else f"up to block {frozen}"
        )
        yield f"built on {net.backbone}{size}, frozen{f' {blocks}' * (frozen != 'all')}"
    notes = []
    if (folds := fold_count(settings, model.outputs.data(model.trial))) > 1:
        notes.append(f"validated on {folds} folds")
    if record.final and record.final.keys_of("refit"):
        notes.append("trained again on all images outside the test split, and tested after that")
    if notes:
        yield "; ".join(notes)


def _name(model: Candidate) -> str:
    if model.is_base:
        return f"the base net of trial {model.number}"
    kind = model.name if model.trial.record.variant else "flat net" if model.is_flat else "HD-CNN"
    return f"trial {model.number} ({kind})"
