"""Gives a trial's model, or the files of its stages, to the user."""

from pathlib import Path
from typing import Any

from hdcnn_core.deploy.description import Description
from hdcnn_core.errors import InputError, suggestion
from hdcnn_core.paths import user_path
from sweeps.engine.home import Home
from sweeps.engine.store import stage_of
from sweeps.results.records import Trial
from sweeps.results.stored import StoredSweep


def export(
    name: str,
    out: str | Path,
    *,
    trial: int | None = None,
    onnx: bool = False,
    home: str | Path | None = None,
    project: str | Path | None = None,
) -> Description:
    """Write a sweep's model to a folder, as `hdsweep export` does.

    Args:
        name: The sweep's name.
        out: The folder to write. An earlier export there is replaced, and nothing else.
        trial: The number of the trial to export. The default is the recommended model.
        onnx: Also write `model.onnx`.
        home: The home's folder or s3:// URI. The default is $HDSWEEP_HOME, or ~/.hdsweep.
        project: Chooses among the projects that have a sweep of this name.
    """
    stored = StoredSweep.open(Home.open(home), name, project)
    if not (
        package := stored.sweep.study.package(stored, None if trial is None else _numbered(stored, trial))
    ):
        raise InputError(
            f"{name}: its study has no model to export; in Python, call ray_jobs.api.stage_tensors"
        )
    if onnx:
        from hdcnn_core.deploy.onnx_file import with_onnx  # it needs torch

        package = with_onnx(package)
    package.write(user_path(out))
    return package.description


def stage_tensors(
    name: str,
    stage: str,
    *,
    trial: int | None = None,
    home: str | Path | None = None,
    project: str | Path | None = None,
) -> list[dict[str, Any]]:
    """Return the torch tensors that a trial's stages of one kind stored, in the order in which it ran them.

    Args:
        name: The sweep's name.
        stage: The stages' name.
        trial: The trial's number. The default is the recommended trial.
        home: The home's folder or s3:// URI. The default is $HDSWEEP_HOME, or ~/.hdsweep.
        project: Chooses among the projects that have a sweep of this name.
    """
    import safetensors.torch

    stored = StoredSweep.open(Home.open(home), name, project)
    if not (chosen := stored.leaderboard.recommended if trial is None else _numbered(stored, trial)):
        raise InputError(f"{name}: has no recommended trial; run it, or give a trial")
    keys = chosen.record.outcome.stages
    if stage not in (used := dict.fromkeys(map(stage_of, keys))):
        raise InputError(f"{stage}: trial {chosen.record.trial} has no such stage; {suggestion(stage, used)}")
    found = [stored.store.find(key) for key in dict.fromkeys(keys) if stage_of(key) == stage]
    if None in found:
        raise InputError(f"{name}: a {stage} stage is no longer stored; run the sweep again to rebuild it")
    return [
        safetensors.torch.load(stored.store.read(a.digest)) if a.digest else {} for a in filter(None, found)
    ]


def _numbered(stored: StoredSweep, number: int) -> Trial:
    name, trials = stored.sweep.name, stored.trials
    remedy = f"choose a complete one from {stored.home.sweep_folder(name)}/trials.parquet"
    if not (trial := next((trial for trial in trials if trial.record.trial == number), None)):
        raise InputError(f"--trial: {name} has no trial {number}; {remedy}")
    if (state := trial.record.outcome.state) != "complete":
        raise InputError(f"--trial: {number} has no model, since its state is {state}; {remedy}")
    return trial
