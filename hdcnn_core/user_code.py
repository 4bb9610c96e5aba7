"""Imports and hashes a user's code, named as module:name. The module is installed or in the current folder.

Throughout, `setting` is the field of the sweep file that names the code. Error messages start with it.
"""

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

BACKBONE = "model.backbone"
OWN_PACKAGES = ("hdcnn_core", "sweeps", "ray_jobs")
"""An editable install does not list these among the installed distributions."""


def imported(import_path: str, setting: str | None = None) -> Any:
    """Import module:name and return the object. With a `setting`, any failure becomes an `InputError`."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(import_path)
    except Exception as error:
        if not setting:
            raise
        raise InputError(
            f"{setting}: {import_path} cannot be imported ({type(error).__name__}: {error}); "
            f"give module:name, with the module in {Path.cwd()} or installed"
        ) from error


@functools.cache
def import_unchanged(import_path: str, digest: str, setting: str = BACKBONE) -> None:
    """Import the code if its source still has this digest. Later edits do not reach this process."""
    if not has_digest(import_path, digest, setting):
        raise ImportError(f"the source of {import_path} has changed since the sweep began; run it again")
    imported(import_path, setting)


def has_digest(import_path: str, digest: str, setting: str = BACKBONE) -> bool:
    """True if the source has this digest, of either kind."""
    return digest == source_digest(import_path, setting) or digest == bytes_digest(import_path, setting)


def source_digest(import_path: str, setting: str = BACKBONE) -> str:
    """Return the digest of the source's code. Comments, docstrings and formatting do not count."""
    files = source_files(import_path, setting)
    digests = {name: syntax_digest(ast.parse(file.read_bytes())) for name, file in files.items()}
    return hashlib.sha256(ascii(sorted(digests.items())).encode()).hexdigest()


def bytes_digest(import_path: str, setting: str = BACKBONE) -> str:
    """Return the digest of the source's bytes, by which releases up to 0.5 keyed their stages."""
    sources = {name: file.read_bytes() for name, file in source_files(import_path, setting).items()}
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()


def source_files(import_path: str, setting: str = BACKBONE) -> dict[str, Path]:
    """Return the files of the module and of all the user's modules that it imports, by module name.

    Installed libraries are left out, unless the module is part of one.
    """
    module = import_path.partition(":")[0]
    libraries = {*sys.stdlib_module_names, *_distributions(), *OWN_PACKAGES} - {module.partition(".")[0]}
    if not _file(module):
        raise InputError(f"{setting}: no module {module} is in {Path.cwd()} or installed")
    files: dict[str, Path] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        waiting += [name.rpartition(".")[0]] if "." in name else []
        if name not in files and name.partition(".")[0] not in libraries and (file := _file(name)):
            files[name] = file
            try:
                waiting += _imports(name, file)
            except (ImportError, SyntaxError) as error:
                raise InputError(f"{setting}: {file} cannot be imported ({error})") from None
    return files


def libraries_used(files: Mapping[str, Path]) -> set[str]:
    """Return the installed distributions that these modules import or belong to."""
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
    """Find a module's source file without importing it or its parents."""
    folders, origin = [*sys.path, str(Path.cwd())], None
    for part in module.split("."):
        if not (spec := PathFinder.find_spec(part, folders)):
            return None
        folders, origin = list(spec.submodule_search_locations or ()), spec.origin
    return Path(origin) if origin and origin.endswith(".py") else None


def _imports(module: str, file: Path) -> Iterator[str]:
    """Yield the absolute names that a module imports."""
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(file.read_bytes(), file)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{origin}.{alias.name}" for alias in node.names)
