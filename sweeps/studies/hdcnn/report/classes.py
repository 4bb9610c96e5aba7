"""One model, class by class: its hierarchy, what its base net confuses, and what it gains."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sweeps.results.intervals import Difference
from sweeps.studies.hdcnn.candidates import Candidate
from sweeps.studies.hdcnn.report.cases import Case, cases, replays
from sweeps.studies.hdcnn.report.images import heat_map, thumbnail

SIDE, MAX_THUMBNAILS, MAX_MISTAKES = 56, 1000, 10


@dataclass(frozen=True)
class Group:
    own: list[tuple[str, str]]
    """Each class's name and thumbnail."""
    borrowed: list[str]
    """The classes that overlap added."""


@dataclass(frozen=True)
class Confusion:
    names: list[str]
    """In the order of their groups."""
    image_uri: str
    commonest: list[tuple[str, str, int, int]]
    """The true class, the predicted class, how often, and of how many images."""
    within_groups: float | None
    """The percentage of mistakes that stay in the true class's group."""


@dataclass(frozen=True)
class Gain:
    name: str
    images: int
    base_error: float
    difference: Difference


@dataclass(frozen=True)
class Classes:
    model: Candidate
    confusion: Confusion
    groups: list[Group]
    occurrences: dict[int, int]
    """How many classes lie in one group, in two, and so on."""
    gains: list[Gain]
    """From the class that gained most."""
    cases: list[Case]
    replayed: bool = False
    """True if no predictions are stored, so that the first member and its coarse component stand in."""

    @classmethod
    def of(cls, model: Candidate) -> Self:
        """Analyse the model on the validation split."""
        outputs, trial = model.outputs, model.trial
        names, labels = outputs.data(trial).result["classes"], outputs.labels(trial, "val")
        base, final = model.base.predictions("val"), model.predictions("val")
        replayed = base is None or final is None
        if base is None or final is None:
            base, final = _replayed(model)
            labels = labels[: len(base)]  # with folds, only the first is replayed
        if model.is_flat:
            return cls(model, _confusion(names, [range(len(names))], labels, final), [], {}, [], [])
        found = outputs.stage(trial.record.outcome.keys_of("hierarchy")[0]).result
        counts = Counter(Counter(c for group in found["groups"] for c in group).values())
        return cls(
            model,
            _confusion(names, found["disjoint"], labels, base),
            _groups(model, found["disjoint"], found["groups"], labels, final),
            {n: counts[n] for n in range(1, max(counts) + 1)},
            _gains(names, labels, base, final),
            cases(model),
            replayed,
        )


def _replayed(model: Candidate) -> tuple[NDArray[Any], NDArray[Any]]:
    runs = [(r.outputs["coarse"].argmax(axis=1), r.probabilities.argmax(axis=1)) for r in replays(model)]
    return np.concatenate([run[0] for run in runs]), np.concatenate([run[1] for run in runs])


def _groups(
    model: Candidate, own: list[list[int]], grown: list[list[int]], labels: NDArray[Any], final: NDArray[Any]
) -> list[Group]:
    data = model.outputs.data(model.trial)
    names, right_last = data.result["classes"], np.argsort(final == labels, kind="stable")
    samples = dict(zip(labels[right_last].tolist(), right_last.tolist(), strict=True))
    per_group = MAX_THUMBNAILS // len(own) if len(names) > MAX_THUMBNAILS else len(names)

    def sample_image(c: int, place: int) -> str:
        return (
            thumbnail(model.outputs, model.trial, samples[c], SIDE)
            if c in samples and place < per_group
            else ""
        )

    return [
        Group(
            [(names[c], sample_image(c, place)) for place, c in enumerate(group)],
            [names[c] for c in sorted(set(whole) - set(group))],
        )
        for group, whole in zip(own, grown, strict=True)
    ]


def _confusion(
    names: list[str], groups: Sequence[Sequence[int]], labels: NDArray[Any], predictions: NDArray[Any]
) -> Confusion:
    order = [c for group in groups for c in group]
    place, ordered = np.argsort(order), [names[c] for c in order]
    counts = np.zeros((len(order), len(order)), np.float32)
    np.add.at(counts, (place[labels], place[predictions]), 1)
    images = counts.sum(axis=1)
    wrong = labels != predictions
    mistakes = Counter(zip(place[labels[wrong]].tolist(), place[predictions[wrong]].tolist(), strict=True))
    commonest = [
        (ordered[a], ordered[b], n, int(images[a])) for (a, b), n in mistakes.most_common(MAX_MISTAKES)
    ]
    group_of = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    inside = sum(n for (a, b), n in mistakes.items() if group_of[a] == group_of[b])
    share = 100 * inside / mistakes.total() if mistakes and len(groups) > 1 else None
    return Confusion(ordered, heat_map(counts / images.clip(1)[:, None]), commonest, share)


def _gains(names: list[str], labels: NDArray[Any], base: NDArray[Any], final: NDArray[Any]) -> list[Gain]:
    gains = []
    for c in np.unique(labels):
        before, after = base[labels == c] != c, final[labels == c] != c
        gains.append(Gain(names[c], len(before), 100 * before.mean(), Difference.by_image(after, before)))
    return sorted(gains, key=lambda gain: gain.difference.value)
