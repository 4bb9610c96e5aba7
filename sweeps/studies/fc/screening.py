"""A cheap estimate of a head: train it briefly, beside its rivals, on the frozen net that has no head."""

import math
from dataclasses import replace

from sweeps.config.settings import FrozenModel, Head, Settings
from sweeps.engine.stage_client import Outcome, Runner, asking
from sweeps.engine.store import TrialInputs
from sweeps.stages.specs import ScreenSpec
from sweeps.studies.hdcnn.pipeline import batch_fields, build, schedule


class Screening(FrozenModel):
    heads: tuple[Head, ...]
    share: float
    """Of the length of the base net's training."""


def run_screening(settings: Settings, screening: Screening, origin: TrialInputs, runner: Runner) -> Outcome:
    """The trials of all its heads ask for the same two stages, and each takes its own figure."""
    with asking(runner) as ask:
        trunk = build(settings.with_head(()), origin, ask).flat
        full = schedule(settings.base, headed=True)
        iterations = full.iterations and math.ceil(full.iterations * screening.share)
        spec = ScreenSpec(
            **trunk.net,
            **batch_fields(settings, origin),
            training=replace(full, epochs=full.epochs * screening.share, iterations=iterations),
            heads=screening.heads,
            head_dropout=settings.model.head_dropout,
            held_out=settings.base.held_out,
        )
        errors = ask.one(spec, **trunk.inputs).result["errors"]
        ask.outcome.metrics = {"screened_val_error": errors[screening.heads.index(settings.model.head)]}
    return ask.outcome
