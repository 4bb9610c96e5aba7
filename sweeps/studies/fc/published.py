"""The paper's own figures, for the runs that have its setting."""

from functools import cache
from pathlib import Path

from pydantic import BaseModel, TypeAdapter
from ruamel.yaml import YAML

from sweeps.config.settings import Head, Settings
from sweeps.config.sweep import Sweep
from sweeps.engine.store import Artifact


class Signature(BaseModel):
    classes: int
    images: int
    names: set[str]


class Best(BaseModel):
    head: Head
    accuracy: float


class Published(BaseModel):
    """The paper's figures for one data set. Tables 3 and 4 are keyed by backbone."""

    known_by: Signature
    table5: dict[str, int]
    table4: dict[str, Best]
    table3: dict[str, dict[str, float]] = {}

    def accuracies(self, backbone: str) -> dict[Head, float]:
        return {tuple(map(int, head.split())): value for head, value in self.table3.get(backbone, {}).items()}


@cache
def all_published() -> dict[str, Published]:
    content = YAML(typ="safe", pure=True).load(Path(__file__).with_suffix(".yaml"))
    return TypeAdapter(dict[str, Published]).validate_python(content)


def published_on(data: Artifact) -> Published | None:
    """Return the paper's figures if this is the whole of one of its data sets."""
    names = [name.lower() for name in data.result["classes"]]
    for published in all_published().values():
        sign = published.known_by
        if (len(names), data.images) == (sign.classes, sign.images) and sign.names.intersection(names):
            return published
    return None


def has_the_papers_setting(settings: Settings) -> bool:
    """True if it differs from the paper's net and training only in its head, data and seed."""
    if (backbone := settings.model.backbone) not in all_published()["cifar10"].table4 or settings.data.size:
        return False
    raw = {"name": "paper", "study": "fc", "recipe": "paper", "model": {"backbone": backbone}}
    free = {"data": settings.data, "seed": settings.seed, "recipe": settings.recipe}
    return Sweep.parse(raw).settings({}).model_copy(update=free) == settings.with_head(())
