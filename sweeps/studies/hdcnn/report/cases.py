"""Case studies like the paper's Figure 3, replayed from the stored outputs of a model's components."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdcnn_core.data.shards import Arrays
from sweeps.stages.score import ScoreStage
from sweeps.studies.hdcnn.candidates import Candidate
from sweeps.studies.hdcnn.report.pictures import thumbnail

CORRECTED, SPOILED = 3, 1
TOP, COMPONENTS, SIDE = 5, 3, 128

Guess = tuple[str, float, bool]
"""A name, its probability, and whether it is the true class or a group that holds it."""


@dataclass(frozen=True)
class Replay:
    """A run of validation images through an HD-CNN. In an ensemble, through its first."""

    groups: Sequence[Sequence[int]]
    outputs: Arrays
    probabilities: NDArray[Any]
    executed: NDArray[Any]


@dataclass(frozen=True)
class Case:
    picture: str
    truth: str
    corrected: bool
    coarse: list[Guess]
    weights: list[Guess]
    components: dict[int, list[Guess]]
    """Of the heaviest that ran, by the number of their group."""
    final: list[Guess]


def replays(model: Candidate) -> Iterator[Replay]:
    import torch  # a page that is up to date must not wait for it

    from hdcnn_core.inference.gating import mix

    outcome, evidence = model.trial.record.outcome, model.evidence
    gate = ScoreStage.model_validate(evidence.stage(outcome.keys_of("score")[0]).spec).gate

    def replayed(outputs: Arrays) -> Replay:
        tensors = {name: torch.from_numpy(array) for name, array in outputs.items()}
        mixture = mix(tensors["coarse"], gate, lambda k, rows: tensors[str(k)][rows])
        return Replay(gate.groups, outputs, mixture.probabilities.numpy(), mixture.executed.numpy())

    return map(replayed, evidence.shards(evidence.stage(outcome.keys_of("outputs")[0])))


def cases(model: Candidate) -> list[Case]:
    """The images that the components helped most, and the one that they hurt most, each of another class."""
    replay, data = next(replays(model)), model.evidence.data(model.trial)
    names, coarse, final = data.result["classes"], replay.outputs["coarse"], replay.probabilities
    rows = np.arange(len(coarse))
    labels = model.evidence.labels(model.trial, "val")[rows]
    before, after = coarse.argmax(axis=1) == labels, final.argmax(axis=1) == labels
    gain = final[rows, labels] - coarse[rows, labels]

    def clearest(among: NDArray[np.bool_], count: int) -> list[int]:
        ordered = rows[among][np.argsort(-abs(gain[among]), kind="stable")]
        return [int(ordered[n]) for n in sorted(np.unique(labels[ordered], return_index=True)[1])[:count]]

    def case(row: int) -> Case:
        def top(probabilities: NDArray[Any], classes: Sequence[int] = range(len(names))) -> list[Guess]:
            return [(names[classes[n]], p, classes[n] == labels[row]) for n, p in _largest(probabilities)]

        mass = np.array([coarse[row, list(group)].sum() for group in replay.groups])
        heaviest = _largest(mass / mass.sum())
        weights = [(f"group {k + 1}", weight, labels[row] in replay.groups[k]) for k, weight in heaviest]
        ran = [k for k, _ in heaviest if replay.executed[row, k]][:COMPONENTS]
        components = {k + 1: top(replay.outputs[str(k)][row], replay.groups[k]) for k in ran}
        picture, truth = thumbnail(model.evidence, data, row, SIDE), names[labels[row]]
        return Case(picture, truth, bool(after[row]), top(coarse[row]), weights, components, top(final[row]))

    return list(map(case, clearest(after & ~before, CORRECTED) + clearest(before & ~after, SPOILED)))


def _largest(values: NDArray[Any]) -> list[tuple[int, float]]:
    return [(int(n), float(values[n])) for n in np.argsort(-values, kind="stable")[:TOP] if values[n] > 0]
