"""Fills in what `search` leaves open, and refuses a search that cannot work on its space."""

from hdcnn_core.errors import InputError
from sweeps.config.file_model import SweepFile, trial_fields
from sweeps.config.search_settings import MAX_TRIALS, SearchSettings
from sweeps.config.settings import RESAMPLING
from sweeps.config.space import HEAD, Choices, Heads, Interval, Space
from sweeps.config.steps import StepSpace
from sweeps.config.validation import unknown_field
from sweeps.dotted import within
from sweeps.engine.study import Study

MAX_SEARCHES = 200


def resolve_search(study: Study, file: SweepFile, written: Space) -> tuple[Space, SearchSettings]:
    """Return the space to search, and the search with its sampler chosen and `per` as dimension names."""
    space, search = study.prepare_search(file, written)
    has_steps = isinstance(written, StepSpace)
    if has_steps and space is not written:
        raise InputError("steps: this study searches a space of its own; use space, or another study")
    for name in ("sampler", "trials", "per") if has_steps else ():
        if getattr(file.search, name):
            raise InputError(f"search.{name}: steps decide which trials run; leave it out")
    listed = all(isinstance(dimension, Choices) for dimension in space.dimensions.values())
    sampler = "steps" if has_steps else search.sampler or ("grid" if listed else "tpe")
    search = search.model_copy(update={"sampler": sampler, "per": _per(study, search, space)})
    for name in RESAMPLING:
        if getattr(search, name) is not None and not study.resamples:
            raise InputError(f"search.{name}: this study does not support it; leave it out")
    if search.early_stopping and not any(stage.stops_early for stage in study.stages):
        raise InputError("search.early_stopping: none of this study's stages can stop early; leave it out")
    if search.early_stopping:
        check_by_error_alone(search, "search.early_stopping: it")
    if not has_steps:
        _check_size(search, space, sampler in study.samplers and study.samplers[sampler].in_rounds)
    return space, search


def check_by_error_alone(search: SearchSettings, subject: str) -> None:
    if not search.by_error_alone:
        raise InputError(
            f"{subject} drops trials by val_error alone; leave it out, or leave out the other "
            "objectives and the constraints"
        )


def _per(study: Study, search: SearchSettings, space: Space) -> tuple[str, ...]:
    """Return the swept dimensions that contain a name in `search.per`, or lie within one."""
    names, fields = study.per if search.per is None else search.per, trial_fields(study)
    for name in names:
        if name not in fields:
            raise InputError(f"search.per: {name}: {unknown_field(name, fields)}")
    swept = [d for name in names for d in space.dimensions if within(name, d) or within(d, name)]
    for name in swept:
        if isinstance(space.dimensions[name], Interval):
            raise InputError(f"search.per: {name} takes any value in its range; list its values in space")
    return tuple(name for name in dict.fromkeys(swept) if not isinstance(space.dimensions[name], Heads))


def _check_size(search: SearchSettings, space: Space, in_rounds: bool) -> None:
    others = space.only(space.dimensions.keys() - {HEAD})
    if in_rounds or search.sampler == "grid":
        visited = others if in_rounds else space
        for name in visited.dimensions.keys() - visited.grid().keys():
            remedy = "a list of heads here, such as [[], [256]]" if name == HEAD else "a step here"
            sampler = search.sampler if in_rounds else "a grid"
            raise InputError(f"space.{name}: {sampler} needs {remedy}; add one, or use search.sampler: tpe")
    if (searches := (others if in_rounds else space.only(search.per or ())).size) > MAX_SEARCHES:
        raise InputError(
            f"space: it makes {searches:,} searches, and the limit is {MAX_SEARCHES}; list fewer values"
        )
    if (search.sampler == "grid" or (in_rounds and space.is_grid)) and space.size > MAX_TRIALS:
        raise InputError(
            f"space: this grid has {space.size:,} points, and the limit is {MAX_TRIALS:,}; "
            "shrink it, or set search.sampler to random or tpe"
        )
    if searches * (search.trials or 0) > MAX_TRIALS:
        raise InputError(f"search.trials: {searches} searches would pass the limit of {MAX_TRIALS:,} trials")
