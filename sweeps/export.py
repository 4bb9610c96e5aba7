"""A trial's model as a self-contained package. The stored files are copied as they are, with no torch."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from hdcnn_core.backbones import LIBRARIES
from hdcnn_core.deploy.description import Description, Member
from hdcnn_core.deploy.own_code import gathered
from hdcnn_core.deploy.package import Package
from hdcnn_core.errors import InputError
from hdcnn_core.gate import Gate
from hdcnn_core.paths import user_path
from sweeps.asking import Asker
from sweeps.home import Home
from sweeps.preprocessing import exported_preprocessing
from sweeps.ranking import rank
from sweeps.records import Trial
from sweeps.stages.specs import OutputsSpec
from sweeps.store import Artifact, Request
from sweeps.stored import StoredSweep
from sweeps.study import Model
from sweeps.trial import members_of


def export(
    name: str,
    out: str | Path,
    *,
    trial: int | None = None,
    onnx: bool = False,
    home: str | Path | None = None,
) -> Description:
    """Write the model of a sweep's best trial, or of this one, to a folder, as `hdsweep export` does."""
    stored = StoredSweep.open(Home.open(home), name)
    package = packaged(stored, _chosen(stored, trial))
    if onnx:
        from hdcnn_core.deploy.onnx_file import with_onnx  # it needs torch

        package = with_onnx(package)
    package.write(user_path(out))
    return package.description


def packaged(stored: StoredSweep, trial: Trial) -> Package:
    """No weights are read until they are asked for."""
    settings, origin, store = trial.settings, stored.sources.of(trial.settings), stored.store
    models, files = _models(stored, trial), dict[str, str]()

    def named(kind: str, artifact: Artifact) -> str:
        """By content, so that a later export to the same folder never writes over weights in use."""
        files[name := f"{kind}-{artifact.digest[:16]}.safetensors"] = artifact.digest
        return name

    def member(model: Model) -> Member:
        base, fine = named("base", model.base), {k: named("fine", part) for k, part in model.fine.items()}
        gate = Gate(model.groups, **dict(settings.gating)) if model.groups else Gate()
        return Member(base, model.net.get("shared"), fine, gate)

    backbone, zca = settings.model.backbone, models[0].images.get("zca")
    code, libraries = gathered(backbone, origin.code) if origin.code else ({}, set())
    libraries |= {"torch", *(prefix[:-1] for prefix in LIBRARIES if backbone.startswith(prefix))}
    record = trial.record
    description = Description(
        classes=tuple(origin.data.result["classes"]),
        preprocessing=exported_preprocessing(settings, origin, store, named("zca", zca) if zca else None),
        architecture=models[0].net["model"],
        members=tuple(map(member, models)),
        files=files,
        libraries={library: version(library) for library in sorted(libraries)},
        origin={
            "sweep": stored.sweep.name,
            "trial": record.trial,
            "metrics": figures_of(trial),
            "timed_on": record.final.timed_on if record.final else None,
            "data_digest": record.data_digest,
            # A model is handed on, and the paths of the machine that trained it should not be.
            "settings": settings.model_dump(
                mode="json", exclude={"data": {"source"}, "model": {"pretrained"}}
            ),
        },
    )
    return Package(description, lambda name: store.read(files[name])).including(code)


def figures_of(trial: Trial) -> dict[str, float]:
    return trial.record.outcome.metrics | (trial.record.final.metrics if trial.record.final else {})


def _chosen(stored: StoredSweep, number: int | None) -> Trial:
    name, trials = stored.sweep.name, stored.trials
    if number is None:
        if not (ranked := rank(trials, stored.sweep.search)):
            raise InputError(f"{name}: has no complete trial within its constraints; run it, or give --trial")
        return ranked[0]
    remedy = f"choose a complete one from {stored.home.kept(name)}/trials.parquet"
    if not (trial := next((trial for trial in trials if trial.record.trial == number), None)):
        raise InputError(f"--trial: {name} has no trial {number}; {remedy}")
    if (state := trial.record.outcome.state) != "complete":
        raise InputError(f"--trial: {number} has no model, since its state is {state}; {remedy}")
    return trial


def _models(stored: StoredSweep, trial: Trial) -> list[Model]:
    """One for each member of its ensemble."""
    settings, store = trial.settings, stored.store
    lost = InputError(
        f"{stored.sweep.name}: the weights of trial {trial.record.trial} are no longer stored; "
        "run the sweep under another name to rebuild them"
    )

    def find(requests: Sequence[Request]) -> list[Artifact]:
        found = [artifact for request in requests if (artifact := store.find(request.key))]
        if len(found) < len(requests) or any(artifact.state != "complete" for artifact in found):
            raise lost
        return found

    models = [member.model for member in members_of(settings, stored.sources.of(settings), Asker(find))]
    for model in models:  # a stage that was lost and rebuilt may have other weights than were scored
        digests = {name: artifact.digest for name, artifact in model.inputs.items()}
        scored = Request(OutputsSpec(**model.net, views=model.views), digests)
        if scored.key not in trial.record.outcome.stages:
            raise lost
    return models
