"""Times all finalists and their base nets in one stage."""

from collections.abc import Sequence

from sweeps.config.settings import Settings
from sweeps.dotted import fingerprint
from sweeps.engine.outcome import Outcome
from sweeps.engine.trial_context import Files, TrialContext
from sweeps.stages.shared.net_stage import DeployedModel
from sweeps.stages.timing import TimingStage
from sweeps.studies.hdcnn.costs import zca_costs
from sweeps.studies.hdcnn.pipeline import ModelArtifacts
from sweeps.studies.hdcnn.resampling import final_ensemble

TIMED = ("latency_ms", "base_latency_ms", "peak_memory_bytes")


def time_finalists(finalists: Sequence[tuple[TrialContext, Outcome]]) -> list[Outcome]:
    """Return each finalist's test outcome with new timings, or with the cause if the timing failed."""
    timings = [Outcome() for _ in finalists]

    def measure(_: TrialContext) -> dict[str, float]:
        timings[:] = _timings([trial for trial, _ in finalists])
        return {}

    cause = finalists[0][0].evaluate(measure).cause
    return [
        test.model_copy(
            update={
                "metrics": {name: v for name, v in test.metrics.items() if name not in TIMED}
                | timing.metrics,
                "stages": [key for key in test.stages if key not in test.keys_of(TimingStage.name)]
                + timing.stages,
                "timed_on": timing.timed_on,
                "cause": cause,
            }
        )
        for (_, test), timing in zip(finalists, timings, strict=True)
    ]


def _timings(trials: Sequence[TrialContext]) -> list[Outcome]:
    """A model that several trials share is timed once."""
    models: dict[str, tuple[DeployedModel, Files]] = {}

    def add(model: ModelArtifacts, settings: Settings) -> str:
        deployed = DeployedModel(**model.deployed_fields(settings))
        inputs = {role: file for role, file in model.inputs.items() if role != "splits"}
        name = fingerprint([deployed.model_dump(mode="json"), {n: f.digest for n, f in inputs.items()}])
        models[name] = deployed, inputs
        return name

    entries = []
    for trial in trials:
        members = final_ensemble(trial)
        base = members[0].flat
        entries.append(([add(m.model, trial.settings) for m in members], add(base, trial.settings), base))
    # A worker holds one data set at a time, and the key must not depend on the finalists' order.
    names = sorted(models, key=lambda name: (models[name][1]["data"].digest, name))
    inputs = {f"{n}/{role}": file for n, name in enumerate(names) for role, file in models[name][1].items()}
    stage = trials[0].run(TimingStage(models=tuple(models[name][0] for name in names)), **inputs)
    found, outcomes = dict(zip(names, stage.result["models"], strict=True)), []
    for member_names, base_name, base in entries:
        timed = [found[name] for name in member_names]
        held = sum(t["resident_bytes"] for t in timed) + zca_costs(base.images.get("zca"))["model_bytes"]
        metrics = {
            "latency_ms": sum(t["latency_ms"] for t in timed),
            "base_latency_ms": found[base_name]["latency_ms"],
            "peak_memory_bytes": held + max(t["working_bytes"] for t in timed),
        }
        outcomes.append(Outcome(metrics=metrics, stages=[stage.key], timed_on=stage.result["hardware"]))
    return outcomes
