"""The studies and samplers that a sweep file can name. They are imported when they are first used."""

import importlib.util
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, cast

from hdcnn_core.errors import InputError, suggestion
from hdcnn_core.user_code import imported, is_installed, source_digest, source_files
from sweeps.config.settings import IMPORT_PATH
from sweeps.config.study_checks import study_fault
from sweeps.engine.study import Study

STUDIES = {
    "hdcnn": "sweeps.studies.hdcnn.study:HDCNNStudy",
    "fc": "sweeps.studies.fc.study:FCStudy",
}
SAMPLERS = {
    "grid": "sweeps.search.optuna_samplers:GridSampler",
    "random": "sweeps.search.optuna_samplers:RandomSampler",
    "tpe": "sweeps.search.optuna_samplers:TPESampler",
    "nsga2": "sweeps.search.optuna_samplers:NSGA2Sampler",
}
STEPS = {"steps": "sweeps.search.steps:StepsSampler"}
"""The sampler of a sweep that has `steps`. It is not chosen by name."""

_imported_digests: dict[str, str] = {}
"""For each of the user's studies, the digest of its source when this process imported it."""


def study_named(name: str) -> Study:
    """Return the built-in study of this name, or the `Study` class or instance at `module:object`."""
    found = resolve_name(STUDIES[name]) if name in STUDIES else imported(name, "study")
    study = _instance(cast("Any", found)) if isinstance(found, type) and issubclass(found, Study) else found
    if not isinstance(study, Study):
        raise InputError(f"study: {name} is no Study; subclass sweeps.api.Study")
    return study


def load_study(name: Any) -> Study:
    """Like `study_named`, for a name from a sweep file. A user's study is checked, and reloaded if edited."""
    if not isinstance(name, str) or not (name in STUDIES or re.fullmatch(IMPORT_PATH, name)):
        remedy = suggestion(str(name), STUDIES)
        raise InputError(f"study: {name!r} is not allowed; {remedy} (or module:object, for your own)")
    if name in STUDIES:
        return study_named(name)
    if name.startswith("__main__:"):
        raise InputError(f"study: workers cannot import {name}; save the study in a .py file of its own")
    if _imported_digests.get(name) != (digest := source_digest(name, "study")):
        _forget_modules(name)
    study = study_named(name)
    if fault := study_fault(study):
        raise InputError(f"study: {name} {fault}")
    _imported_digests[name] = digest
    return study


@cache
def _instance(study: Callable[[], Study]) -> Study:
    try:
        return study()
    except TypeError as error:
        raise InputError(f"study: {error}; name an instance of the study, in place of its class") from error


def _forget_modules(name: str) -> None:
    """Make the next import read the user's files. A notebook's process outlives an edit of them."""
    _imported_digests.clear()  # other studies may share these modules
    for module, file in source_files(name).items():
        if is_installed(file):
            continue
        while module:  # a parent package keeps its children as attributes
            sys.modules.pop(module, None)
            module = module.rpartition(".")[0]
        with suppress(OSError):  # cached bytecode misses an edit of the same length in the same second
            Path(importlib.util.cache_from_source(str(file))).unlink()
    importlib.invalidate_caches()
