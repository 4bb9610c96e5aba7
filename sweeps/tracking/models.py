"""Logs finalists as MLflow models, through the client alone: MLflow's `log_model` works on global state."""

import contextlib
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlparse
from urllib.request import url2pathname

from hdcnn_core.deploy.package import Package
from sweeps.results.records import Trial
from sweeps.results.stored import StoredSweep
from sweeps.tracking.flavour import DATA, write_model
from sweeps.tracking.store import all_pages

if TYPE_CHECKING:
    from mlflow import MlflowClient

IDENTITY, MODEL_URI = "hdsweep.identity", "hdsweep.model"
"""A model's tag, and a run's tag."""
SHOWN = ("val_error", "test_error", "flops", "model_bytes")


def log_model(client: MlflowClient, run_id: str, stored: StoredSweep, trial: Trial) -> str:
    """Log the trial's model to its run, unless that is done, and return the model's URI.

    Trials whose models are identical share one.
    """
    from mlflow.entities import LoggedModelOutput, Metric  # only after `open_client` has stopped telemetry

    run = client.get_run(run_id)
    identity = str(stored.sweep.study.model_identity(trial.record.outcome))
    if trial.record.final and trial.record.final.keys_of("refit"):
        identity += ", refitted"
    earlier = list(all_pages(partial(client.search_logged_models, [run.info.experiment_id])))
    same = [model for model in earlier if model.tags.get(IDENTITY) == identity]
    if not (model := next((model for model in same if model.status == "READY"), None)):
        package = stored.sweep.study.package(stored, trial)
        assert package
        for cut_off in same:
            client.delete_logged_model(cut_off.model_id)
        name = f"trial-{trial.record.trial}"
        model = client.create_logged_model(run.info.experiment_id, name, run_id, {IDENTITY: identity})
        _upload(client, model, package, earlier)
        client.finalize_logged_model(model.model_id, "READY")
    outputs = run.outputs.model_outputs if run.outputs else []
    if model.model_id not in [output.model_id for output in outputs]:
        client.log_outputs(run_id, [LoggedModelOutput(model.model_id, step=0)])
    if run.data.tags.get(MODEL_URI) != model.model_uri:
        # At the time that the run has them at, so that it does not gain a second point.
        figures, at = trial.record.metrics, int(trial.record.finished * 1000)
        names = figures.keys() & {*stored.sweep.search.leading_metrics, *SHOWN}
        shown = [Metric(name, figures[name], at, 0, model.model_id) for name in names]
        client.log_batch(run_id, shown)
        client.set_tag(run_id, MODEL_URI, model.model_uri)
    return str(model.model_uri)


def _upload(client: MlflowClient, model: Any, package: Package, earlier: Sequence[Any]) -> None:
    with tempfile.TemporaryDirectory() as draft:
        folder = Path(draft)
        write_model(folder, package, model.source_run_id, model.model_id)
        for weights in (folder / DATA).glob("*.safetensors"):
            if _linked(f"{DATA}/{weights.name}", model, earlier):
                weights.unlink()
        client.log_model_artifacts(model.model_id, draft)


def _linked(name: str, model: Any, earlier: Sequence[Any]) -> bool:
    """Hard-link a weights file to another model's, and return True if that worked. Names are digests.

    MLflow has no shared files: a model that referred to another's would break once downloaded, or once that
    one was deleted. A link does neither, but needs the artifacts on a disk.
    """
    if folder := _on_disk(model):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        for other in filter(None, (_on_disk(other) for other in earlier if other.status == "READY")):
            with contextlib.suppress(OSError):
                (folder / name).hardlink_to(other / name)
                return True
    return False


def _on_disk(model: Any) -> Path | None:
    uri = urlparse(model.artifact_location)
    return Path(url2pathname(uri.path)) if uri.scheme in ("file", "") and not uri.netloc else None
