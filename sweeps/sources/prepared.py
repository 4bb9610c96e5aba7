"""What a sweep's trials start from: its data sets, its backbones from elsewhere, and the user's code."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from hdcnn_core.errors import InputError, UnavailableError
from sweeps.config.settings import Data, Settings
from sweeps.config.sweep import Sweep
from sweeps.engine.store import Artifact, Request, Store, TrialInputs
from sweeps.sources.backbone import prepared_backbone, require_usable_size
from sweeps.sources.backbone_code import BackboneStage
from sweeps.sources.data import Subset
from sweeps.sources.user_code import function_code, study_code, user_functions


@dataclass(frozen=True)
class Sources:
    data: dict[Data, Artifact]
    backbones: dict[tuple[str, bool | str], Artifact | None]
    """By name and pretrained weights."""
    code: dict[str, str] = field(default_factory=dict)
    """The source digest of the user's study, stages and metrics, by import path."""
    functions: dict[str, str] = field(default_factory=dict)
    """The same for each loss and augmentation. Only the trials that use one depend on it."""
    built: list[Artifact] = field(default_factory=list)
    """The data and backbone stages that were not stored yet."""
    left_out: dict[str, Sequence[str]] = field(default_factory=dict)
    """For each source, the files that are no part of its data."""

    @classmethod
    def prepare(cls, sweep: Sweep, subsets: Sequence[Subset], store: Store) -> Self:
        backbones = {pair: _backbone(*pair, store, sweep.has_steps) for pair in sweep.backbones()}
        causes = [artifact and artifact.cause for artifact, _ in backbones.values()]
        if all(causes):  # with others beside it, it is an infeasible point
            raise InputError(causes[0])
        code, functions = study_code(sweep), function_code(sweep)
        data = {subset.data: subset.prepared(store) for subset in subsets}
        sources = cls(
            {section: artifact for section, (artifact, _) in data.items()},
            {pair: artifact for pair, (artifact, _) in backbones.items()},
            code,
            functions,
            [artifact for artifact, new in (*data.values(), *backbones.values()) if artifact and new],
            {subset.data.source: subset.source.left_out for subset in subsets},
        )
        if subsets:  # a dry run prepares no data
            require_usable_size(sweep, sources.of)
        return sources

    def of(self, settings: Settings) -> TrialInputs:
        backbone = self.backbones[settings.model.backbone, settings.model.weights]
        used = {path: self.functions[path] for path in user_functions(settings) if path in self.functions}
        return TrialInputs(self.data[settings.data], backbone, self.code | used)


def _backbone(
    name: str, weights: bool | str, store: Store, is_optional: bool
) -> tuple[Artifact | None, bool]:
    """Steps go on without a backbone that cannot be downloaded. Its trials run once it can be."""
    try:
        return prepared_backbone(name, weights, store)
    except UnavailableError:
        if not is_optional:
            raise
    request = Request(BackboneStage(backbone=name, code="", weights=weights))
    return request.artifact(
        state="infeasible", cause=f"{name} is not cached, and could not be downloaded"
    ), False
