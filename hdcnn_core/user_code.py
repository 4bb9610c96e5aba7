"""A user's own backbone, named as module:function. The module is installed, or lies in the current folder."""

import ast
import functools
import hashlib
import importlib.metadata
import importlib.util
import pkgutil
import sys
from collections.abc import Iterator, Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from hdcnn_core.errors import InputError
from hdcnn_core.syntax_digest import syntax_digest


def imported(import_path: str) -> Any:
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    return pkgutil.resolve_name(import_path)


@functools.cache
def import_unchanged(import_path: str, digest: str) -> None:
    """Once it is imported, later edits no longer reach this process."""
    if not has_digest(import_path, digest):
        raise ImportError(f"the source of {import_path} has changed since the sweep began; run it again")
    imported(import_path)


def has_digest(import_path: str, digest: str) -> bool:
    """True if the source has this digest, of either kind."""
    return digest == source_digest(import_path) or digest == bytes_digest(import_path)


def source_digest(import_path: str) -> str:
    """Return the digest of the source's code. Comments, docstrings and formatting do not count."""
    digests = {name: syntax_digest(_parsed(file)) for name, file in source_files(import_path).items()}
    return hashlib.sha256(ascii(sorted(digests.items())).encode()).hexdigest()


def bytes_digest(import_path: str) -> str:
    """Return the digest of the source's bytes, by which releases up to 0.5 keyed their stages."""
    sources = {name: file.read_bytes() for name, file in source_files(import_path).items()}
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()


def source_files(import_path: str) -> dict[str, Path]:
    """The module in module:function, and all that it imports, however indirectly, from the user's code.

    Installed libraries are left out, unless the module is part of one.
    """
    module = import_path.partition(":")[0]
    libraries = {*sys.stdlib_module_names, *_distributions(), "hdcnn_core"}
    libraries.discard(module.partition(".")[0])
    if not _file(module):
        raise InputError(f"model.backbone: no module {module} is in {Path.cwd()} or installed")
    files: dict[str, Path] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        waiting += [name.rpartition(".")[0]] if "." in name else []
        if name not in files and name.partition(".")[0] not in libraries and (file := _file(name)):
            files[name] = file
            waiting += _imports(name, file)
    return files


def libraries_used(files: Mapping[str, Path]) -> set[str]:
    """The installed distributions that these modules import, or are part of."""
    owners = _distributions()
    used = [*files, *(name for module in files.items() for name in _imports(*module))]
    own = [name for name, file in files.items() if not is_installed(file)]
    packages = {name.partition(".")[0] for name in used} - {name.partition(".")[0] for name in own}
    return {owner for package in packages - {"hdcnn_core"} for owner in owners.get(package, ())}


def is_installed(file: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(file.parts)


@functools.cache
def _distributions() -> Mapping[str, list[str]]:
    """Return the distributions that provide each package. Finding them takes about a second."""
    return importlib.metadata.packages_distributions()


def _file(module: str) -> Path | None:
    folders, origin = [*sys.path, str(Path.cwd())], None
    for part in module.split("."):
        if not (spec := PathFinder.find_spec(part, folders)):
            return None
        folders, origin = list(spec.submodule_search_locations or ()), spec.origin
    return Path(origin) if origin and origin.endswith(".py") else None


def _imports(module: str, file: Path) -> Iterator[str]:
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    try:
        for node in ast.walk(_parsed(file)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                origin = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{origin}.{alias.name}" for alias in node.names)
    except ImportError as error:
        raise _not_importable(file, error) from None


def _parsed(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes(), file)
    except SyntaxError as error:
        raise _not_importable(file, error) from None


def _not_importable(file: Path, error: Exception) -> InputError:
    return InputError(f"model.backbone: {file} cannot be imported ({error})")
