"""A trial of the HD-CNN study: plain calls that ask for stages. It computes nothing itself."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from sweeps.settings import Settings, Training
from sweeps.stages import specs
from sweeps.store import Artifact, Curves, Request, State, stage_of

Runner = Callable[[Sequence[Request]], list[Artifact]]
"""Finds or builds stages, in parallel where it can."""


class Outcome(BaseModel):
    state: State = "complete"
    cause: str | None = None
    metrics: dict[str, int | float] = {}
    curves: Curves = {}
    stages: list[str] = []
    """The key of each stage that was asked for."""


def run_trial(settings: Settings, data: Artifact, runner: Runner) -> Outcome:
    """Score these settings on the validation split."""
    return _Trial(settings, data, runner).attempt(_Trial.validate)


def run_final(settings: Settings, data: Artifact, runner: Runner) -> Outcome:
    """Score a finalist on the test split."""
    return _Trial(settings, data, runner).attempt(_Trial.test)


class _Stopped(Exception):
    """A stage did not complete, so the trial cannot go on."""


@dataclass(frozen=True)
class _Model:
    base: Artifact
    groups: specs.Groups
    trained: dict[int, Artifact]
    """Fine components, by the index of their group. A group of one class has none."""
    deployed: dict[int, Artifact]
    """The same, compressed if the trial asks for that."""


class _Trial:
    def __init__(self, settings: Settings, data: Artifact, runner: Runner) -> None:
        self.settings, self.data, self.runner = settings, data, runner
        self.outcome = Outcome(stages=[data.key])

    def build(self) -> _Model:
        """Algorithm 1, steps 1.1 and 1.2, then compression."""
        s, data = self.settings, self.data
        flip = data.result["mirror"] if s.augment.flip is None else s.augment.flip
        shared: dict[str, Any] = {"model": s.model, "flip": flip, "seed": s.seed}

        base = self.one(specs.BaseSpec(training=_schedule(s.base), **shared), data=data)
        confusion = self.one(specs.ConfusionSpec(model=s.model), data=data, base=base)
        hierarchy = self.one(specs.HierarchySpec(**dict(s.hierarchy), seed=s.seed), confusion=confusion)
        groups = hierarchy.result["groups"]
        deployed = trained = self.each(
            (
                k,
                specs.FineSpec(classes=group, training=_schedule(s.fine), **shared),
                {"data": data, "base": base},
            )
            for k, group in enumerate(groups)
            if len(group) > 1
        )
        if s.pq:
            spec = specs.CompressSpec(pq=s.pq, seed=s.seed)
            deployed = self.each((k, spec, {"component": component}) for k, component in trained.items())
        return _Model(base, groups, trained, deployed)

    def validate(self) -> None:
        s, model = self.settings, self.build()
        outputs = self.one(specs.OutputsSpec(model=s.model, views=s.score.views), **self.inputs(model))
        score = self.one(
            specs.ScoreSpec(groups=model.groups, beta=s.gating.beta), data=self.data, outputs=outputs
        )

        share_run = score.result["share_run"]
        fine_flops = sum(share_run[k] * component.result["flops"] for k, component in model.trained.items())
        self.outcome.metrics = score.result["errors"] | {
            "params": sum(part.result["params"] for part in (model.base, *model.trained.values())),
            "flops": round(s.score.views * (model.base.result["flops"] + fine_flops)),
            "model_bytes": sum(part.result["bytes"] for part in (model.base, *model.deployed.values())),
            "components_run": round(sum(share_run), 10),
        }
        self.outcome.curves = {f"base.{name}": curve for name, curve in model.base.curves.items()}
        if losses := [component.curves["train_loss"] for component in model.trained.values()]:
            self.outcome.curves["fine.train_loss"] = [sum(e) / len(e) for e in zip(*losses, strict=False)]

    def test(self) -> None:
        s, model = self.settings, self.build()
        spec = specs.FinalSpec(model=s.model, groups=model.groups, beta=s.gating.beta, views=s.score.views)
        self.outcome.metrics = self.one(spec, **self.inputs(model)).result["errors"]

    def attempt(self, work: Callable[["_Trial"], None]) -> Outcome:
        try:
            work(self)
        except _Stopped as stopped:
            [artifact] = stopped.args
            self.outcome.state, self.outcome.cause = (
                artifact.state,
                f"{stage_of(artifact.key)}: {artifact.cause}",
            )
        return self.outcome

    def inputs(self, model: _Model) -> dict[str, Artifact]:
        return {"data": self.data, "base": model.base} | {str(k): part for k, part in model.deployed.items()}

    def one(self, spec: specs.Spec, **inputs: Artifact) -> Artifact:
        return self.each([(0, spec, inputs)])[0]

    def each(self, wanted: Iterable[tuple[int, specs.Spec, dict[str, Artifact]]]) -> dict[int, Artifact]:
        requests = {
            index: Request(spec, {name: artifact.digest for name, artifact in inputs.items()})
            for index, spec, inputs in wanted
        }
        artifacts = self.runner(list(requests.values()))
        self.outcome.stages += [artifact.key for artifact in artifacts]
        for artifact in artifacts:
            if artifact.state != "complete":
                raise _Stopped(artifact)
        return dict(zip(requests, artifacts, strict=True))


def _schedule(training: Training) -> Training:
    """Where iterations take the place of epochs, the epochs must not reach a key."""
    unused: dict[str, Any] = {"epochs": 1} if training.iterations else {}
    return Training(**dict(training) | unused)
