"""Adds up a model's parameters, operations and bytes from the results of its stages."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hdcnn_core.backbones import BACKBONES
from sweeps.engine.outcome import Outcome
from sweeps.engine.store import Artifact, Store
from sweeps.engine.trial_context import TrialContext
from sweeps.stages.flops import FlopsStage
from sweeps.stages.shared.net_stage import COUNTED
from sweeps.stages.shared.tasks import TRAINING_PASSES
from sweeps.stages.zca import ZCAStage
from sweeps.studies.hdcnn.pipeline import TrainedModel


def model_costs(trained: TrainedModel, outputs: Artifact, share_run: Sequence[float]) -> dict[str, Any]:
    """Return the cost metrics. `share_run` is the fraction of images that each component runs on."""
    base, fine = trained.flat.base.result, {k: part.result for k, part in trained.fine.items()}

    def components(shares: Sequence[float]) -> float:
        return sum(shares[k] * part["flops"] for k, part in fine.items())

    passes = TRAINING_PASSES * sum(net.images * trained_flops(net) for net in trained.bases)
    unfrozen = trained_flops(trained.flat.base)
    for part in trained.fine.values():  # the shared layers run forward only
        passes += part.images * (unfrozen + (TRAINING_PASSES - 1) * part.result["flops"])
    if tuned := trained.finetune:
        passes += TRAINING_PASSES * tuned.images * (unfrozen + components(tuned.result["share_run"]))
    views = trained.model.views
    crops: dict[str, Any] = {"base": views, "rear": views} if isinstance(views, int) else outputs.result
    return {
        "params": sum(part["params"] for part in (base, *fine.values())),
        "flops": round(crops["base"] * base["flops"] + crops["rear"] * components(share_run)),
        "model_bytes": base["bytes"] + sum(part.result["bytes"] for part in trained.model.fine.values()),
        "components_run": round(sum(share_run), 10),
        "train_flops": float(passes),
    }


def trained_flops(base: Artifact) -> float:
    """Return a base net's operations per image, without its frozen layers, whose output trials share."""
    return float(base.result["flops"] - base.result.get("frozen_flops", 0))


def zca_costs(zca: Artifact | None) -> dict[str, int]:
    """Return what a whitening adds to a model's costs. Its file is a square float32 matrix, and one row."""
    size = zca.size if zca else 0
    return {"flops": 2 * math.isqrt(size // 4) ** 2, "model_bytes": size}


def with_zca_costs(outcome: Outcome, store: Store) -> Outcome:
    """Add the whitening's operations and bytes to an outcome of release 0.5 or earlier."""
    key = next(iter(outcome.keys_of(ZCAStage.name)), None)
    if not key or outcome.counts_zca or outcome.state != "complete" or not (zca := store.find(key)):
        return outcome
    added = {name: outcome.metrics[name] + cost for name, cost in zca_costs(zca).items()}
    return outcome.model_copy(update={"metrics": outcome.metrics | added, "counts_zca": True})


def recounted(trial: TrialContext, trained: TrainedModel) -> TrainedModel:
    """Return the model with true operation counts, where a stored stage may have left out attention."""
    nets, net = [*trained.bases, *trained.fine.values()], trained.model.net
    if net["model"].backbone in BACKBONES or all(COUNTED.items() <= n.result.items() for n in nets):
        return trained
    counts = trial.run(FlopsStage(**net), **replace(trained.flat, fine=trained.fine).inputs).result

    def counted(artifact: Artifact, name: str) -> Artifact:
        return artifact.model_copy(update={"result": artifact.result | {"flops": counts[name]}})

    return replace(
        trained,
        flat=replace(trained.flat, base=counted(trained.flat.base, "base")),
        bases=[counted(base, "base") for base in trained.bases],
        fine={k: counted(part, str(k)) for k, part in trained.fine.items()},
    )
