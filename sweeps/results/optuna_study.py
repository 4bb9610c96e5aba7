"""Gives a sweep's trials as an `optuna.Study`, for Optuna's plots and analyses."""

import warnings
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from sweeps.config.space import Choices, Dimension, Interval, Steps, ends
from sweeps.config.sweep import Sweep
from sweeps.dotted import text
from sweeps.results.records import Trial

DIRECTIONS = {False: optuna.study.StudyDirection.MINIMIZE, True: optuna.study.StudyDirection.MAXIMIZE}


def optuna_study(sweep: Sweep, trials: Sequence[Trial]) -> optuna.Study:
    """Return an in-memory study with one trial per record, in the order of their numbers.

    Parameters have the values of the sweep file, and a list or a section is given as text.
    """
    search = sweep.search
    directions = [DIRECTIONS[search.metrics[name].maximize] for name in search.objectives]
    study = optuna.create_study(study_name=sweep.name, directions=directions)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        study.set_metric_names(list(search.objectives))
    distributions = {
        name: _distribution(dimension, [trial.value(name) for trial in trials])
        for name, dimension in sweep.space.dimensions.items()
    }
    for trial in sorted(trials, key=lambda trial: trial.record.trial):
        outcome = trial.record.outcome
        complete = outcome.state == "complete" and not search.lacking(outcome.metrics)
        _, errors = outcome.error_curve or ("", [])
        study.add_trial(
            optuna.trial.create_trial(
                state=TrialState.COMPLETE
                if complete
                else TrialState.PRUNED
                if outcome.state == "pruned"
                else TrialState.FAIL,
                values=[outcome.metrics[name] for name in search.objectives] if complete else None,
                params={name: _plain(trial.value(name)) for name in distributions},
                distributions=distributions,
                intermediate_values=dict(enumerate(errors, 1)),
                user_attrs={"trial": trial.record.trial, **trial.record.metrics},
                constraints=search.violations(outcome.metrics) if complete else None,
            )
        )
    return study


def _distribution(dimension: Dimension, tried: Sequence[Any]) -> BaseDistribution:
    values = ends(dimension)
    if isinstance(dimension, Interval | Steps):
        kind = IntDistribution if isinstance(values[0], int) else FloatDistribution
        return kind(values[0], values[-1], log=dimension.log)
    listed = [*values, *tried] if isinstance(dimension, Choices) else sorted(tried) or values
    return CategoricalDistribution(list(dict.fromkeys(map(_plain, listed))))


def _plain(value: Any) -> Any:
    return text(value) if isinstance(value, dict | list) else value
