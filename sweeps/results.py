"""Ranks a sweep's trials, and writes `trials.parquet` and `summary.json`."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sweeps.dotted import canonical, text
from sweeps.files import Folder
from sweeps.records import Trial
from sweeps.settings import SearchSettings
from sweeps.stages.specs import VERSIONS
from sweeps.store import Artifact, stage_of
from sweeps.sweep import Sweep

ERRORS = ("{}_error", "base_{}_error", "{}_top5_error", "{}_balanced_error")
METRIC_TYPES = {
    **{name.format("val"): pa.float64() for name in ERRORS},
    **dict.fromkeys(("params", "flops", "model_bytes"), pa.int64()),
    "components_run": pa.float64(),
    **{name.format("test"): pa.float64() for name in ERRORS},
}


@dataclass
class StageCount:
    built: int = 0
    reused: int = 0
    """How often a trial of the table took the stage without its being built for it in this run."""
    seconds: float = 0
    images: int = 0


@dataclass(frozen=True)
class Results:
    name: str
    folder: Path
    """Where `trials.parquet`, `summary.json` and the log are."""
    trials: list[dict[str, Any]]
    """The rows of `trials.parquet`."""
    ranking: list[int]
    """The numbers of the complete trials within the constraints, best first."""
    swept: list[str]
    stages: dict[str, StageCount]
    wall_seconds: float
    mlflow_run_id: str | None
    problems: list[str]
    """What went wrong outside the trials. Running the sweep again tries it again."""

    @property
    def best(self) -> dict[str, Any] | None:
        return next((row for row in self.trials if [row["trial"]] == self.ranking[:1]), None)

    @property
    def states(self) -> Counter[str]:
        return Counter(row["state"] for row in self.trials)

    def write(self) -> None:
        folder = Folder.local(self.folder)
        table = pa.BufferOutputStream()
        pq.write_table(self._table(), table)
        folder.write("trials.parquet", table.getvalue().to_pybytes())
        summary = {
            "name": self.name,
            "best_trial": self.best and self.best["trial"],
            "trials": self.states,
            "wall_seconds": self.wall_seconds,
            "stages": {stage: asdict(count) for stage, count in self.stages.items()},
            "mlflow_run_id": self.mlflow_run_id,
        }
        folder.write("summary.json", json.dumps(summary, indent=2).encode() + b"\n")

    def _table(self) -> Any:
        """The types are given, since a column with no value in it would have none."""
        types = {"trial": pa.int64(), "state": pa.string(), **dict.fromkeys(self.swept), **METRIC_TYPES}
        types |= dict.fromkeys(("within_constraints", "pareto", "finalist"), pa.bool_())
        types |= dict.fromkeys(("cause", "mlflow_run_id"), pa.string())
        return pa.table({name: _column([row[name] for row in self.trials], types[name]) for name in types})


def rank(trials: Iterable[Trial], search: SearchSettings) -> list[Trial]:
    """The complete trials within the constraints, by their objectives in order. The cheaper wins a tie."""
    order = (*search.objectives, "val_error", "flops", "model_bytes")
    eligible = [
        trial
        for trial in trials
        if trial.record.outcome.state == "complete"
        and all(trial.record.outcome.metrics[metric] <= limit for metric, limit in search.constraints.items())
    ]
    return sorted(eligible, key=lambda t: ([t.record.outcome.metrics[m] for m in order], canonical(t.point)))


def rows(sweep: Sweep, trials: Collection[Trial], run_ids: dict[str, str]) -> list[dict[str, Any]]:
    ranked = [trial.record for trial in rank(trials, sweep.search)]
    front = _pareto([[record.outcome.metrics[m] for m in sweep.search.objectives] for record in ranked])
    pareto = {record.trial: on_front for record, on_front in zip(ranked, front, strict=True)}
    finals = {record.trial: record.final for record in ranked[: sweep.search.finalists]}
    table = []
    for trial in sorted(trials, key=lambda trial: trial.record.trial):
        record = trial.record
        final = finals.get(record.trial)
        metrics = record.outcome.metrics | (final.metrics if final else {})
        table.append(
            {
                "trial": record.trial,
                "state": record.outcome.state,
                **trial.point,
                **{name: metrics.get(name) for name in METRIC_TYPES},
                "within_constraints": record.trial in pareto,
                "pareto": pareto.get(record.trial, False),
                "finalist": record.trial in finals,
                "cause": record.outcome.cause,
                "mlflow_run_id": run_ids.get(record.id),
            }
        )
    return table


def count_stages(trials: Iterable[Trial], built: Iterable[Artifact]) -> dict[str, StageCount]:
    uses: Counter[str] = Counter()
    for trial in trials:
        final = trial.record.final
        uses.update({*trial.record.outcome.stages, *(final.stages if final else ())})
    counts = {stage: StageCount() for stage in VERSIONS}
    for artifact in built:
        count = counts[stage_of(artifact.key)]
        count.built += 1
        count.seconds += artifact.seconds
        count.images += artifact.images
        uses[artifact.key] -= 1
    for key, spare in (+uses).items():
        counts[stage_of(key)].reused += spare
    return counts


def _pareto(objectives: Sequence[Sequence[float]]) -> list[bool]:
    """For points in lexicographic order, where only an earlier one can dominate a later one."""
    points = np.array(objectives)
    front: list[int] = []
    for index, point in enumerate(points):
        if not ((points[front] <= point).all(axis=1) & (points[front] < point).any(axis=1)).any():
            front.append(index)
    return list(np.isin(np.arange(len(points)), front).tolist())


def _column(values: list[Any], kind: Any) -> Any:
    """A swept field whose values are mappings or lists becomes JSON text, which can be grouped by."""
    if any(isinstance(value, dict | list) for value in values):
        values = [None if value is None else text(value) for value in values]
    return pa.array(values, kind)
