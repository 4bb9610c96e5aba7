"""The HD-CNN study (Yan et al., 2015): a base net, a class hierarchy, and a fine component per group."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from hdcnn_core.errors import InputError
from sweeps.config.metrics import METRICS
from sweeps.config.settings import MAX_WIDTH, Settings
from sweeps.config.space import Interval, Steps
from sweeps.dotted import fingerprint, within
from sweeps.engine.outcome import Outcome
from sweeps.engine.sampler import Screening
from sweeps.engine.store import Store, stage_of
from sweeps.engine.study import Study
from sweeps.engine.trial_context import TrialContext
from sweeps.stages.average import AverageStage
from sweeps.stages.base import BaseStage
from sweeps.stages.compress import CompressStage
from sweeps.stages.confusion import ConfusionStage
from sweeps.stages.depth import DepthStage
from sweeps.stages.features import FeaturesStage
from sweeps.stages.final_test import FinalTestStage
from sweeps.stages.fine import FineStage
from sweeps.stages.finetune import FinetuneStage
from sweeps.stages.flops import FlopsStage
from sweeps.stages.folds import FoldsStage
from sweeps.stages.hierarchy import HierarchyStage
from sweeps.stages.outputs import OutputsStage
from sweeps.stages.pool import PoolStage
from sweeps.stages.rank import RankStage
from sweeps.stages.refit import RefitStage
from sweeps.stages.score import ScoreStage
from sweeps.stages.screen import ScreenStage
from sweeps.stages.shared.scoring import more_metrics
from sweeps.stages.timing import TimingStage
from sweeps.stages.zca import ZCAStage
from sweeps.studies.hdcnn import evaluation, timing
from sweeps.studies.hdcnn.controls import CONTROLS
from sweeps.studies.hdcnn.costs import with_zca_costs
from sweeps.studies.hdcnn.given_groups import check_hierarchies

if TYPE_CHECKING:
    from hdcnn_core.deploy.package import Package
    from sweeps.config.sweep import Sweep
    from sweeps.report.page import Report
    from sweeps.results.leaderboard import Leaderboard
    from sweeps.results.records import Trial
    from sweeps.results.stored import StoredSweep
    from sweeps.sources.data import Subset

UNSHARED = {
    "hierarchy": "most trials train components of their own",
    "fine": "each trial trains its own components",
    "finetune": "each trial is fine-tuned by itself",
    "pq": "each trial compresses and runs its own components",
    "gating": None,
}
"""What sweeping a range costs in each section. In any other, it costs the whole pipeline."""


class HDCNNStudy(Study):
    """Trial drivers import this class, so its methods import what only the job's driver needs."""

    stages = (
        ZCAStage,
        FoldsStage,
        RefitStage,
        FeaturesStage,
        RankStage,
        BaseStage,
        DepthStage,
        FlopsStage,
        ScreenStage,
        ConfusionStage,
        HierarchyStage,
        FineStage,
        FinetuneStage,
        CompressStage,
        OutputsStage,
        ScoreStage,
        AverageStage,
        PoolStage,
        FinalTestStage,
        TimingStage,
    )
    metrics = METRICS
    sections = (
        *("augment", "model", "base", "hierarchy", "fine", "finetune"),
        *("pq", "compression", "gating", "score", "ensemble"),
    )
    defaults: ClassVar[Mapping[str, Any]] = {}
    controls = CONTROLS
    resamples = True

    def trial(self, trial: TrialContext) -> dict[str, float]:
        return evaluation.validate(trial, more_metrics(self.metrics))

    def test(self, trial: TrialContext) -> dict[str, float]:
        return evaluation.test(trial, more_metrics(self.metrics))

    def ranks_on_sample(self, settings: Settings) -> bool:
        return settings.model.frozen == "all"

    def screen(self, trial: TrialContext, screening: Screening) -> dict[str, float]:
        return evaluation.score_on_sample(trial, screening.images)

    def needs_timing(self, tests: Sequence[Outcome]) -> bool:
        """Latencies compare only if one and the same timing gave them all."""
        timings = {tuple(test.keys_of(TimingStage.name)) for test in tests}
        return len(timings) > 1 or not all(timings)

    def time(self, finalists: Sequence[tuple[TrialContext, Outcome]]) -> list[Outcome]:
        return timing.time_finalists(finalists)

    def check_settings(self, settings: Settings) -> None:
        model, base = settings.model, settings.base
        for name, given in (("model.frozen", model.frozen), ("base.warm_start", base.warm_start)):
            if given and not model.weights:
                raise InputError(f"{name}: needs pretrained weights; take a timm/ model, or leave it out")
            if given and model.zca:
                raise InputError(
                    f"{name}: pretrained layers cannot take whitened images; leave out model.zca"
                )
        if base.optimizer == "lda" and (model.frozen != "all" or model.head):
            raise InputError(
                "base.optimizer: lda fits a linear head; it needs model.frozen: true and model.head: []"
            )
        if base.optimizer == "lda" and settings.ensemble > 1 and not settings.hierarchy:
            raise InputError("ensemble: lda gives every member the same head; leave out one of the two")
        if settings.score.views == "dense" and (model.frozen or model.size):
            raise InputError(
                "score.views: dense views cannot go with model.frozen or model.size; take 1, 2 or 10"
            )

    def check_sweep(self, sweep: Sweep) -> None:
        if "double_width" in sweep.controls and any(
            2 * s.model.width > MAX_WIDTH for s in sweep.extremes("model")
        ):
            raise InputError(f"controls: double_width needs a model.width of at most {MAX_WIDTH // 2}")

    def check_data(self, sweep: Sweep, data_sets: Sequence[Subset]) -> None:
        check_hierarchies(filter(None, (s.hierarchy for s in sweep.extremes("hierarchy"))), data_sets)

    def warnings(self, sweep: Sweep) -> Iterable[str]:
        dimensions = sweep.space.dimensions
        for settings in sweep.extremes("augment"):
            a = settings.augment
            is_augmented = a.scale > 1 or a.cutout or a.rotate or a.color or a.vertical or a.custom
            if settings.model.frozen and is_augmented and a.copies == 1:
                yield "a frozen net's first copy of an image is not augmented; raise augment.copies"
                break
        if len(dimensions) < 2 or not any(settings.hierarchy for settings in sweep.extremes("hierarchy")):
            return
        for name, dimension in dimensions.items():
            if isinstance(dimension, Interval | Steps) and dimension.size > sweep.budget:
                costs = (cost for section, cost in UNSHARED.items() if within(name, section))
                if cost := next(costs, "each trial trains its own base net, and shares no stage after it"):
                    yield f"space.{name} is a range, so {cost}; list a few values instead"

    def assumptions(self, sweep: Sweep, trials: int) -> Iterable[str]:
        if sweep.has_steps:
            return ["the largest backbone wins; a run chooses its steps by the pace that it measures"]
        return ["a new trial wins, and of those the one with the most components"] if trials > 1 else []

    def upgrade(self, outcome: Outcome, store: Store) -> Outcome:
        return with_zca_costs(outcome, store)

    def leaderboard(self, stored: StoredSweep) -> Leaderboard:
        from sweeps.studies.hdcnn.leaderboard import NetLeaderboard

        return NetLeaderboard(stored)

    def report(self, stored: StoredSweep, rebuild: bool) -> Report:
        from sweeps.studies.hdcnn.report.page import hdcnn_report

        return hdcnn_report(stored, rebuild)

    def compare(self, sweeps: Sequence[StoredSweep]) -> str | None:
        from sweeps.studies.hdcnn.report.comparison import comparison_page

        return comparison_page(sweeps) if all(isinstance(s.sweep.study, HDCNNStudy) for s in sweeps) else None

    def package(self, stored: StoredSweep, trial: Trial | None) -> Package:
        from sweeps.studies.hdcnn.packaging import package_recommended, package_trial

        return package_trial(stored, trial) if trial else package_recommended(stored)

    def model_identity(self, outcome: Outcome) -> str:
        """The keys of these stages stand for the class names, the weights and views, and the gate."""
        return fingerprint([key for key in outcome.stages if stage_of(key) in ("data", "outputs", "score")])
