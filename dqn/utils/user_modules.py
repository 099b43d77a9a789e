"""Finding the user's modules, and the modules that they import, without importing any."""

import os
import sys
import sysconfig
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import NamedTuple

from dqn.utils.syntax_trees import (
    MAIN_MODULE,
    SourceDescription,
    compute_digest,
    describe_module_source,
    matches_source,
)

# A run records the versions of these, and never their source.
LIBRARY_PACKAGES = ("dqn", "tabular", "gymnasium", "ale_py", "torch", "numpy", "numba")
_INSTALLATION_DIRECTORY_NAMES = {"site-packages", "dist-packages"}


class UserModule(NamedTuple):
    """One file of the user's code."""

    path: Path
    description: SourceDescription


# The file may be edited while the process still runs the old code. A reload creates a new spec.
_loaded_modules: dict[str, tuple[ModuleSpec, UserModule]] = {}
_is_rereading = ContextVar("is_rereading", default=False)


def is_library_module(name: str) -> bool:
    """Return whether the module `name` belongs to Python or to one of `LIBRARY_PACKAGES`."""
    package_name = name.partition(".")[0]
    if package_name in LIBRARY_PACKAGES:
        return True
    if package_name == MAIN_MODULE or package_name not in sys.stdlib_module_names:
        return False
    path = _get_path(_find_module_spec(package_name))  # a user's file may shadow the module
    directories = [sysconfig.get_path("stdlib"), sysconfig.get_config_var("DESTSHARED")]
    return path is None or any(map(path.is_relative_to, filter(None, directories)))


def read_user_modules(
    names: Iterable[str], installed_packages: Collection[str]
) -> dict[str, UserModule]:
    """Return the user's modules among the dotted `names`, their packages and all that they import.

    A module in site-packages counts as the user's only if it is in `installed_packages`.
    """
    modules: dict[str, UserModule] = {}
    visited_names = {"", MAIN_MODULE}
    pending_names = list(names)
    while pending_names:
        name = pending_names.pop()
        if name in visited_names or is_library_module(name):
            continue
        visited_names.add(name)
        spec = _find_module_spec(name)
        path = _get_path(spec)
        if spec is None or path is None:  # an attribute of a module, or a namespace package
            pending_names.append(name.rpartition(".")[0])
            continue
        is_installed = not _INSTALLATION_DIRECTORY_NAMES.isdisjoint(path.parts)
        if is_installed and name.partition(".")[0] not in installed_packages:
            continue
        modules[name] = _read_module(spec, path)
        for imported_name in modules[name].description.imported_names:
            level = len(imported_name) - len(imported_name.lstrip("."))
            if level <= len(spec.parent.split(".") if spec.parent else ()):
                pending_names.append(resolve_name(imported_name, spec.parent))
    return modules


@contextmanager
def reread_modules() -> Iterator[None]:
    """Return a context in which modules are read as a new process would import them."""
    token = _is_rereading.set(True)
    try:
        yield
    finally:
        _is_rereading.reset(token)


def _find_module_spec(name: str) -> ModuleSpec | None:
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    parent_name = name.rpartition(".")[0]
    if not parent_name:
        return find_spec(name)
    parent_spec = _find_module_spec(parent_name)
    if parent_spec is None or not parent_spec.submodule_search_locations:
        return None
    # With a dotted name, the finder needs the parent of a namespace package to be imported.
    spec = PathFinder.find_spec(name.rpartition(".")[2], parent_spec.submodule_search_locations)
    if spec is not None:
        spec.name = name
    return spec


def _get_path(spec: ModuleSpec | None) -> Path | None:
    return Path(spec.origin) if spec and spec.origin and spec.has_location else None


def _read_module(spec: ModuleSpec, path: Path) -> UserModule:
    if _is_rereading.get():
        return UserModule(path, _describe_source(_read_source(path)))
    cached_spec, module = _loaded_modules.get(spec.name, (None, None))
    if module is None or cached_spec is not spec:
        source = _read_source(path)
        description = _describe_source(source)
        if _is_outdated(spec, path, source):
            warnings.warn(
                f"{path} has changed since it was imported, and this run uses the earlier code. "
                "Restart Python or reload the module.",
                stacklevel=1,
            )
            description = description._replace(digest=compute_digest(os.urandom(16)))
        module = UserModule(path, description)
        _loaded_modules[spec.name] = spec, module
    return module


def _is_outdated(spec: ModuleSpec, path: Path, source: bytes) -> bool:
    """Return whether the module of `spec` is loaded, and its file has been edited since then."""
    import psutil

    # Another loader, such as pytest's, may transform the code.
    if spec.name not in sys.modules or type(spec.loader) is not SourceFileLoader or not source:
        return False
    if path.stat().st_mtime < psutil.Process().create_time():
        return False
    try:
        return not matches_source(sys.modules[spec.name], source)
    except (SyntaxError, ValueError):
        return True


def _read_source(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""  # it may be in an archive


@lru_cache(maxsize=1024)
def _describe_source(source: bytes) -> SourceDescription:
    try:
        return describe_module_source(source)
    except (SyntaxError, ValueError):  # an extension module, or a file that is being edited
        return SourceDescription(compute_digest(source))
