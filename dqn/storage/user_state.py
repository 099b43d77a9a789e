"""Saving and restoring user-defined classes by reflection, without serialization methods.

A checkpoint holds every instance attribute of a user's object, except those that its classes list
in `rebuilt` and those that a built-in base class declares. The base's `get_state` saves those.
"""

import inspect
import sys
from enum import Enum
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

from gymnasium.wrappers.utils import RunningMeanStd

from dqn.core.registry import is_builtin_class
from dqn.core.state import Stateful
from dqn.utils.errors import UsageError

# The built-in named tuples that a user's class may store, by their name in the checkpoint format.
BUILTIN_NAMED_TUPLES = {
    "Batch": "dqn.deep.learning.targets:Batch",
    "Budget": "dqn.core.budget:Budget",
    "Distributions": "dqn.core.agent:Distributions",
    "Step": "dqn.core.step:Step",
    "Target": "dqn.deep.heads.base:Target",
}


def is_user_class(cls: type) -> bool:
    """Return whether the instances of `cls` are saved attribute by attribute.

    That is true for subclasses of built-in classes, and for classes that belong to neither the
    standard library nor an installed package.
    """
    package_name = str(cls.__module__).partition(".")[0]
    if is_builtin_class(cls) or package_name in (*sys.stdlib_module_names, "gymnasium"):
        return cls in (SimpleNamespace, RunningMeanStd)
    package_file = getattr(sys.modules.get(package_name), "__file__", None) or ""
    return any(map(is_builtin_class, cls.__mro__)) or "-packages" not in package_file


def find_stateful_base(cls: type) -> type[Stateful] | None:
    """Return the built-in class whose `get_state` and `set_state` apply to instances of `cls`.

    A user's subclass may use those two method names for another purpose.
    """
    builtin_bases = filter(is_builtin_class, cls.__mro__)
    return next((base for base in builtin_bases if issubclass(base, Stateful)), None)


def has_state_dict(value: object) -> bool:
    """Return whether `value` follows torch's `state_dict` convention."""
    return hasattr(type(value), "state_dict") and hasattr(type(value), "load_state_dict")


def list_user_attributes(value: object) -> list[str]:
    """Return the names of the attributes that a checkpoint saves for a user's object."""
    slot_names = [
        name
        for cls in type(value).__mro__
        for name, member in vars(cls).items()
        if isinstance(member, MemberDescriptorType) and not name.startswith("__")
    ]
    names = [
        *getattr(value, "__dict__", ()),
        *(name for name in slot_names if hasattr(value, name)),
    ]
    excluded_names = list_excluded_attributes(type(value))
    return [name for name in names if name not in excluded_names]


def list_excluded_attributes(cls: type) -> set[str]:
    """Return the attributes of a user's class that are neither saved nor restored by reflection."""
    names: set[str] = set()
    for base in cls.__mro__:
        names.update(vars(base).get("rebuilt", ()))
        if is_builtin_class(base):
            names.update(inspect.get_annotations(base))
    torch = sys.modules.get("torch")
    if torch is not None and issubclass(cls, torch.nn.Module):
        names.update(vars(torch.nn.Module()))
    return names


def get_saved_class_name(cls: type) -> str:
    """Return the name under which a checkpoint refers to `cls`."""
    qualified_name = f"{cls.__module__}:{cls.__qualname__}"
    aliases = (alias for alias, name in BUILTIN_NAMED_TUPLES.items() if name == qualified_name)
    return next(aliases, qualified_name)


def find_saved_class(saved_name: str, base: type, fallback: type, location: str) -> Any:
    """Return the named tuple, enum or user's class `saved_name`, without importing anything.

    `base` is `tuple`, `Enum` or `object`. `fallback` is used if no loaded module has the class.
    """
    module_name, _, qualified_name = BUILTIN_NAMED_TUPLES.get(saved_name, saved_name).partition(":")
    cls: Any = sys.modules.get(module_name)
    for name in qualified_name.split("."):
        cls = getattr(cls, "__dict__", {}).get(name)
    cls = cls or fallback
    # A `__del__` method would run code on untrusted attribute values from the file.
    if isinstance(cls, type) and issubclass(cls, base) and not hasattr(cls, "__del__"):
        is_user_data = is_user_class(cls) and not any(map(is_builtin_class, cls.__mro__))
        is_named_tuple = base is tuple and hasattr(cls, "_fields")
        if is_user_data or is_named_tuple or base is Enum:
            return cls
    raise create_unrestorable_error(saved_name, location)


def create_unrestorable_error(class_name: str, location: str) -> UsageError:
    """Return the error for an object that cannot be restored at `location` ("Class.attribute")."""
    attribute_name = location.rpartition(".")[2]
    type_name = class_name.rpartition(":")[2]
    return UsageError(
        f"{location} was of type `{type_name}`, which a checkpoint cannot construct. "
        f"Create it in __init__; or, to continue without it, add rebuilt = ({attribute_name!r},) "
        "to the class."
    )
