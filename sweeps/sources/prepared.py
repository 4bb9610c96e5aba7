"""What a sweep's trials start from: its data sets, and its backbones from elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from hdcnn_core.errors import InputError
from sweeps.config.settings import Data, Settings
from sweeps.config.sweep import Sweep
from sweeps.engine.store import Artifact, Store, TrialInputs
from sweeps.sources.backbone import prepared_backbone
from sweeps.sources.data import Subset


@dataclass(frozen=True)
class Sources:
    data: dict[Data, Artifact]
    backbones: dict[tuple[str, bool | str], Artifact | None]
    """By name and pretrained weights."""
    built: list[Artifact] = field(default_factory=list)
    """Those of them that were not stored yet."""
    left_out: dict[str, Sequence[str]] = field(default_factory=dict)
    """For each source, the files that are no part of its data."""

    @classmethod
    def prepare(cls, sweep: Sweep, subsets: Sequence[Subset], store: Store) -> Self:
        backbones = {pair: prepared_backbone(*pair, store) for pair in sweep.backbones()}
        causes = [artifact and artifact.cause for artifact, _ in backbones.values()]
        if all(causes):  # with others beside it, it is an infeasible point
            raise InputError(causes[0])
        data = {subset.data: subset.prepared(store) for subset in subsets}
        return cls(
            {section: artifact for section, (artifact, _) in data.items()},
            {pair: artifact for pair, (artifact, _) in backbones.items()},
            [artifact for artifact, new in (*data.values(), *backbones.values()) if artifact and new],
            {subset.data.source: subset.source.left_out for subset in subsets},
        )

    def of(self, settings: Settings) -> TrialInputs:
        return TrialInputs(
            self.data[settings.data], self.backbones[settings.model.backbone, settings.model.weights]
        )
