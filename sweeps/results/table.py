"""A run's results, and their files: `trials.parquet`, `summary.json` and `report.html`."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from sweeps.config.sweep import Sweep
from sweeps.dotted import lookup, text
from sweeps.engine.files import Folder
from sweeps.engine.store import Artifact, stage_of
from sweeps.results import seeds
from sweeps.results.leaderboard import Leaderboard
from sweeps.results.ranking import by_search, pareto_front, rank, within_constraints
from sweeps.results.recommendation import Recommendation
from sweeps.results.records import Trial
from sweeps.results.stored import StoredSweep

if TYPE_CHECKING:
    import optuna
    import pandas

    from sweeps.report.page import Report


@dataclass
class StageCount:
    built: int = 0
    reused: int = 0
    """How often a trial of the table used a stage that was not built for it in this run."""
    stopped: int = 0
    """Begun and stopped early. Their time and images count."""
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
    """The numbers of the complete trials within the constraints, best first. No control is among them."""
    swept: list[str]
    stages: dict[str, StageCount]
    wall_seconds: float
    mlflow_run_id: str | None
    problems: list[str]
    """What went wrong outside the trials. Running the sweep again tries it again."""
    report: Report | None
    recommendation: Recommendation | None
    export_command: str
    """Empty if there is no model to export."""
    _sweep: Sweep = field(repr=False, compare=False)
    _records: list[Trial] = field(repr=False, compare=False)

    @classmethod
    def of(
        cls,
        stored: StoredSweep,
        built: Iterable[Artifact],
        wall_seconds: float,
        run_id: str | None,
        run_ids: dict[str, str],
        problems: list[str],
        report: Report | None,
    ) -> Self:
        sweep, leaderboard = stored.sweep, stored.leaderboard
        trials, recommended = leaderboard.trials, leaderboard.recommendation
        has_models = any(sweep.study.model_identity(trial.record.outcome) for trial in trials[:1])
        return cls(
            name=sweep.name,
            folder=stored.home.local_folder(sweep.name),
            trials=rows(sweep, leaderboard, run_ids),
            ranking=[trial.record.trial for trial in rank(trials, sweep.search)],
            swept=list(sweep.space.dimensions),
            stages=count_stages(sweep, trials, built),
            wall_seconds=wall_seconds,
            mlflow_run_id=run_id,
            problems=problems,
            report=report,
            recommendation=recommended,
            export_command=stored.export_command if has_models else "",
            _sweep=sweep,
            _records=trials,
        )

    def to_pandas(self) -> pandas.DataFrame:
        """Return the table of `trials.parquet`, with one row per trial."""
        return self._table().to_pandas()

    @cached_property
    def study(self) -> optuna.Study:
        """The search's trials, for `optuna.visualization`. Variants and controls are left out."""
        from sweeps.results.optuna_study import optuna_study

        return optuna_study(self._sweep, [trial for trial in self._records if not trial.record.variant])

    @property
    def files(self) -> list[str]:
        return ["trials.parquet", "summary.json", *["report.html"] * bool(self.report)]

    @property
    def best(self) -> dict[str, Any] | None:
        return next((row for row in self.trials if [row["trial"]] == self.ranking[:1]), None)

    @property
    def recommended(self) -> dict[str, Any] | None:
        """The row of the model that `export` writes."""
        return next((row for row in self.trials if row["recommended"]), None)

    @property
    def states(self) -> Counter[str]:
        return Counter(row["state"] for row in self.trials)

    def write(self, folder: Folder) -> None:
        table = pa.BufferOutputStream()
        pq.write_table(self._table(), table)
        folder.write("trials.parquet", table.getvalue().to_pybytes())
        summary = {
            "name": self.name,
            "best_trial": self.best and self.best["trial"],
            "recommended_trial": self.recommendation and self.recommendation.trial,
            "searches": self._searches(),
            "verdicts": self.report.verdicts if self.report else [],
            "trials": self.states,
            "wall_seconds": self.wall_seconds,
            "stages": {stage: asdict(count) for stage, count in self.stages.items()},
            "mlflow_run_id": self.mlflow_run_id,
        }
        folder.write("summary.json", json.dumps(summary, indent=2).encode() + b"\n")
        if self.report:
            folder.write("report.html", self.report.page.encode())
        else:
            folder.delete("report.html")

    def _searches(self) -> list[dict[str, Any]]:
        by_number = {row["trial"]: row for row in self.trials}
        smallest = self.report.smallest if self.report else {}
        return [
            {"per": json.loads(search), "best_trial": row["trial"], "smallest_head": smallest.get(search)}
            for search, row in best_of_each([by_number[number] for number in self.ranking]).items()
        ]

    def _table(self) -> Any:
        """Return the Arrow table. Types are explicit, since an empty column would have none."""
        types = {"trial": pa.int64(), "state": pa.string(), "variant": pa.string(), "search": pa.string()}
        types |= dict.fromkeys(self.swept) | _metric_types(self._sweep, self._records)
        types |= dict.fromkeys(
            ("control", "within_constraints", "pareto", "finalist", "recommended"), pa.bool_()
        )
        types |= dict.fromkeys(("timed_on", "cause", "mlflow_run_id"), pa.string())
        return pa.table({name: _column([row[name] for row in self.trials], types[name]) for name in types})


