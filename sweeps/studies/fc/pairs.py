"""What a sweep found for each pair of a backbone and a data set, in the terms of the paper."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field

from sweeps.config.settings import Head
from sweeps.config.sweep import Sweep
from sweeps.dotted import brief, flatten, within
from sweeps.results.ranking import by_search, finalists, rank
from sweeps.results.records import Trial
from sweeps.results.seeds import seed_values
from sweeps.results.stored_outputs import StoredOutputs
from sweeps.studies.fc.estimates import Estimate, Noise
from sweeps.studies.hdcnn.candidates import Candidate
from sweeps.studies.hdcnn.report.data_set import DataSet


@dataclass(frozen=True)
class Pair:
    net: str
    layers: int
    data: DataSet
    best: Head
    errors: Mapping[Head, Estimate]
    """The validation error of each head that was trained in full."""
    test: Estimate | None
    """The test error of the best head."""
    condition: str = ""
    """Its other values in `search.per`. Only pairs that agree in it are compared."""
    noise: Noise | None = None
    trials: Mapping[Head, Trial] = field(default_factory=dict)
    """Every head that was tried, with its best trial."""
    variants: Collection[Trial] = ()

    @property
    def screened(self) -> dict[Head, float]:
        found = ((head, trial.record.screened) for head, trial in self.trials.items())
        return {head: it.metrics["screened_val_error"] for head, it in found if it and it.metrics}

    def loss(self, head: Head) -> Estimate:
        """Return this head's error minus the best head's."""
        return Estimate(0) if head == self.best else self.errors[head] - self.errors[self.best]

    @property
    def smallest(self) -> Head:
        """The head with the fewest neurons among those that are within noise of the best."""
        return min(
            (head for head in self.errors if self.loss(head).sign <= 0), key=lambda h: (sum(h), len(h))
        )

    def loss_within(self, neurons: int) -> Estimate:
        """Return the least `loss` among the heads that have at most this many neurons."""
        if sum(self.best) <= neurons:
            return Estimate(0)
        return min(
            (self.loss(head) for head in self.errors if sum(head) <= neurons), key=lambda loss: loss.value
        )


def pairs_of(sweep: Sweep, trials: Collection[Trial], outputs: StoredOutputs) -> list[Pair]:
    """Return a pair for each net and data set of each search that has a best trial, best first."""
    searched = [trial for trial in trials if not trial.record.variant]
    chosen, seeds = finalists(searched, sweep.search), sweep.search.seeds
    variants = by_search(trial for trial in trials if trial.record.variant)
    everything, kind = _by_pair(searched), sweep.search.kind

    def errors(trial: Trial, split: str) -> list[float]:
        return seed_values(trial.record, f"{split}_{kind}", seeds)

    def noise(best: Trial, split: str) -> Noise:
        alike = [trial for trial in chosen if trial.record.data_digest == best.record.data_digest]
        return Noise.of(
            (errors(trial, split) for trial in alike or [best]),
            Candidate(best, outputs, kind).effective_images(split),
        )

    pairs = []
    for key, ranked in _by_pair(rank(searched, sweep.search)).items():
        best = ranked[0]
        dataset, tested = DataSet.of(best.settings, outputs.data(best)), errors(best, "test")
        on_validation = noise(best, "val")
        complete = {trial.settings.model.head: trial for trial in reversed(ranked)}
        net, condition = _labels(sweep, best)
        pair = Pair(
            net=net,
            layers=int(best.record.outcome.metrics["backbone_layers"]),
            data=dataset,
            best=best.settings.model.head,
            errors={head: on_validation.mean(errors(trial, "val")) for head, trial in complete.items()},
            test=noise(best, "test").mean(tested) if tested else None,
            condition=condition,
            noise=on_validation,
            trials={trial.settings.model.head: trial for trial in everything[key]} | complete,
            variants=variants.pop(best.search, ()),
        )
        pairs.append(pair)
    return pairs


def _by_pair(trials: Iterable[Trial]) -> dict[Hashable, list[Trial]]:
    found: dict[Hashable, list[Trial]] = {}
    for trial in trials:
        model = trial.settings.model
        found.setdefault((trial.search, trial.record.data_digest, model.backbone, model.width), []).append(
            trial
        )
    return found


def _labels(sweep: Sweep, trial: Trial) -> tuple[str, str]:
    """Return the net's name, and its search's other values in `search.per`, besides the data."""
    model = trial.settings.model
    values = flatten({name: trial.point[name] for name in sweep.per if not within(name, "data")})
    labels = {name: f"{name}={brief(value)}" for name, value in values.items() if name not in _IN_THE_NAME}
    net = [model.backbone, *[f"×{model.width:g}"] * (model.width != 1)]
    net += [labels.pop(name) for name in list(labels) if within(name, "model")]
    return " ".join(net), " ".join(labels.values())


_IN_THE_NAME = ("model.backbone", "model.width")
