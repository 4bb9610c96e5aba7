"""The FC study (Basha et al., 2019): which fully connected layers a backbone needs on a data set."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from hdcnn_core.errors import InputError
from sweeps.config.search_checks import check_by_error_alone
from sweeps.config.settings import MAX_HEAD_DEPTH, Settings
from sweeps.config.space import HEAD, Choices, Heads, Space, ends
from sweeps.engine.sampler import Sampler, Screening
from sweeps.engine.trial_context import TrialContext
from sweeps.stages.depth import DepthStage
from sweeps.stages.screen import ScreenStage
from sweeps.stages.shared.guesses import FAVOURED_WIDTH
from sweeps.studies.fc.samplers import GreedySampler, ScreenSampler
from sweeps.studies.hdcnn.pipeline import batch_fields, net_fields, schedule, train
from sweeps.studies.hdcnn.study import HDCNNStudy

if TYPE_CHECKING:
    from sweeps.config.file_model import SweepFile
    from sweeps.config.search_settings import SearchSettings
    from sweeps.config.sweep import Sweep
    from sweeps.report.page import Report
    from sweeps.results.stored import StoredSweep
    from sweeps.sources.data import Subset

SAMPLED_DEPTH = 4
"""The deepest head that the paper tried."""


class FCStudy(HDCNNStudy):
    """Its trials are those of the HD-CNN study without a hierarchy, so the two share base nets."""

    defaults: ClassVar[Mapping[str, Any]] = {"hierarchy": None}
    samplers: ClassVar[Mapping[str, type[Sampler]]] = {"greedy": GreedySampler, "screen": ScreenSampler}
    per = ("model.backbone", "data")

    def trial(self, trial: TrialContext) -> dict[str, float]:
        metrics = super().trial(trial)
        net = net_fields(trial.settings.with_head(()), trial.inputs)
        depth = trial.run(DepthStage(**net | {"model": replace(net["model"], frozen=0)}), data=trial.data)
        return metrics | {"backbone_layers": depth.result["layers"]}

    def screen(self, trial: TrialContext, screening: Screening) -> dict[str, float]:
        """Train the heads briefly on the frozen net that has no head. Their trials share both stages."""
        settings, full = trial.settings, schedule(trial.settings.base, has_head=True)
        trunk = train(trial, settings.with_head(())).flat
        iterations = full.iterations and math.ceil(full.iterations * screening.share)
        stage = ScreenStage(
            **trunk.net,
            **batch_fields(settings, trial.data),
            training=replace(full, epochs=full.epochs * screening.share, iterations=iterations),
            heads=screening.heads,
            head_dropout=settings.model.head_dropout,
            held_out=settings.base.held_out,
        )
        errors = trial.run(stage, **trunk.inputs).result["errors"]
        return {"screened_val_error": errors[screening.heads.index(settings.model.head)]}

    def prepare_search(self, file: SweepFile, space: Space) -> tuple[Space, SearchSettings]:
        """A sweep that names no head searches for one."""
        search, models = file.search, space.dimensions.get("model")
        if models and len({"head" in model for model in ends(models)}) > 1:
            raise InputError(
                "space.model: only some of its values give a head; give each one, or none to search for it"
            )
        sampler, open_head = search.sampler, "head" not in file.model.model_fields_set
        if open_head:
            if not (sampler or search.trials) and all(
                isinstance(d, Choices) for d in space.dimensions.values()
            ):
                sampler = (
                    "screen"
                    if search.by_error_alone and not (search.early_stopping or file.model.frozen)
                    else "greedy"
                )
            depth = search.max_depth or (MAX_HEAD_DEPTH if sampler in self.samplers else SAMPLED_DEPTH)
            space = Space(space.dimensions | {HEAD: Heads(search.max_width, depth)})
        if sampler == "screen":
            check_by_error_alone(search, "search.sampler: screen")
        if sampler in self.samplers:
            if not open_head and (sampler == "greedy" or HEAD not in space.dimensions):
                raise InputError(
                    f"search.sampler: {sampler} chooses the head; leave out {HEAD}, or the sampler"
                )
            if search.trials:
                raise InputError(
                    f"search.trials: {sampler} ends by itself; bound it with search.max_width and max_depth"
                )
        return space, search.model_copy(update={"sampler": sampler})

    def check_settings(self, settings: Settings) -> None:
        super().check_settings(settings)
        for name in ("hierarchy", "finetune", "pq"):
            if getattr(settings, name):
                raise InputError(f"{name}: an fc study trains flat nets; leave it out, or set study: hdcnn")

    def check_sweep(self, sweep: Sweep) -> None:
        super().check_sweep(sweep)
        if sweep.sampler in self.samplers and HEAD in sweep.per:
            raise InputError(f"search.per: {sweep.sampler} compares heads; leave {HEAD} out of it")

    def check_data(self, sweep: Sweep, data_sets: Sequence[Subset]) -> None:
        classes = max(len(subset.classes) for subset in data_sets)
        if isinstance(sweep.space.dimensions.get(HEAD), Heads) and sweep.search.max_width < classes:
            raise InputError(
                f"search.max_width: {sweep.search.max_width} is below the {classes} classes of the data, "
                f"where the widths start; use {classes} or more, or list the heads in space.{HEAD}"
            )

    def assumptions(self, sweep: Sweep, trials: int) -> Iterable[str]:
        if sweep.sampler in self.samplers:
            return [f"one hidden layer of about {FAVOURED_WIDTH} wins, and a second brings no gain"]
        return super().assumptions(sweep, trials)

    def report(self, stored: StoredSweep, rebuild: bool) -> Report:
        from sweeps.studies.fc.report import fc_report

        return fc_report(stored)
