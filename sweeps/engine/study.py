"""A study: the pipeline that each trial of a sweep runs, with its settings and metrics."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from sweeps.engine.frozen import FrozenModel

if TYPE_CHECKING:
    from hdcnn_core.deploy.package import Package
    from sweeps.config.file_model import SweepFile
    from sweeps.config.search_settings import SearchSettings
    from sweeps.config.settings import Settings
    from sweeps.config.space import Space
    from sweeps.config.sweep import Sweep
    from sweeps.engine.metric import Metric
    from sweeps.engine.outcome import Outcome
    from sweeps.engine.sampler import Sampler, Screening
    from sweeps.engine.stage import Stage
    from sweeps.engine.store import Store
    from sweeps.engine.trial_context import TrialContext
    from sweeps.report.page import Report
    from sweeps.results.leaderboard import Leaderboard
    from sweeps.results.records import Trial
    from sweeps.results.stored import StoredSweep
    from sweeps.sources.data import Subset

type Control = Callable[[Trial], dict[str, Any]]
"""From the best trial to the settings, by dotted name, in which its control differs."""


class Study:
    """Subclass this, give it `stages` and `metrics`, and implement `trial`. All else is optional."""

    stages: ClassVar[tuple[type[Stage], ...]] = ()
    metrics: ClassVar[tuple[Metric, ...]] = ()
    """The first is the default objective."""
    Params: ClassVar[type[FrozenModel]] = FrozenModel
    """The study's own settings, which a sweep file gives under `params`."""
    sections: ClassVar[tuple[str, ...]] = ()
    """The built-in sections of a sweep file that it reads, besides `data` and `seed`."""
    defaults: ClassVar[Mapping[str, Any]] = {"hierarchy": None}
    """Defaults for those sections. They come before the recipe's."""
    controls: ClassVar[Mapping[str, Control]] = {}
    samplers: ClassVar[Mapping[str, type[Sampler]]] = {}
    """Its own samplers, by the name that `search.sampler` takes."""
    per: ClassVar[tuple[str, ...]] = ()
    """The default of `search.per`."""
    resamples: ClassVar[bool] = False
    """True if it follows `Settings.folds` and `Settings.refit`. Otherwise a sweep may not set them."""

    def trial(self, trial: TrialContext) -> Mapping[str, float]:
        """Ask for the trial's stages, and return its metrics. It must not read the test split.

        It runs again whenever a trial is resumed, checked or planned, so heavy work belongs in stages.

        Args:
            trial: The trial's settings and data, and `run` to ask for a stage.
        """
        raise NotImplementedError(f"{type(self).__name__} has no trial method")

    def test(self, trial: TrialContext) -> Mapping[str, float]:
        """Return a finalist's metrics on the test split. It takes the same argument as `trial`."""
        return {}

    def screen(self, trial: TrialContext, screening: Screening) -> Mapping[str, float]:
        """Return a cheap estimate of a trial's metrics, if one of the study's samplers asks for that."""
        raise NotImplementedError(f"{type(self).__name__} has no screen method")

    def ranks_on_sample(self, settings: Settings) -> bool:
        """True if `screen` can give its `screened_val_error` and `screened_log_loss` on a sample."""
        return False

    def needs_timing(self, tests: Sequence[Outcome]) -> bool:
        """True if the finalists with these test outcomes are still to be timed."""
        return False

    def time(self, finalists: Sequence[tuple[TrialContext, Outcome]]) -> list[Outcome]:
        """Time the finalists on otherwise idle workers, and return their test outcomes with the times."""
        raise NotImplementedError(f"{type(self).__name__} has no time method")

    def prepare_search(self, file: SweepFile, space: Space) -> tuple[Space, SearchSettings]:
        """Return the space and the search to run. It may add dimensions or choose a sampler."""
        return space, file.search

    def check_settings(self, settings: Settings) -> None:
        """Raise `InputError` if a trial must not have these settings."""

    def check_sweep(self, sweep: Sweep) -> None:
        """Raise `InputError` if the sweep as a whole cannot work."""

    def check_data(self, sweep: Sweep, data_sets: Sequence[Subset]) -> None:
        """Raise `InputError` if the sweep does not suit its data. No image has been read yet."""

    def warnings(self, sweep: Sweep) -> Iterable[str]:
        """Return what `plan` should warn of."""
        return ()

    def assumptions(self, sweep: Sweep, trials: int) -> Iterable[str]:
        """Return what `plan` assumes about which of this many trials wins."""
        return ()

    def upgrade(self, outcome: Outcome, store: Store) -> Outcome:
        """Return a stored outcome as the present release would have recorded it."""
        return outcome

    def leaderboard(self, stored: StoredSweep) -> Leaderboard | None:
        """Return a leaderboard that has its own rule for what to recommend. None takes the best trial."""
        return None

    def report(self, stored: StoredSweep, rebuild: bool) -> Report | None:
        """Return the sweep's report, or None for the basic one. Unless `rebuild`, a stored page may serve."""
        return None

    def compare(self, sweeps: Sequence[StoredSweep]) -> str | None:
        """Return a page that compares these sweeps, or None if it cannot."""
        return None

    def package(self, stored: StoredSweep, trial: Trial | None) -> Package | None:
        """Return this trial's model, or else the recommended one, for `export` and MLflow."""
        return None

    def model_identity(self, outcome: Outcome) -> str | None:
        """Return an id that is equal for trials whose packages are the same model. None if there are none."""
        return None
