"""The digest by which a user's own backbone enters the keys of its stages.

Releases up to 0.5 took the digest of the source's bytes. Their stages keep it, and the home notes which
`source_digest` those bytes had, so that a later comment does not set the stages aside.
"""

from hdcnn_core.user_code import bytes_digest, source_digest
from sweeps.engine.stage import Stage
from sweeps.engine.store import Artifact, Request, Store, stage_of

FOLDER = "sources"


class BackboneStage(Stage):
    """A backbone from elsewhere, checked, with its pretrained weights as the stage's file."""

    name = "backbone"

    backbone: str
    code: str
    weights: bool | str
    """The digest of the user's file, or whether to take the publisher's."""


def code_in_keys(spec: BackboneStage, store: Store) -> str:
    """Return the `code` for this spec: that of stored stages of the same source, or else `source_digest`."""
    digest, of_bytes = source_digest(spec.backbone), bytes_digest(spec.backbone)
    pins = pins_of(store, BackboneStage.name)
    pinned = {str(pin.spec["code"]) for pin in pins if pin.spec["backbone"] == spec.backbone}
    same = {code for code in pinned if expected_digest(code, store) == digest}
    old = Request(spec.model_copy(update={"code": of_bytes}))
    if of_bytes in pinned or (not same and store.find(old.key)):
        (store.root / FOLDER).write(of_bytes, digest.encode())
        return of_bytes
    return min(same - {digest}, default=digest)


def expected_digest(code: str, store: Store) -> str:
    """Return the digest that the source must have for stages with this `code`."""
    try:
        return (store.root / FOLDER).read(code).decode(errors="replace")
    except FileNotFoundError:
        return code


def pins_of(store: Store, stage: str) -> list[Artifact]:
    """Return the manifests of one kind of stage that the sweep has used."""
    names = (name for name in store.pins.names() if stage_of(name) == stage)
    return [pin for name in names if (pin := store.pins.load(name, Artifact))]
