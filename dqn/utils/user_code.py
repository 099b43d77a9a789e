"""The digest of the user's code that an environment or an agent runs.

A module counts as a whole. Of a script or a notebook, only the definitions and values in use count,
so that the code that starts the runs can change.
"""

import dis
import re
from collections.abc import Iterable, Mapping
from enum import Enum
from functools import cached_property, partial
from numbers import Number
from pathlib import Path, PurePath
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from dqn.utils.object_content import compute_array_digest, get_attributes, is_timestamp
from dqn.utils.syntax_trees import (
    MAIN_MODULE,
    compute_digest,
    describe_function,
    generate_code_objects,
)
from dqn.utils.user_modules import is_library_module, read_user_modules

CODE_DIGEST_LENGTH = 8
MAX_DEPTH = 20
MAX_ITEMS_PER_CONTAINER = 100_000
# Python adds these to a class, and they differ between its versions.
_GENERATED_FUNCTION_PATTERN = re.compile(r"__create_fn__|.*__annotate")
_GENERATED_DATA_PATTERN = re.compile(r"_.*_|_abc_impl")


class UserCode(NamedTuple):
    """The result of `describe_user_code`."""

    digest: str | None  # None if only libraries are used
    paths: frozenset[Path] = frozenset()  # the files that contain the code


NO_USER_CODE = UserCode(digest=None)


def describe_user_code(definitions: Iterable[object], values: Iterable[object] = ()) -> UserCode:
    """Describe the classes, functions and modules in `definitions` and `values`, and all they use.

    A package in site-packages counts only if it has one of `definitions`. Data in `values` counts
    as code.
    """
    definitions = list(definitions)
    collector = _CodeCollector()
    for value in (*definitions, *values):
        collector.add_root(value)
    collector.add_used_attributes()
    package_names = {get_module_name(item).partition(".")[0] for item in definitions}
    modules = read_user_modules(collector.module_names, package_names)
    entries = collector.list_entries()
    entries += [module.description.digest for module in modules.values()]
    digest = compute_digest(repr(sorted(entries)))[:CODE_DIGEST_LENGTH] if entries else None
    paths = collector.script_paths | {module.path for module in modules.values()}
    return UserCode(digest, frozenset(path for path in paths if path.is_file()))


