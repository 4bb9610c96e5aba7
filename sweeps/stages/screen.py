"""Trains several heads at once on the frozen features of a base net that has no head."""

from typing import TYPE_CHECKING

from sweeps.config.settings import Head
from sweeps.engine.estimate import Estimate, EstimateContext
from sweeps.engine.stage import StageOutput
from sweeps.stages.shared import guesses
from sweeps.stages.shared.net_stage import TrainingStage
from sweeps.stages.shared.tasks import ForwardPass, Net

if TYPE_CHECKING:
    from sweeps.engine.context import StageContext
    from sweeps.stages.shared.net_profile import Cost


class ScreenStage(TrainingStage):
    name, stores_model = "screen", False

    heads: tuple[Head, ...]
    head_dropout: float
    held_out: bool

    @property
    def splits(self) -> list[str]:
        return ["fit", "held_out"] if self.held_out else ["fit"]

    def build(self, context: StageContext) -> StageOutput:
        import torch
        from torch import nn

        from hdcnn_core.inference.fusion import fused
        from hdcnn_core.inference.hdcnn import HDCNN
        from hdcnn_core.inference.metrics import error
        from hdcnn_core.models.heads import hidden_layers
        from hdcnn_core.models.nets import Component
        from hdcnn_core.training.loop import supervised_loss

        loader = self.load(context)
        images, validation, trunk = loader.images(*self.splits), loader.images("validation"), loader.base()
        width, classes = trunk.rear.classifier.in_features, trunk.rear.classifier.out_features
        trunk.cut(trunk.blocks)
        heads: dict[int, Component] = {}
        torch.manual_seed(self.seed)
        for number, head in enumerate(self.heads):
            hidden = nn.Sequential(*hidden_layers(width, head, self.head_dropout))
            heads[number] = context.compute.place(Component(hidden, nn.Linear([width, *head][-1], classes)))
        loss = supervised_loss(heads.values(), self.training, frozen=trunk.shared)
        with fused(trunk.trunk):
            curves = loader.train(nn.ModuleList(heads.values()), loss, images)
        _, *found = loader.evaluate(HDCNN(trunk, heads, context.compute).outputs, validation, 1)
        return StageOutput(
            result={"errors": [error(each, validation.labels) for each in found]}, curves=curves
        )

    def estimate(self, context: EstimateContext) -> Estimate:
        work, seen = self.training_work(context, context.data.count(*self.splits))
        work.append((ForwardPass(self.profile(context), 1), context.data.count("validation")))
        return Estimate({"errors": [guesses.error(head, 0) for head in self.heads]}, work=work, images=seen)

    def step_cost(self, net: Net) -> tuple[int, Cost]:
        from sweeps.stages.shared.net_profile import Cost, dense

        heads = (dense([net.profile.features, *head, net.classes]) for head in self.heads)
        return net.profile.whole(net.classes).flops, sum(heads, Cost())
