"""Case studies like the paper's Figure 3, replayed from the stored outputs of a model's components."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdcnn_core.data.shards import Arrays
from sweeps.stages.score import ScoreStage
from sweeps.studies.hdcnn.candidates import Candidate
from sweeps.studies.hdcnn.report.images import thumbnail

CORRECTED, WORSENED = 3, 1
TOP, COMPONENTS, SIDE = 5, 3, 128

Prediction = tuple[str, float, bool]
"""A name, its probability, and whether it is the true class or a group that holds it."""


@dataclass(frozen=True)
class Replay:
    """An HD-CNN's outputs for one shard of validation images. Of an ensemble, its first member's."""

    groups: Sequence[Sequence[int]]
    outputs: Arrays
    probabilities: NDArray[Any]
    executed: NDArray[Any]


@dataclass(frozen=True)
class Case:
    image_uri: str
    truth: str
    corrected: bool
    coarse: list[Prediction]
    weights: list[Prediction]
    components: dict[int, list[Prediction]]
    """The predictions of the components with the largest weights, by the number of their group."""
    final: list[Prediction]


def replays(model: Candidate) -> Iterator[Replay]:
    import torch  # a page that is up to date must not wait for it

    from hdcnn_core.inference.gating import mix

    outcome, stored = model.trial.record.outcome, model.outputs
    gate = ScoreStage.model_validate(stored.stage(outcome.keys_of("score")[0]).spec).gate

    def replayed(outputs: Arrays) -> Replay:
        tensors = {name: torch.from_numpy(array) for name, array in outputs.items()}
        mixture = mix(tensors["coarse"], gate, lambda k, rows: tensors[str(k)][rows])
        return Replay(gate.groups, outputs, mixture.probabilities.numpy(), mixture.executed.numpy())

    return map(replayed, stored.shards(stored.stage(outcome.keys_of("outputs")[0])))


def cases(model: Candidate) -> list[Case]:
    """Return the images that the components helped most and hurt most, at most one per class of each."""
    replay, data = next(replays(model)), model.outputs.data(model.trial)
    names, coarse, final = data.result["classes"], replay.outputs["coarse"], replay.probabilities
    rows = np.arange(len(coarse))
    labels = model.outputs.labels(model.trial, "val")[rows]
    before, after = coarse.argmax(axis=1) == labels, final.argmax(axis=1) == labels
    gain = final[rows, labels] - coarse[rows, labels]

    def clearest(among: NDArray[np.bool_], count: int) -> list[int]:
        ordered = rows[among][np.argsort(-abs(gain[among]), kind="stable")]
        return [int(ordered[n]) for n in sorted(np.unique(labels[ordered], return_index=True)[1])[:count]]

    def case(row: int) -> Case:
        def top(probabilities: NDArray[Any], classes: Sequence[int] = range(len(names))) -> list[Prediction]:
            return [(names[classes[n]], p, classes[n] == labels[row]) for n, p in _largest(probabilities)]

        mass = np.array([coarse[row, list(group)].sum() for group in replay.groups])
        largest = _largest(mass / mass.sum())
        weights = [(f"group {k + 1}", weight, labels[row] in replay.groups[k]) for k, weight in largest]
        ran = [k for k, _ in largest if replay.executed[row, k]][:COMPONENTS]
        components = {k + 1: top(replay.outputs[str(k)][row], replay.groups[k]) for k in ran}
        image_uri, truth = thumbnail(model.outputs, model.trial, row, SIDE), names[labels[row]]
        return Case(
            image_uri, truth, bool(after[row]), top(coarse[row]), weights, components, top(final[row])
        )

    return list(map(case, clearest(after & ~before, CORRECTED) + clearest(before & ~after, WORSENED)))


def _largest(values: NDArray[Any]) -> list[tuple[int, float]]:
    return [(int(n), float(values[n])) for n in np.argsort(-values, kind="stable")[:TOP] if values[n] > 0]
