"""Settles what `search` leaves open, and refuses a search that cannot work on its space."""

from hdcnn_core.errors import InputError
from sweeps.config.dimensions import FIELDS
from sweeps.config.settings import MAX_HEAD_DEPTH, MAX_TRIALS, SearchSettings, SweepFile
from sweeps.config.space import HEAD, Choices, Heads, Interval, Space, ends
from sweeps.config.validation import unknown_field
from sweeps.dotted import within

IN_ROUNDS = ("greedy", "screen")
"""The samplers that choose only a head, and end by themselves."""
SAMPLED_DEPTH = 4
"""The deepest head that the FC paper tried."""
MAX_SEARCHES = 200


def planned(file: SweepFile, written: Space) -> tuple[Space, SearchSettings]:
    """An FC study that names no head searches for one."""
    search, space = file.search, written
    if (study := written.dimensions.get("study")) and study.size > 1:
        raise InputError("space.study: a sweep is one study; write two sweeps, which will share their stages")
    models = written.dimensions.get("model")
    if file.study == "fc" and models and len({"head" in model for model in ends(models)}) > 1:
        raise InputError(
            "space.model: only some of its values give a head; give each one, or none to search for it"
        )
    open_head = file.study == "fc" and "head" not in file.model.model_fields_set
    sampler = search.sampler or _default_sampler(search, written, open_head)
    if open_head:
        depth = search.max_depth or (MAX_HEAD_DEPTH if sampler in IN_ROUNDS else SAMPLED_DEPTH)
        space = Space(written.dimensions | {HEAD: Heads(search.max_width, depth)})
    search = search.model_copy(update={"sampler": sampler, "per": _per(file, space)})
    _check_shortcuts(file, search)
    if sampler in IN_ROUNDS:
        _check_rounds(search, space, open_head)
    _check_size(search, space)
    return space, search


def _default_sampler(search: SearchSettings, space: Space, open_head: bool) -> str:
    listed = all(isinstance(dimension, Choices) for dimension in space.dimensions.values())
    if not listed or (open_head and search.trials):
        return "tpe"
    if open_head:
        return "screen" if search.by_error_alone and not search.early_stopping else "greedy"
    return "grid"


def _per(file: SweepFile, space: Space) -> tuple[str, ...]:
    """A name stands for the dimensions that hold it or lie in it. One that is not swept divides nothing."""
    default = ("model.backbone", "data") if file.study == "fc" else ()
    names = default if file.search.per is None else file.search.per
    for name in names:
        if name not in FIELDS:
            raise InputError(f"search.per: {name}: {unknown_field(name, FIELDS)}")
    swept = [d for name in names for d in space.dimensions if within(name, d) or within(d, name)]
    for name in swept:
        if isinstance(space.dimensions[name], Interval):
            raise InputError(f"search.per: {name} takes any value in its range; list its values in space")
    return tuple(name for name in dict.fromkeys(swept) if not isinstance(space.dimensions[name], Heads))


def _check_shortcuts(file: SweepFile, search: SearchSettings) -> None:
    if search.early_stopping and file.study != "fc":
        raise InputError("search.early_stopping: it is for study: fc; HD-CNN trials share their base net")
    if search.sampler in IN_ROUNDS and file.study != "fc":
        raise InputError(f"search.sampler: {search.sampler} searches for a head; set study: fc")
    if not search.by_error_alone and (search.early_stopping or search.sampler == "screen"):
        what = "search.early_stopping: it" if search.early_stopping else "search.sampler: screen"
        raise InputError(
            f"{what} drops trials by val_error alone; leave it out, or leave out the other "
            "objectives and the constraints"
        )


def _check_rounds(search: SearchSettings, space: Space, open_head: bool) -> None:
    if not open_head and (search.sampler == "greedy" or HEAD not in space.dimensions):
        raise InputError(
            f"search.sampler: {search.sampler} chooses the head; leave out {HEAD}, or the sampler"
        )
    if HEAD in (search.per or ()):
        raise InputError(f"search.per: {search.sampler} compares heads; leave {HEAD} out of it")
    if search.trials:
        raise InputError(
            f"search.trials: {search.sampler} ends by itself; bound it with search.max_width and max_depth"
        )


def _check_size(search: SearchSettings, space: Space) -> None:
    in_rounds = search.sampler in IN_ROUNDS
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
