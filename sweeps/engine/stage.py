"""A stage: one step of a pipeline, computed once for each distinct set of fields and inputs."""

from dataclasses import dataclass, field, fields, is_dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from sweeps.dotted import canonical
from sweeps.engine.estimate import Estimate, EstimateContext
from sweeps.engine.frozen import FrozenModel

if TYPE_CHECKING:
    from torch import Tensor

    from sweeps.engine.context import StageContext

type Tensors = dict[str, Tensor]
Curves = dict[str, list[float]]
"""One value per epoch, by the name of the curve."""


def is_built_in(import_path: str) -> bool:
    """True for this package's own code, which enters keys by version and not by source."""
    return import_path.startswith(("hdcnn_core.", "sweeps."))


@dataclass(frozen=True)
class StageOutput:
    """What `Stage.build` returns."""

    tensors: Tensors = field(default_factory=dict)
    """The stage's file. Later stages read it with `StageContext.tensors`."""
    result: dict[str, Any] = field(default_factory=dict)
    """Small JSON values, which the trial reads from `Artifact.result`."""
    curves: Curves = field(default_factory=dict)
    parts: dict[str, Tensors] = field(default_factory=dict)
    """Further files, which later stages can take one at a time."""
    stopped: str | None = None
    """Why the stage was stopped early, if it was."""


class Stage(FrozenModel):
    """Subclass this, declare what the result depends on as fields, and implement `build`.

    The key of a stored result is a hash of the name, the version, the fields and the content of the inputs.
    No path, device or worker count belongs in a field.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it when the result changes by more than rounding."""
    runs_on: ClassVar[Literal["any", "one", "all"]] = "one"
    """`one` or `all` of the workers that `resources` gives it; or `any` idle worker, if it is trivial."""
    stores_model: ClassVar[bool] = False
    """True if its files are weights. A run verifies those of the best trials before it starts."""
    affects_ranking: ClassVar[bool] = True
    """If True, a new version sets aside the trials that used the old one."""
    stops_early: ClassVar[bool] = False
    """True if `build` asks `StageContext.should_continue`, and returns a `val_error` curve."""
    built_in_dry_run: ClassVar[bool] = False
    """True if it takes only moments, and its result decides which stages follow."""

    def build(self, context: StageContext) -> StageOutput:
        """Compute the stage on a worker.

        Raise `DivergedError` or `InfeasibleError` for an outcome that another attempt would not change.

        Args:
            context: The stage's inputs and the worker's device.
        """
        raise NotImplementedError(f"{type(self).__name__} has no build method")

    def estimate(self, context: EstimateContext) -> Estimate | None:
        """Return what `build` would produce and cost, for `plan` and the time left. None if that is unknown.

        Args:
            context: The manifests of the stage's inputs, stored or estimated.
        """
        return None

    @classmethod
    def import_path(cls) -> str | None:
        """Return `module:class` for a stage that a user wrote, and None for a built-in one."""
        return None if is_built_in(path := f"{cls.__module__}:{cls.__qualname__}") else path

    def key_fields(self) -> Any:
        """Return the fields as they enter the key.

        A built-in stage leaves out those at their default, so that a new option keeps stored results valid.
        """
        return (
            _with_types(self) if self.import_path() else self.model_dump(mode="json", exclude_defaults=True)
        )

    def user_code(self) -> list[str]:
        """Return the import paths of the user's code that it runs. Their source enters the key."""
        return [path] if (path := self.import_path()) else []


def _with_types(value: Any) -> Any:
    """Return JSON values that also name each model's class, which pydantic's dump leaves out."""
    if isinstance(value, BaseModel) or is_dataclass(value):
        named = (
            dict(value)
            if isinstance(value, BaseModel)
            else {f.name: getattr(value, f.name) for f in fields(value)}
        )
        return [type(value).__qualname__, _with_types(named)]
    if isinstance(value, dict):
        return {str(name): _with_types(inner) for name, inner in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(_with_types, value), key=canonical)
    return list(map(_with_types, value)) if isinstance(value, list | tuple) else to_jsonable_python(value)
