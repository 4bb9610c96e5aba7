"""A trial's model as a self-contained package. The stored files are copied as they are, with no torch."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hdcnn_core.backbones import LIBRARIES
from hdcnn_core.deploy.description import Description, Member
from hdcnn_core.deploy.own_code import collect_source
from hdcnn_core.deploy.package import Package
from hdcnn_core.errors import InputError
from hdcnn_core.inference.gate import Gate
from hdcnn_core.paths import user_path
from sweeps.config.settings import Settings
from sweeps.engine.home import Home
from sweeps.engine.stage_client import StageClient
from sweeps.engine.store import Artifact, DamagedError, Request
from sweeps.results.records import Trial
from sweeps.results.stored import StoredSweep
from sweeps.results.variants import base_net_row
from sweeps.sources.backbone_code import expected_digest
from sweeps.sources.preprocessing import exported_preprocessing
from sweeps.stages.specs import OutputsSpec
from sweeps.studies.hdcnn.evaluation import members_of
from sweeps.studies.hdcnn.pipeline import ModelArtifacts, TrainedModel


def export(
    name: str,
    out: str | Path,
    *,
    trial: int | None = None,
    onnx: bool = False,
    home: str | Path | None = None,
    project: str | Path | None = None,
) -> Description:
    """Write a sweep's recommended model, or this trial's, to a folder, as `hdsweep export` does.

    `project` chooses among the projects that have a sweep of this name.
    """
    stored = StoredSweep.open(Home.open(home), name, project)
    package = _recommended(stored) if trial is None else packaged(stored, _numbered(stored, trial))
    if onnx:
        from hdcnn_core.deploy.onnx_file import with_onnx  # it needs torch

        package = with_onnx(package)
    package.write(user_path(out))
    return package.description


def packaged(stored: StoredSweep, trial: Trial) -> Package:
    """Return a complete trial's model. No weights are read until they are asked for."""
    record = trial.record
    figures = {
        "trial": record.trial,
        "metrics": figures_of(trial),
        "timed_on": record.final and record.final.timed_on,
    }
    return _package(stored, trial.settings, [member.model for member in _members(stored, trial)], figures)


def _recommended(stored: StoredSweep) -> Package:
    leaderboard = stored.leaderboard
    if not (leaderboard.choice and leaderboard.recommendation):
        raise InputError(
            f"{stored.sweep.name}: has no complete trial within its constraints; run it, or give --trial"
        )
    trial = leaderboard.choice.model.trial
    if not leaderboard.choice.model.is_base:
        return packaged(stored, trial)
    # The run that gives this base net a row is still to come, but its weights are stored.
    figures = {
        "trial": None,
        "base_net_of": trial.record.trial,
        "metrics": leaderboard.recommendation.metrics,
        "timed_on": None,
    }
    settings = base_net_row(stored.sweep, stored.ledger, trial).settings
    return _package(stored, settings, [_members(stored, trial)[0].flat], figures)


def _package(
    stored: StoredSweep, settings: Settings, models: list[ModelArtifacts], figures: dict[str, Any]
) -> Package:
    origin, files = stored.sources.of(settings), dict[str, str]()

    def read(name: str) -> bytes:
        try:
            return stored.store.read(files[name])
        except DamagedError:
            raise _lost(stored) from None

    def named(kind: str, artifact: Artifact) -> str:
        """By content, so that a later export to the same folder never writes over weights in use."""
        files[name := f"{kind}-{artifact.digest[:16]}.safetensors"] = artifact.digest
        return name

    def member(model: ModelArtifacts) -> Member:
        base, fine = named("base", model.base), {k: named("fine", part) for k, part in model.fine.items()}
        gate = Gate(model.groups, **dict(settings.gating)) if model.groups else Gate()
        return Member(base, model.net.get("shared"), fine, gate)

    backbone, zca = settings.model.backbone, models[0].images.get("zca")
    code, libraries = (
        collect_source(backbone, expected_digest(origin.code, stored.store)) if origin.code else ({}, set())
    )
    libraries |= {"torch", *(prefix[:-1] for prefix in LIBRARIES if backbone.startswith(prefix))}
    description = Description(
        classes=tuple(origin.data.result["classes"]),
        preprocessing=exported_preprocessing(
            settings, origin, stored.store, named("zca", zca) if zca else None
        ),
        architecture=models[0].net["model"],
        members=tuple(map(member, models)),
        files=files,
        libraries={library: version(library) for library in sorted(libraries)},
        origin={
            "sweep": stored.sweep.name,
            **figures,
            "search": stored.sweep.search.model_dump(mode="json", include={"objectives", "constraints"}),
            "data_digest": origin.data.digest,
            # A model is handed on, and the paths of the machine that trained it should not be.
            "settings": settings.model_dump(
                mode="json", exclude={"data": {"source"}, "model": {"pretrained"}}
            ),
        },
    )
    return Package(description, read).including(code)


def figures_of(trial: Trial) -> dict[str, float]:
    return trial.record.outcome.metrics | (trial.record.final.metrics if trial.record.final else {})


def _numbered(stored: StoredSweep, number: int) -> Trial:
    name, trials = stored.sweep.name, stored.trials
    remedy = f"choose a complete one from {stored.home.kept(name)}/trials.parquet"
    if not (trial := next((trial for trial in trials if trial.record.trial == number), None)):
        raise InputError(f"--trial: {name} has no trial {number}; {remedy}")
    if (state := trial.record.outcome.state) != "complete":
        raise InputError(f"--trial: {number} has no model, since its state is {state}; {remedy}")
    return trial


def _members(stored: StoredSweep, trial: Trial) -> list[TrainedModel]:
    """One for each member of its ensemble."""
    settings, store = trial.settings, stored.store
    lost = _lost(stored)

    def find(requests: Sequence[Request]) -> list[Artifact]:
        found = [artifact for request in requests if (artifact := store.find(request.key))]
        if len(found) < len(requests) or any(artifact.state != "complete" for artifact in found):
            raise lost
        return found

    members = members_of(settings, stored.sources.of(settings), StageClient(find))
    # A stage that was lost and rebuilt may have other weights than were scored.
    for model in (member.model for member in members):
        digests = {name: artifact.digest for name, artifact in model.inputs.items()}
        scored = Request(OutputsSpec(**model.net, views=model.views), digests)
        if scored.key not in trial.record.outcome.stages:
            raise lost
    return members


def _lost(stored: StoredSweep) -> InputError:
    return InputError(
        f"{stored.sweep.name}: this model's weights are damaged or no longer stored; "
        "run the sweep again to rebuild them"
    )
