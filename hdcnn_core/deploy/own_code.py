"""Copies the source of a user's backbone into an exported model, and imports it from there."""

import importlib.abc
import importlib.util
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from hdcnn_core.backbones import is_users_own
from hdcnn_core.deploy.package import Package
from hdcnn_core.errors import InputError
from hdcnn_core.user_code import has_digest, is_installed, libraries_used, source_files

CODE = "code"


def collect_source(backbone: str, digest: str) -> tuple[dict[str, bytes], set[str]]:
    """Return the backbone's source files by their path in a model's folder, and the libraries it needs.

    An installed distribution is not copied, since it may hold more than Python files.
    """
    try:
        unchanged = has_digest(backbone, digest)
    except InputError:
        unchanged = False
    if not unchanged:
        raise InputError(
            f"model.backbone: the source that {backbone} was trained from is not in {Path.cwd()} or "
            "installed; go to the folder where the sweep ran, and undo any edits to its code since"
        )
    files = source_files(backbone)
    copied = {
        f"{CODE}/{name.replace('.', '/')}{'/__init__' * (file.stem == '__init__')}.py": file.read_bytes()
        for name, file in files.items()
        if not is_installed(file)
    }
    return copied, libraries_used(files)


@contextmanager
def importing_from(package: Package) -> Iterator[None]:
    """Import the model's own modules within this block, hiding any others with the same names.

    So two models can each have their own `nets`, and only the files that the description lists are run.
    """
    # Any other model was opened without trust, and must not bring a `timm` of its own.
    trusted = is_users_own(package.description.architecture.backbone)
    names = [name for name in package.description.files if trusted and name.startswith(f"{CODE}/")]
    finder = _Finder({name: package.read(name) for name in names})
    tops = {Path(name).parts[1].removesuffix(".py") for name in names}

    def taken_out() -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in tops}

    hidden = taken_out()
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        if hidden:  # else they stay, for a `forward` that imports from its own package
            taken_out()
            sys.modules.update(hidden)


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.SourceLoader):  # type: ignore[misc]
    """Imports exactly the bytes that were checked, and neither reads nor writes bytecode."""

    def __init__(self, sources: Mapping[str, bytes]) -> None:
        self._sources = sources

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if self.get_filename(fullname) in self._sources:
            return importlib.util.spec_from_loader(fullname, self)
        if any(name.startswith(f"{_stem(fullname)}/") for name in self._sources):  # it has no __init__.py
            return ModuleSpec(fullname, None, is_package=True)
        return None

    def get_filename(self, fullname: str) -> str:
        package = f"{_stem(fullname)}/__init__.py"
        return package if package in self._sources else f"{_stem(fullname)}.py"

    def get_data(self, path: str) -> bytes:
        return self._sources[path]


def _stem(module: str) -> str:
    return f"{CODE}/{module.replace('.', '/')}"