def _metric_types(sweep: Sweep, trials: Iterable[Trial]) -> dict[str, Any]:
    """Return the type of each metric's column: the study's, any others that it returned, and the seeds'."""
    metrics = sweep.search.metrics
    others = sorted({name for trial in trials for name in trial.record.metrics} - metrics.keys())
    over_seeds = (f"{name}_{figure}" for name, m in metrics.items() if m.split for figure in seeds.FIGURES)
    return {
        **{name: pa.int64() if metric.integer else pa.float64() for name, metric in metrics.items()},
        **dict.fromkeys([*others, *over_seeds], pa.float64()),
        "seeds": pa.int64(),
    }


def rows(sweep: Sweep, leaderboard: Leaderboard, run_ids: dict[str, str]) -> list[dict[str, Any]]:
    search, trials = sweep.search, leaderboard.trials
    ranked = by_search(rank(trials, search)).values()
    front = {trial.record.trial for rivals in ranked for trial in pareto_front(rivals, search)}
    finals = {trial.record.trial: trial.record.final for trial in leaderboard.finalists}
    table, columns = [], _metric_types(sweep, trials)
    for trial in sorted(trials, key=lambda trial: trial.record.trial):
        record, settings = trial.record, trial.settings.model_dump(mode="json")
        final = finals.get(record.trial)
        metrics = record.outcome.metrics | (record.screened.metrics if record.screened else {})
        if final:
            metrics |= final.metrics | seeds.seed_metrics(record, search)
        table.append(
            {
                "trial": record.trial,
                "state": record.outcome.state,
                "variant": record.variant,
                "search": trial.search if sweep.per else None,
                **{name: lookup(settings, name) for name in sweep.space.dimensions},
                **{name: metrics.get(name) for name in columns},
                "control": record.control,
                "within_constraints": within_constraints(trial, search),
                "pareto": record.trial in front,
                "finalist": record.trial in finals,
                "recommended": trial is leaderboard.recommended,
                "timed_on": final and final.timed_on,
                "cause": record.outcome.cause,
                "mlflow_run_id": run_ids.get(record.id),
            }
        )
    return table


def best_of_each(ranked: Sequence[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Return the first of these rows for each search."""
    return dict(sorted({row["search"] or "{}": row for row in reversed(ranked)}.items()))


def count_stages(sweep: Sweep, trials: Iterable[Trial], built: Iterable[Artifact]) -> dict[str, StageCount]:
    uses: Counter[str] = Counter()
    for trial in trials:
        uses.update(trial.record.stages)
    counts = {stage: StageCount() for stage in sweep.stage_names}
    for artifact in built:
        count = counts[stage_of(artifact.key)]
        count.built += artifact.state != "pruned"
        count.stopped += artifact.state == "pruned"
        count.seconds += artifact.seconds
        count.images += artifact.images
        uses[artifact.key] -= 1
    for key, spare in (+uses).items():
        counts[stage_of(key)].reused += spare
    return counts


def _column(values: list[Any], kind: Any) -> Any:
    """Return an Arrow column. Mappings, lists and mixed types become text, so that they can be grouped."""
    kinds = {type(value) for value in values if value is not None}
    if kinds & {dict, list} or (str in kinds and len(kinds) > 1):
        values = [None if value is None else text(value) for value in values]
    return pa.array(values, kind)
