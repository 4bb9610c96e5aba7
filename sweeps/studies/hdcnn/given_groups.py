"""A hierarchy that the user gives by class names."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from hdcnn_core.data.cifar100 import SUPERCLASSES
from hdcnn_core.errors import InputError, suggestion
from sweeps.config.settings import Hierarchy
from sweeps.stages.shared.net_stage import Groups

if TYPE_CHECKING:
    from sweeps.sources.data import Subset


def given_groups(hierarchy: Hierarchy, classes: Sequence[str]) -> Groups | None:
    """Return the user's groups as indices into `classes`. A subset keeps what is left of each."""
    index = {name: number for number, name in enumerate(classes)}
    groups = {tuple(sorted(index[name] for name in group if name in index)) for group in _names(hierarchy)}
    return tuple(sorted(filter(None, groups))) if hierarchy.groups else None


def check_hierarchies(hierarchies: Iterable[Hierarchy], data_sets: Sequence[Subset]) -> None:
    """A K that no data set can serve is a mistake. If only some can, it is infeasible on the others."""
    classes = max(len(subset.classes) for subset in data_sets)
    known = [name for subset in data_sets for name in subset.source.classes]
    for hierarchy in hierarchies:
        if not hierarchy.groups and classes < hierarchy.K:
            raise InputError(
                f"hierarchy.K: {hierarchy.K} is above the {classes} classes of the data; "
                f"use {classes} or less"
            )
        for subset in data_sets:
            _check_groups(hierarchy, subset.names, known)


def _check_groups(hierarchy: Hierarchy, used: Sequence[str], known: Sequence[str]) -> None:
    named = {name for group in _names(hierarchy) for name in group}
    for name in sorted(named.difference(known)) if hierarchy.groups != "cifar100" else ():
        raise InputError(f"hierarchy.groups: no class is called {name!r}; {suggestion(name, known)}")
    if hierarchy.groups and (missing := [name for name in used if name not in named]):
        more = f" and {len(missing) - 1} more are" if missing[1:] else " is"
        raise InputError(
            f"hierarchy.groups: the class {missing[0]!r}{more} in no group; give every class one"
        )


def _names(hierarchy: Hierarchy) -> Sequence[Sequence[str]]:
    return SUPERCLASSES if hierarchy.groups == "cifar100" else hierarchy.groups or ()