class _CodeCollector:
    """Follows the references of the main module's definitions, as far as other modules."""

    def __init__(self) -> None:
        self.module_names: set[str] = set()
        self.script_paths: set[Path] = set()
        # Each description, with the names by which a mutation would refer to its value.
        self._entries: set[tuple[tuple[str, ...], str]] = set()
        self._mutated_names: set[str] = set()
        self._used_names: set[str] = set()
        self._objects: dict[int, object] = {}
        self._visited: dict[int, object] = {}

    def add_root(self, value: object) -> None:
        """Collect a definition, or record data."""
        description = self._describe_value(value, MAX_DEPTH)
        if isinstance(value, Mapping):
            self._entries.add(((), description))

    def add_used_attributes(self) -> None:
        """Collect those attributes of the objects found whose names the script's functions use."""
        added_keys: set[tuple[int, str]] = set()
        while attributes := {
            (object_id, name): value
            for object_id, instance in self._objects.items()
            for name, value in get_attributes(instance).items()
            if name in self._used_names and (object_id, name) not in added_keys
        }:
            added_keys.update(attributes)
            for (object_id, name), value in attributes.items():
                cls = type(self._objects[object_id])
                prefixes = (".", "self.") if cls.__module__ == MAIN_MODULE else (".",)
                self._add_variable(cls.__name__, name, value, prefixes)

    def list_entries(self) -> list[str]:
        """Return the descriptions, without the variables that the code modifies, such as logs."""
        return [text for names, text in self._entries if self._mutated_names.isdisjoint(names)]

    def _add_variable(self, owner: str, name: str, value: object, prefixes: Iterable[str]) -> None:
        if name.lower() != "seed" and not is_timestamp(value):
            text = f"{owner}.{name}={self._describe_value(value, MAX_DEPTH)}"
            self._entries.add((tuple(prefix + name for prefix in prefixes), text))

    def _describe_value(self, value: Any, depth: int) -> str:
        """Return a description of `value`. That of an object has only its class."""
        if isinstance(value, Enum):
            value = (type(value), value.name)
        if value is None or isinstance(value, Number | str | bytes | range | np.generic):
            return ascii(value)
        if isinstance(value, PurePath):
            return value.name  # the directory depends on where the project is
        if isinstance(value, ModuleType | type | FunctionType):
            return self._add_definition(value)
        if digest := compute_array_digest(value):
            return digest
        if depth == 0:
            return ""
        children = _list_children(value)
        if children is None:
            self._objects[id(value)] = value
            if wrapped := get_attributes(value).get("__wrapped__"):  # as under `njit` or `cache`
                self.add_root(wrapped)
            return self._add_definition(type(value))
        descriptions = [
            self._describe_value(child, depth - 1) for child in children[:MAX_ITEMS_PER_CONTAINER]
        ]
        is_unordered = isinstance(value, set | frozenset)
        return compute_digest(repr(sorted(descriptions) if is_unordered else descriptions))

    def _add_definition(self, definition: ModuleType | type | FunctionType) -> str:
        """Collect `definition`, and return its name."""
        if id(definition) not in self._visited:
            self._visited[id(definition)] = definition
            module_name = get_module_name(definition)
            self.module_names.add(module_name)
            if isinstance(definition, FunctionType):
                if module_name == MAIN_MODULE:
                    self._add_script_function(definition)
                elif hasattr(definition, "__wrapped__"):
                    self.add_root(definition.__wrapped__)
            elif isinstance(definition, type) and not is_library_module(module_name):
                bases = [self._add_definition(base) for base in definition.__bases__]
                if module_name == MAIN_MODULE:
                    self._add_script_class(definition, bases)
        return definition.__name__

    def _add_script_class(self, cls: type, base_names: list[str]) -> None:
        self._entries.add(((), f"{cls.__name__}({base_names})"))
        for name, value in list(vars(cls).items()):
            if isinstance(value, FunctionType):
                if _GENERATED_FUNCTION_PATTERN.match(value.__code__.co_qualname):
                    continue
                if get_module_name(value) != MAIN_MODULE:
                    self.add_root(value)
                    continue
            elif _GENERATED_DATA_PATTERN.fullmatch(name):
                continue
            self._add_variable(cls.__name__, name, value, prefixes=["."])

    def _add_script_function(self, function: FunctionType) -> None:
        code, description = function.__code__, describe_function(function)
        owner = code.co_qualname.rpartition("<locals>.")[2]
        self._entries.add(((), f"{owner}:{description.digest}"))
        self.script_paths.add(Path(code.co_filename))
        self.module_names.update(name for name in description.imported_names if name[0] != ".")
        self._mutated_names.update(description.mutated_names)

        names = {name for item in generate_code_objects(code) for name in item.co_names}
        self._used_names |= names
        variables = {name: function.__globals__[name] for name in _list_global_names(function)}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if cell != type(cell)():  # an empty cell is a variable that is still unbound
                variables[name] = cell.cell_contents
        variables["<defaults>"] = (function.__defaults__, function.__kwdefaults__)
        for name, value in variables.items():
            self._add_variable(owner, name, value, prefixes=[""])
            if isinstance(value, ModuleType):  # `import package.module` binds only the package
                self.module_names.update(f"{value.__name__}.{item}" for item in names)


def get_module_name(definition: object) -> str:
    """Return the name of the module that contains a class, a function or a module."""
    if isinstance(definition, ModuleType):
        return definition.__name__
    if isinstance(definition, FunctionType):  # `functools.wraps` overwrites `__module__`
        return str(definition.__globals__.get("__name__", ""))
    return str(getattr(definition, "__module__", ""))


def _list_global_names(function: FunctionType) -> set[str]:
    """Return the global variables that `function` reads."""
    names = {
        instruction.argval
        for code in generate_code_objects(function.__code__)
        for instruction in dis.get_instructions(code)
        if instruction.opname == "LOAD_GLOBAL"
    }
    return {name for name in names & function.__globals__.keys() if not name.startswith("__")}


def _list_children(value: object) -> list[object] | None:
    """Return the items of a container or the functions of a descriptor, or None for an object."""
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, cached_property):
        return [value.func]
    return None
