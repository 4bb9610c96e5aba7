"""What a sweep's trials start from: its data sets, and its backbones from elsewhere."""

from collections.abc import Sequence

from hdcnn_core.errors import InputError
from sweeps.settings import Data, Settings
from sweeps.stages.backbone import prepared_backbone
from sweeps.stages.data import Subset
from sweeps.store import Artifact, Origin, Store
from sweeps.sweep import Sweep


class Sources:
    def __init__(self, sweep: Sweep, subsets: Sequence[Subset], store: Store) -> None:
        backbones = {pair: prepared_backbone(*pair, store) for pair in sweep.backbones()}
        causes = [artifact and artifact.cause for artifact, _ in backbones.values()]
        if all(causes):  # with others beside it, it is an infeasible point
            raise InputError(causes[0])
        data = {subset.data: subset.prepared(store) for subset in subsets}
        self.data: dict[Data, Artifact] = {section: artifact for section, (artifact, _) in data.items()}
        self.left_out = {subset.data.source: subset.source.left_out for subset in subsets}
        self._backbones = {pair: artifact for pair, (artifact, _) in backbones.items()}
        self.built = [artifact for artifact, new in (*data.values(), *backbones.values()) if artifact and new]

    def of(self, settings: Settings) -> Origin:
        return Origin(
            self.data[settings.data], self._backbones[settings.model.backbone, settings.model.weights]
        )
