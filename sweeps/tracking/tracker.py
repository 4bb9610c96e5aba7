"""Logs the trial records to MLflow: a parent run for the sweep, and one child run per trial."""

import logging
import math
import re
import time
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from hdcnn_core.errors import InputError
from sweeps.config.file_model import trial_fields
from sweeps.config.search_settings import SearchSettings
from sweeps.config.space import ends
from sweeps.config.sweep import Sweep
from sweeps.dotted import brief, canonical, fingerprint, flatten, lookup, short_names, text, within
from sweeps.engine.home import Home
from sweeps.report.page import PAGE
from sweeps.results.records import Record, Trial
from sweeps.results.seeds import seed_metrics
from sweeps.results.stored import StoredSweep
from sweeps.results.table import Results
from sweeps.tracking.models import log_model
from sweeps.tracking.relocation import HOME
from sweeps.tracking.store import all_pages, artifact_root, configured_uri, open_client
from sweeps.version import source_version

logger = logging.getLogger(__name__)

PARENT = "mlflow.parentRunId"
SWEEP, RECORD, REVISION = "hdsweep.sweep", "hdsweep.record", "hdsweep.revision"
VERSION = "source.version"
STATUS = {"complete": "FINISHED", "pruned": "KILLED"}
SUMMARY = ("val_error", "base_val_error", "test_error", "base_test_error", "flops", "model_bytes")
"""The parent run shows these besides the objectives, if the study has them."""


class Tracker:
    """Every call can be repeated, so a run that was killed or cut off catches up the next time."""

    def __init__(self, home: Home, sweep: Sweep, data_digests: list[str], earlier: list[Trial]) -> None:
        self._client, self._sweep, self._home = open_client(home), sweep, fingerprint(str(home))
        experiment = self._client.get_experiment_by_name(sweep.name)
        if experiment and experiment.lifecycle_stage != "active":
            self._client.restore_experiment(experiment.experiment_id)
        root = artifact_root(home)
        self._root = "" if configured_uri(home) else f"{root}/"
        self._experiment = (
            experiment.experiment_id
            if experiment
            else self._client.create_experiment(sweep.name, root and f"{root}/{sweep.name}")
        )
        runs = list(all_pages(partial(self._client.search_runs, [self._experiment])))
        self._children = {run.data.tags[RECORD]: run for run in runs if RECORD in run.data.tags}
        self.run_ids = {record: run.info.run_id for record, run in self._children.items()}
        """The id of each child run, by the id of its record."""

        settings = flatten(sweep.settings({}).model_dump(mode="json"))
        left_out = ["data", *sweep.space.dimensions]
        fixed = {
            name: value for name, value in settings.items() if not any(within(name, s) for s in left_out)
        }
        identity = fingerprint([str(home), sorted(data_digests), fixed])
        self.parent = self._find_parent(runs, identity, earlier) or self._create(
            sweep.name, {SWEEP: identity}
        )
        for run in runs:  # this is the sweep's only driver, so another was killed and left these
            left = run.info.status == "RUNNING" and run.data.tags.get(HOME) == self._home
            if left and run.info.run_id != self.parent:
                self._client.set_terminated(run.info.run_id, "KILLED")
        space = {f"space.{name}": text(ends(d))[:5000] for name, d in sweep.space.dimensions.items()}
        tags = {SWEEP: identity, HOME: self._home, "sampler": sweep.sampler, VERSION: source_version()}
        self._log(self.parent, tags=tags | space)

    def begin(self) -> None:
        self._client.update_run(self.parent, status="RUNNING")

    def log_trial(self, trial: Trial) -> None:
        record = trial.record
        outcome, seeds = record.outcome, self._sweep.search.seeds
        tags = {
            PARENT: self.parent,
            "mlflow.runName": _name(trial),
            "state": outcome.state,
            **({"variant": record.variant} if record.variant else {}),
            **({"search": trial.search[:5000]} if self._sweep.per else {}),
            "cause": (outcome.cause or "")[:5000],
            "data.digest": record.data_digest,
            "hardware": "; ".join(outcome.hardware),
            VERSION: record.source_version,
            REVISION: fingerprint([record.model_dump(mode="json"), sorted(trial.point), self.parent, seeds]),
        }
        seen = self._children.pop(record.id, None)
        end = STATUS.get(outcome.state, "FAILED"), int(record.finished * 1000)  # it is logged last
        if seen and (seen.data.tags.get(REVISION), seen.info.status, seen.info.end_time) == (
            tags[REVISION],
            *end,
        ):
            return
        if record.id not in self.run_ids:
            self.run_ids[record.id] = self._create(_name(trial), tags | {RECORD: record.id}, record.started)
            tags = {}
        settings = record.settings.model_dump(mode="json")
        read = {name: value for name, value in settings.items() if name in trial_fields(self._sweep.study)}
        params = flatten(read) | {name: lookup(settings, name) for name in trial.point}
        logged = seen.data.params if seen else {}  # MLflow lets no parameter change
        params = {name: value for name, value in params.items() if name not in logged}
        self._client.log_inputs(self.run_ids[record.id], [_data_set(record)])
        metrics = _metrics(record, self._sweep.search) + _numbers(
            {name: lookup(settings, name) for name in trial.point}
        )
        self._log(self.run_ids[record.id], metrics, record.finished, params, tags)
        self._client.set_terminated(self.run_ids[record.id], *end)

    def log_model(self, stored: StoredSweep, trial: Trial) -> None:
        """Log the trial's model, if its study has one. Missing weights are not retried."""
        run_id = self.run_ids[trial.record.id]
        try:
            if stored.sweep.study.model_identity(trial.record.outcome) and self._takes_artifacts(run_id):
                log_model(self._client, run_id, stored, trial)
        except InputError as error:
            logger.warning("trial %d was not logged as a model: %s", trial.record.trial, error)

    def finish(self, results: Results, status: str) -> None:
        rows = {"recommended": results.recommended or {}, "best": results.best or {}}
        search, logged = self._sweep.search, self._client.get_run(self.parent).data.metrics
        metrics = [
            (f"{role}.{name}", math.nan if row.get(name) is None else row[name], 0)
            for role, row in rows.items()
            for name in dict.fromkeys([*search.leading_metrics, *search.objectives, *SUMMARY])
            # MLflow cannot delete a metric, so NaN replaces one that no longer applies.
            if row.get(name) is not None or f"{role}.{name}" in logged
        ]
        tags = {f"{role}_trial": text(row.get("trial")) for role, row in rows.items()}
        tags["trials"] = text(results.states)
        tags["recommended"] = results.recommendation.headline if results.recommendation else ""
        tags["recommended_run_id"] = rows["recommended"].get("mlflow_run_id") or ""
        for number, found in enumerate(results.report.verdicts if results.report else (), 1):
            tags[f"conclusion.{number}"] = found["verdict"]
        self._log(self.parent, metrics, time.time(), tags=tags)
        self.end(status)
        if self._takes_artifacts(self.parent):
            for name in set(results.files) - {PAGE}:
                self._client.log_artifact(self.parent, str(results.folder / name))
            if report := results.report:
                leaves_home = not self._root  # the store is not the home's own
                page = report.copy_to_share(self._sweep.report) if leaves_home else report.page
                self._client.log_text(self.parent, page, PAGE)

    def end(self, status: str) -> None:
        self._client.set_terminated(self.parent, status)

    def _takes_artifacts(self, run_id: str) -> bool:
        """False if the home's own database would have the run's files written outside the home."""
        uri = self._client.get_run(run_id).info.artifact_uri
        if not (inside := bool(uri.startswith(self._root))):
            logger.warning("no files are logged to run %s, since %s is outside the home", run_id, uri)
        return inside

    def _find_parent(self, runs: list[Any], identity: str, earlier: list[Trial]) -> str | None:
        """Return the newest parent that has the same fixed settings, or holds one of this sweep's trials."""
        mine = [self._children[t.record.id] for t in earlier if t.record.id in self._children]
        holders = {run.data.tags.get(PARENT) for run in mine}
        matches = (run for run in runs if run.data.tags.get(SWEEP) == identity or run.info.run_id in holders)
        return next((run.info.run_id for run in matches), None)

    def _create(self, name: str, tags: dict[str, str], started: float | None = None) -> str:
        tags = tags | {HOME: self._home, "mlflow.source.name": "hdsweep"}
        run = self._client.create_run(self._experiment, int((started or time.time()) * 1000), tags, name)
        return str(run.info.run_id)

    def _log(
        self,
        run_id: str,
        metrics: list[tuple[str, float, int]] | None = None,
        at: float = 0,
        params: dict[str, Any] | None = None,
        tags: dict[str, str] | None = None,
    ) -> None:
        from mlflow.entities import Metric, Param, RunTag  # only after `open_client` has stopped telemetry

        self._client.log_batch(
            run_id,
            [Metric(_metric_name(name), value, int(at * 1000), step) for name, value, step in metrics or ()],
            [Param(name, text(value)[:6000]) for name, value in (params or {}).items()],
            [RunTag(name, value) for name, value in (tags or {}).items()],
        )


