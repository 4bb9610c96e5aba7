"""A trial: builds the study's model, or several to average, and adds up what the stages found."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from hdcnn_core.backbones import BACKBONES
from sweeps.config.settings import Settings
from sweeps.dotted import fingerprint
from sweeps.engine.stage_client import Files, Outcome, Runner, StageClient, asking, named_curves
from sweeps.engine.store import Artifact, Curves, TrialInputs
from sweeps.stages import specs
from sweeps.studies.hdcnn.pipeline import ModelArtifacts, TrainedModel, build, net_fields

TRAINING_PASSES = 3
"""A forward and a backward pass, in forward passes."""


def run_trial(settings: Settings, origin: TrialInputs, runner: Runner) -> Outcome:
    """Score these settings on the validation split."""
    with asking(runner) as ask:
        members = [_recounted(member, ask) for member in members_of(settings, origin, ask)]
        scores, costs = [], Counter[str]()
        for member in members:
            outputs, score = _validate(member.model, settings, ask)
            scores.append(score)
            costs.update(_costs(member, settings, outputs, score.result["share_run"]))
        first = members[0]
        costs.update(zca_costs(first.flat.images.get("zca")))
        ask.outcome.counts_zca = settings.model.zca
        errors = _errors(scores, "validation", origin, ask)
        if first.finetune:  # its coarse component is no longer the base net
            errors["base_val_error"] = _validate(first.flat, settings, ask)[1].result["errors"]["val_error"]
        if settings.study == "fc":
            depth = ask.one(specs.DepthSpec(**net_fields(settings.with_head(()), origin)), data=origin.data)
            costs["backbone_layers"] = depth.result["layers"]
        batch = min(
            settings.base.batch_size, sum(origin.data.result["splits"][s] for s in ("fit", "held_out"))
        )
        a_step = TRAINING_PASSES * first.flat.base.result["flops"] * batch
        ask.outcome.metrics, ask.outcome.curves = errors | dict(costs), _curves(first)
        ask.outcome.equal_iterations = max(1, round(costs["train_flops"] / a_step))
    return ask.outcome


def run_repeat(settings: Settings, origin: TrialInputs, runner: Runner) -> Outcome:
    """Score a finalist with another seed, on both splits."""
    outcome = run_trial(settings, origin, runner)
    if outcome.state != "complete":
        return outcome
    final = run_final(settings, origin, runner)
    return final.model_copy(
        update={"metrics": outcome.metrics | final.metrics, "stages": outcome.stages + final.stages}
    )


def run_final(settings: Settings, origin: TrialInputs, runner: Runner) -> Outcome:
    """Score a finalist on the test split."""

    def test(model: ModelArtifacts) -> Artifact:
        spec = specs.FinalSpec(**_deployed(model, settings), keep=settings.ensemble > 1)
        return ask.one(spec, **model.inputs)

    with asking(runner) as ask:
        members = members_of(settings, origin, ask)
        errors = _errors([test(member.model) for member in members], "test", origin, ask)
        if members[0].finetune:
            errors["base_test_error"] = test(members[0].flat).result["errors"]["test_error"]
        ask.outcome.metrics = errors
    return ask.outcome


def run_timing(finalists: Sequence[tuple[Settings, TrialInputs]], runner: Runner) -> list[Outcome]:
    """Time the finalists and their base nets in one stage, and return each finalist's figures.

    A model that several of them have is timed once. If the stage does not complete, no outcome does.
    """
    models: dict[str, tuple[specs.TimedModel, Files]] = {}

    def entered(model: ModelArtifacts, settings: Settings) -> str:
        spec = specs.TimedModel(**_deployed(model, settings))
        name = fingerprint([spec.model_dump(mode="json"), {n: f.digest for n, f in model.inputs.items()}])
        models[name] = spec, model.inputs
        return name

    with asking(runner) as ask:
        entries = []
        for settings, origin in finalists:
            members = members_of(settings, origin, ask)
            base = members[0].flat
            entries.append(([entered(m.model, settings) for m in members], entered(base, settings), base))
        # A worker holds one data set at a time, and the key must not depend on the finalists' order.
        names = sorted(models, key=lambda name: (models[name][1]["data"].digest, name))
        inputs = {
            f"{n}/{role}": file for n, name in enumerate(names) for role, file in models[name][1].items()
        }
        stage = ask.one(specs.TimingSpec(models=tuple(models[name][0] for name in names)), **inputs)
        found, outcomes = dict(zip(names, stage.result["models"], strict=True)), []
        for member_names, base_name, base in entries:
            timings = [found[name] for name in member_names]
            held = (
                sum(t["resident_bytes"] for t in timings) + zca_costs(base.images.get("zca"))["model_bytes"]
            )
            metrics = {
                "latency_ms": sum(timing["latency_ms"] for timing in timings),
                "base_latency_ms": found[base_name]["latency_ms"],
                "peak_memory_bytes": held + max(timing["working_bytes"] for timing in timings),
            }
            outcomes.append(Outcome(metrics=metrics, stages=[stage.key], timed_on=stage.result["hardware"]))
        return outcomes
    return [Outcome(state=ask.outcome.state, cause=ask.outcome.cause)] * len(finalists)


def zca_costs(zca: Artifact | None) -> dict[str, int]:
    """Return what a whitening adds to a model's costs. Its file is a square float32 matrix, and one row."""
    size = zca.size if zca else 0
    return {"flops": 2 * math.isqrt(size // 4) ** 2, "model_bytes": size}


def members_of(settings: Settings, origin: TrialInputs, ask: StageClient) -> list[TrainedModel]:
    seeds = range(settings.seed, settings.seed + settings.ensemble)
    return [build(settings.model_copy(update={"seed": seed}), origin, ask) for seed in seeds]


def _recounted(history: TrainedModel, ask: StageClient) -> TrainedModel:
    """Return the history with true operation counts, where a stored stage may have left out attention."""
    nets, net = [*history.bases, *history.fine.values()], history.model.net
    if net["model"].backbone in BACKBONES or all(specs.COUNTED.items() <= n.result.items() for n in nets):
        return history
    counts = ask.one(specs.FlopsSpec(**net), **replace(history.flat, fine=history.fine).inputs).result

    def counted(artifact: Artifact, name: str) -> Artifact:
        return artifact.model_copy(update={"result": artifact.result | {"flops": counts[name]}})

    return replace(
        history,
        flat=replace(history.flat, base=counted(history.flat.base, "base")),
        bases=[counted(base, "base") for base in history.bases],
        fine={k: counted(part, str(k)) for k, part in history.fine.items()},
    )


def _gating(model: ModelArtifacts, settings: Settings) -> dict[str, Any]:
    return {"groups": model.groups, "beta": None} | (dict(settings.gating) if model.groups else {})


def _deployed(model: ModelArtifacts, settings: Settings) -> dict[str, Any]:
    return model.net | _gating(model, settings) | {"views": model.views}


def _validate(model: ModelArtifacts, settings: Settings, ask: StageClient) -> tuple[Artifact, Artifact]:
    outputs = ask.one(specs.OutputsSpec(**model.net, views=model.views), **model.inputs)
    spec = specs.ScoreSpec(**_gating(model, settings), keep=settings.ensemble > 1)
    return outputs, ask.one(spec, data=model.images["data"], outputs=outputs)


def _errors(
    scores: Sequence[Artifact], split: Literal["validation", "test"], origin: TrialInputs, ask: StageClient
) -> dict[str, float]:
    """Of the members' average. The base net is the first member's."""
    errors = dict(scores[0].result["errors"])
    if len(scores) > 1:
        members = {str(number): score for number, score in enumerate(scores)}
        errors |= ask.one(specs.AverageSpec(split=split), data=origin.data, **members).result["errors"]
    return errors


def _costs(
    history: TrainedModel, settings: Settings, outputs: Artifact, share_run: Sequence[float]
) -> dict[str, Any]:
    base, fine = history.flat.base.result, {k: part.result for k, part in history.fine.items()}

    def components(shares: Sequence[float]) -> float:
        return sum(shares[k] * part["flops"] for k, part in fine.items())

    passes = TRAINING_PASSES * sum(net.images * net.result["flops"] for net in history.bases)
    for part in history.fine.values():  # the shared layers run forward only
        passes += part.images * (base["flops"] + (TRAINING_PASSES - 1) * part.result["flops"])
    if tuned := history.finetune:
        passes += TRAINING_PASSES * tuned.images * (base["flops"] + components(tuned.result["share_run"]))
    views = history.model.views
    crops: dict[str, Any] = (
        dict.fromkeys(("base", "rear"), views) if isinstance(views, int) else outputs.result
    )
    return {
        "params": sum(part["params"] for part in (base, *fine.values())),
        "flops": round(crops["base"] * base["flops"] + crops["rear"] * components(share_run)),
        "model_bytes": base["bytes"] + sum(part.result["bytes"] for part in history.model.fine.values()),
        "components_run": round(sum(share_run), 10),
        "train_flops": float(passes),
    }


def _curves(history: TrainedModel) -> Curves:
    curves = named_curves(history.flat.base)
    if losses := [component.curves["train_loss"] for component in history.fine.values()]:
        curves["fine.train_loss"] = [sum(epoch) / len(epoch) for epoch in zip(*losses, strict=False)]
    if history.finetune:
        curves |= named_curves(history.finetune)
    return curves
