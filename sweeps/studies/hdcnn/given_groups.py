"""A hierarchy that the user gives by class names."""

from collections.abc import Sequence

from hdcnn_core.data.cifar100 import SUPERCLASSES
from hdcnn_core.errors import InputError, suggestion
from sweeps.config.settings import Hierarchy
from sweeps.stages.specs import Groups


def given_groups(hierarchy: Hierarchy, classes: Sequence[str]) -> Groups | None:
    """By the indices of `classes`. A subset of the data takes what is left of each group."""
    index = {name: number for number, name in enumerate(classes)}
    groups = {tuple(sorted(index[name] for name in group if name in index)) for group in _names(hierarchy)}
    return tuple(sorted(filter(None, groups))) if hierarchy.groups else None


def check_groups(hierarchy: Hierarchy, used: Sequence[str], known: Sequence[str]) -> None:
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