def _metric_name(name: str) -> str:
    """Replace the characters that MLflow refuses. A user's stage may call its curves anything."""
    return re.sub(r"[^\w\-. :/]", "_", name)[:250]


def _name(trial: Trial) -> str:
    values = map("{}={}".format, short_names(trial.point), map(brief, trial.point.values()), strict=True)
    return " ".join(
        [f"#{trial.record.trial}", *([trial.record.variant] if trial.record.variant else values)]
    )[:250]


def _data_set(record: Record) -> Any:
    from mlflow.entities import Dataset, DatasetInput, InputTag

    source = record.settings.data.source
    name = PurePosixPath(source).name[:500] or source[:500]
    data = Dataset(
        name, record.data_digest[:32], "s3" if "://" in source else "local", canonical({"uri": source})
    )
    return DatasetInput(data, [InputTag("mlflow.data.context", "training")])


def _numbers(swept: dict[str, Any]) -> list[tuple[str, float, int]]:
    """Return the swept numbers as metrics, since MLflow compares parameters as text."""
    leaves = flatten(swept).items()
    return [(f"swept.{name}", value, 0) for name, value in leaves if type(value) in (int, float)]


def _metrics(record: Record, search: SearchSettings) -> list[tuple[str, float, int]]:
    finals = record.outcome.metrics | seed_metrics(record, search)
    for outcome in filter(None, (record.screened, record.final)):
        finals |= outcome.metrics
    curves = record.outcome.curves.items()
    points = [(name, value, epoch) for name, curve in curves for epoch, value in enumerate(curve, 1)]
    return [(name, value, 0) for name, value in finals.items()] + points
