"""What a run tells an experiment tracker."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sweeps.results.records import Trial
    from sweeps.results.table import Results


class Tracking:
    """Tracks nothing. A subclass must not block, except in `run_ids`, or raise."""

    def log_trial(self, trial: Trial) -> None:
        """Called whenever a trial's record is saved."""

    def log_model(self, trial: Trial) -> None:
        """Called for each finalist, once the run is over."""

    def poll(self) -> None:
        """Called every few seconds, so that failed calls can be retried."""

    def end(self, error: BaseException) -> None:
        """Called as soon as an error or a signal ends the run, before the process may be killed."""

    def finish(self, results: Results, error: BaseException | None) -> None:
        """Called once the results are written."""

    def run_ids(self) -> tuple[str | None, dict[str, str]]:
        """Wait for the calls so far, and return the ids of the sweep's run and of each record's run."""
        return None, {}

    @property
    def problem(self) -> str | None:
        """Why the tracker is behind, if it is."""
        return None
