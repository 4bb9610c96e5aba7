"""The studies and samplers that a sweep file can name. They are imported when they are first used."""

import importlib
import re
import sys
from collections import Counter
from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name
from typing import Any, cast

from hdcnn_core.errors import InputError, suggestion
from hdcnn_core.user_code import imported, is_installed, source_digest, source_files
from sweeps.config.settings import IMPORT_PATH
from sweeps.engine.stage import Stage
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
RESERVED_STAGES = ("data", "backbone", "census", "default")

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
    if _imported_digests.get(name) != (digest := source_digest(name, "study")):
        # A notebook's process outlives an edit, and its old code must not run under the new digest.
        for module, file in source_files(name).items():
            if not is_installed(file):
                sys.modules.pop(module, None)
        importlib.invalidate_caches()
    study = study_named(name)
    if fault := _fault(study):
        raise InputError(f"study: {name} {fault}")
    _imported_digests[name] = digest
    return study


@cache
def _instance(study: Callable[[], Study]) -> Study:
    return study()


def _fault(study: Study) -> str | None:
    for stage in study.stages:
        if not (isinstance(stage, type) and issubclass(stage, Stage)):
            return f"has {stage!r} among its stages; list subclasses of Stage"
        if not re.fullmatch("[a-z][a-z_]*", name := getattr(stage, "name", "")) or name in RESERVED_STAGES:
            return (
                f"has the stage {stage.__name__}, which needs a name of lower-case letters and '_', "
                f"other than {', '.join(RESERVED_STAGES)}"
            )
    for name, count in Counter(stage.name for stage in study.stages).items():
        if count > 1:
            return f"has {count} stages named {name}; give each a name of its own"
    if not any(metric.objective and metric.split == "val" for metric in study.metrics):
        return "has no validation metric; give it metrics such as (Metric('val_accuracy', maximize=True),)"
    if any(metric.objective and metric.split == "test" for metric in study.metrics):
        return "lists a test metric, which must not guide a search; list val_NAME, which brings test_NAME"
    for metric in study.metrics:
        if metric.function and (metric.split != "val" or "<" in str(metric.import_path)):
            return f"has the metric {metric.name}; name it val_NAME, and give it a top-level function"
    return None
