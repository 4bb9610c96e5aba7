"""A trial's model as a self-contained package. The stored files are copied as they are, with no torch."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from hdcnn_core.backbones import LIBRARIES
from hdcnn_core.deploy.description import Description, Member
from hdcnn_core.deploy.own_code import collect_source
from hdcnn_core.deploy.package import Package
from hdcnn_core.errors import InputError
from hdcnn_core.inference.gate import Gate
from sweeps.config.settings import Settings
from sweeps.engine.store import Artifact, DamagedError, Request
from sweeps.engine.trial_context import TrialContext
from sweeps.results.records import Trial
from sweeps.results.stored import StoredSweep
from sweeps.run.trial_job import TrialJob
from sweeps.sources.backbone_code import expected_digest
from sweeps.sources.preprocessing import exported_preprocessing
from sweeps.studies.hdcnn.leaderboard import NetLeaderboard
from sweeps.studies.hdcnn.pipeline import ModelArtifacts, TrainedModel
from sweeps.studies.hdcnn.resampling import final_ensemble, train_ensemble


def package_trial(stored: StoredSweep, trial: Trial) -> Package:
    """Return a complete trial's model. No weights are read until they are asked for."""
    record = trial.record
    figures: dict[str, Any] = {
        "trial": record.trial,
        "metrics": record.metrics,
        "timed_on": record.final and record.final.timed_on,
    }
    if record.outcome.keys_of("folds") and not (record.final and record.final.keys_of("refit")):
        figures["trained_on"] = "the first fold; the validation figures are those of all folds"
    return _package(stored, trial.settings, [member.model for member in _members(stored, trial)], figures)


def package_recommended(stored: StoredSweep) -> Package:
    leaderboard = stored.leaderboard
    assert isinstance(leaderboard, NetLeaderboard)
    if not (leaderboard.choice and leaderboard.recommendation):
        raise InputError(
            f"{stored.sweep.name}: has no complete trial within its constraints; run it, or give --trial"
        )
    trial = leaderboard.choice.model.trial
    if not leaderboard.choice.model.is_base:
        return package_trial(stored, trial)
    # The run that gives this base net a row is still to come, but its weights are stored.
    figures = {
        "trial": None,
        "base_net_of": trial.record.trial,
        "metrics": leaderboard.recommendation.metrics,
        "timed_on": None,
    }
    assert leaderboard.recommended_extra
    return _package(
        stored, leaderboard.recommended_extra.settings, [_members(stored, trial)[0].flat], figures
    )


def _package(
    stored: StoredSweep, settings: Settings, models: list[ModelArtifacts], figures: dict[str, Any]
) -> Package:
    inputs, files = stored.sources.of(settings), dict[str, str]()

    def read(name: str) -> bytes:
        try:
            return stored.store.read(files[name])
        except DamagedError:
            raise _lost(stored) from None

    def named(kind: str, artifact: Artifact) -> str:
        """Name a file by its content, so that a later export never overwrites weights in use."""
        files[name := f"{kind}-{artifact.digest[:16]}.safetensors"] = artifact.digest
        return name

    def member(model: ModelArtifacts) -> Member:
        base, fine = named("base", model.base), {k: named("fine", part) for k, part in model.fine.items()}
        gate = Gate(model.groups, **dict(settings.gating)) if model.groups else Gate()
        frozen = named("backbone", model.images["backbone"]) if settings.model.frozen else None
        return Member(base, model.net.get("shared"), fine, gate, frozen)

    backbone, zca = settings.model.backbone, models[0].images.get("zca")
    code, libraries = (
        collect_source(backbone, expected_digest(inputs.backbone_code, stored.store))
        if inputs.backbone_code
        else ({}, set())
    )
    libraries |= {"torch", *(prefix[:-1] for prefix in LIBRARIES if backbone.startswith(prefix))}
    description = Description(
        classes=tuple(inputs.data.result["classes"]),
        preprocessing=exported_preprocessing(
            settings, inputs, stored.store, named("zca", zca) if zca else None
        ),
        architecture=models[0].net["model"],
        members=tuple(map(member, models)),
        files=files,
        libraries={library: version(library) for library in sorted(libraries)},
        origin={
            "sweep": stored.sweep.name,
            **figures,
            "search": stored.sweep.search.model_dump(mode="json", include={"objectives", "constraints"}),
            "data_digest": inputs.data.digest,
            # A model is handed on, and the paths of the machine that trained it should not be.
            "settings": settings.model_dump(
                mode="json", exclude={"data": {"source"}, "model": {"pretrained"}}
            ),
        },
    )
    return Package(description, read).including(code)


def _members(stored: StoredSweep, trial: Trial) -> list[TrainedModel]:
    """Return the stored model of each member of its ensemble. A finalist's are those that were tested."""
    lost, own, members = _lost(stored), list[TrainedModel](), list[TrainedModel]()
    final = test if (test := trial.record.final) and test.state == "complete" else None

    def find(requests: Sequence[Request]) -> list[Artifact]:
        return [stored.store.find(request.key) or request.artifact(state="failed") for request in requests]

    def look_up(context: TrialContext) -> dict[str, float]:
        own.extend(train_ensemble(context))
        members.extend(final_ensemble(context) if final else own)
        return {}

    if TrialJob(trial.settings, stored.sources.of(trial.settings)).context(find).evaluate(look_up).cause:
        raise lost
    # A stage that was lost and rebuilt may have other weights than were scored.
    for models, outcome, stage in ((own, trial.record.outcome, "outputs"), (members, final, "test")):
        if outcome and not (stage == "test" and members == own):
            scored = [found.inputs for key in outcome.keys_of(stage) if (found := stored.store.find(key))]
            for member in models:
                digests = {name: artifact.digest for name, artifact in member.model.inputs.items()}
                if not any(digests.items() <= inputs.items() for inputs in scored):
                    raise lost
    return members


def _lost(stored: StoredSweep) -> InputError:
    return InputError(
        f"{stored.sweep.name}: this model's weights are damaged or no longer stored; "
        "run the sweep again to rebuild them"
    )
