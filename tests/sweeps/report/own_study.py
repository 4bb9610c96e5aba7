"""A user's study with no built-in stage: a linear classifier on pixels, with a maximised metric."""

import torch
from torch.nn import functional

from sweeps.api import FrozenModel, InfeasibleError, Metric, Stage, StageOutput, Study

HOSTILE = "</text></svg><h1><script>window.ran = 1</script>"


def pixels(context, split, size):
    return functional.adaptive_avg_pool2d(torch.cat(list(context.images(split))), size).flatten(1)


class Fit(Stage):
    name = "fit"
    size: int
    lr: float

    def build(self, context):
        if self.lr < 0:
            raise InfeasibleError(f"negative {HOSTILE}")
        x, y, losses = pixels(context, "fit", self.size), context.labels("fit"), []
        weights = torch.zeros(x.shape[1], 10, requires_grad=True)
        for _ in range(8):
            losses.append(loss := functional.cross_entropy(x @ weights, y))
            weights = weights - self.lr * torch.autograd.grad(loss, weights)[0]
        return StageOutput(
            {"weights": weights.detach()}, curves={"loss (nats)": [loss.item() for loss in losses]}
        )


class Accuracy(Stage):
    name = "accuracy"
    size: int
    split: str

    def build(self, context):
        logits = pixels(context, self.split, self.size) @ context.tensors("model")["weights"]
        return StageOutput(
            result={"accuracy": (logits.argmax(1) == context.labels(self.split)).double().mean().item()}
        )


class Untested(Study):
    stages = (Fit, Accuracy)
    metrics = (
        Metric("val_accuracy", format="{:.1%}".format, maximize=True),
        Metric("inputs", f"inputs {HOSTILE}", "{:d}".format, integer=True),
    )

    class Params(FrozenModel):
        size: int = 4
        lr: float = 1.0
        remark: str = ""

    def trial(self, trial):
        return {"val_accuracy": self.accuracy(trial, "validation"), "inputs": trial.params.size**2}

    def accuracy(self, trial, split):
        size = trial.params.size
        model = trial.run(Fit(size=size, lr=trial.params.lr), data=trial.data)
        return trial.run(Accuracy(size=size, split=split), model=model, data=trial.data).result["accuracy"]


class Linear(Untested):
    def test(self, trial):
        return {"test_accuracy": self.accuracy(trial, "test")}
