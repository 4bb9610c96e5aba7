"""The digests by which a user's study, loss and augmentation enter keys and records."""

from hdcnn_core.user_code import import_unchanged, imported, source_digest
from sweeps.config.registry import STUDIES
from sweeps.config.settings import Settings
from sweeps.config.sweep import Sweep
from sweeps.engine.stage import is_built_in


def study_code(sweep: Sweep) -> dict[str, str]:
    """Return the source digest of a user's study and of its own stages and metrics, by import path."""
    if (name := sweep.settings({}).study) in STUDIES:
        return {}
    study = sweep.study
    paths = [name, *(stage.import_path() for stage in study.stages), *(m.import_path for m in study.metrics)]
    code = {path: source_digest(path, "study") for path in paths if path and not is_built_in(path)}
    if name in code:  # from here on, this process keeps its code, whatever happens to the file
        import_unchanged(name, code[name], "study")
    return code


def user_functions(settings: Settings) -> dict[str, str]:
    """Return the import path of each function that these settings name, with the name of its setting."""
    named = {"base.loss": settings.base.loss, "augment.custom": settings.augment.custom}
    return {path: setting for setting, path in named.items() if path and ":" in path}


def function_code(sweep: Sweep) -> dict[str, str]:
    """Return the source digest of each loss and augmentation. Refuse one that cannot be imported."""
    everything = (*sweep.extremes("base"), *sweep.extremes("augment"))
    digests = {}
    for path, setting in dict(pair for s in everything for pair in user_functions(s).items()).items():
        digests[path] = source_digest(path, setting)
        imported(path, setting)
    return digests
