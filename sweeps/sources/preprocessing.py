"""How a trial's model sees an image, when it is scored and once it is exported."""

import json
from collections.abc import Sequence

from hdcnn_core.deploy.description import Preprocessing
from sweeps.config.settings import Settings
from sweeps.engine.store import Artifact, Store, TrialInputs
from sweeps.sources.backbone import architecture_of


def flips(settings: Settings, data: Artifact) -> tuple[bool, bool]:
    """Return whether training mirrors images left to right, and top to bottom."""
    augment = settings.augment
    if augment.flip is not None:
        return augment.flip, augment.flip and augment.vertical
    mirror: bool = data.result["mirror"]
    return mirror, mirror and augment.vertical and not data.result.get("mirrored_pairs")


def scoring_views(settings: Settings, inputs: TrialInputs) -> int | tuple[float, ...]:
    """Return the `views` of the stages that score this trial. They are mirrored only if training is."""
    views = settings.viewing
    if views == 1 or settings.data.version == 1 or flips(settings, inputs.data)[0]:
        return views
    return max(1, views // 2) if isinstance(views, int) else tuple(-scale for scale in views)


def exported_preprocessing(
    settings: Settings, inputs: TrialInputs, store: Store, zca: str | None
) -> Preprocessing:
    """Return the preprocessing of the trial's export, in which `zca` names the whitening's file."""
    size = _size(store, inputs.data)
    crop, reach = architecture_of(settings, inputs).layout.window(size)
    chosen = inputs.data.result
    return Preprocessing(
        size,
        zca,
        crop,
        reach,
        scoring_views(settings, inputs),
        whole=chosen.get("whole", False),
        levels=tuple(chosen["levels"]) if "levels" in chosen else None,
        reduce_large=settings.data.version > 1,
    )


def preprocessing_notes(trials: Sequence[Settings], data: Artifact) -> list[str]:
    """Say what was decided about a data set's images, given some of the trials' settings on it."""
    chosen, notes = data.result, []
    if levels := chosen.get("levels"):
        notes.append("16-bit values from {:,} to {:,} are scaled to 0 to 255".format(*levels))
    if chosen.get("whole"):
        notes.append("whole images are kept, with no crop to a square")
    pairs = chosen.get("mirrored_pairs", {})
    if undecided := [settings.augment for settings in trials if settings.augment.flip is None]:
        if chosen["mirror"]:
            notes.append("training mirrors images")
        elif pair := pairs.get("horizontal"):
            notes.append("images are not mirrored, since that turns {!r} into {!r}".format(*pair))
        if chosen["mirror"] and pairs and any(augment.vertical for augment in undecided):
            pair = next(iter(pairs.values()))
            notes[-1] += ", but not top to bottom, since that turns {!r} into {!r}".format(*pair)
    return notes


def _size(store: Store, data: Artifact) -> tuple[int, ...]:
    """Return (height, width). Early manifests lack it, but the safetensors header has it."""
    if size := data.result.get("size"):
        return tuple(map(int, size.split("×")))[::-1]
    length = int.from_bytes(store.read_part(data.digest, 0, 8, bool), "little")
    return tuple(json.loads(store.read_part(data.digest, 8, length, bool))["images"]["shape"][1:3])
