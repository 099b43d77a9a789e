"""The registry of the user's component classes: agents, torsos, heads, samplers and strategies."""

import inspect

from dqn.utils.errors import UsageError
from dqn.utils.imports import import_user_module

# The keys of a config's `agent` section whose value may be the name of a user's class.
COMPONENT_KEYS = ("algorithm", "torso", "head", "sampler", "exploration")
BUILTIN_PACKAGES = ("dqn", "tabular")

_registered_classes: dict[str, type] = {}


def register(name: str, component: type) -> None:
    """Register the class `component` under `name`, so that configs and saved runs can refer to it.

    The class is an agent, torso, head, sampler or exploration strategy.
    """
    if not isinstance(name, str) or not isinstance(component, type):
        raise UsageError(
            f"register takes a name and a class, as in dqn.register('my_head', MyHead); got "
            f"name={name!r} and component={component!r}."
        )
    _registered_classes[name] = component


def get_registered_classes() -> dict[str, type]:
    """Return a copy of the registry."""
    return dict(_registered_classes)


def is_registered(name: object) -> bool:
    """Return whether `name` is the name of a registered class."""
    return isinstance(name, str) and name in _registered_classes


def is_builtin_class(cls: type) -> bool:
    """Return whether `cls` is defined in this project."""
    return str(cls.__module__).partition(".")[0] in BUILTIN_PACKAGES


def resolve_component_name(value: object) -> object:
    """Return the name under which a config stores the component `value`.

    A class is registered, and a `module:Class` string is imported and registered. Other values
    of Python's built-in types are returned unchanged, for validation to accept or reject.
    """
    if isinstance(value, type):
        names = (name for name, component in _registered_classes.items() if component is value)
        name = next(names, f"{value.__module__}:{value.__qualname__}")
        register(name, value)
        return name
    if isinstance(value, str):
        if ":" in value and not is_registered(value):
            register(value, _import_class(value))
    elif type(value).__module__ != "builtins":
        raise UsageError(f"Pass the class {type(value).__name__} itself, not an instance of it.")
    return value


def get_component_class[T](name: str, base_class: type[T]) -> type[T]:
    """Return the class registered as `name`, which must be a concrete subclass of `base_class`."""
    component = _registered_classes[name]
    if not issubclass(component, base_class):
        package = "torch.nn" if base_class.__module__.startswith("torch.") else "dqn"
        raise UsageError(f"{name} must be a subclass of {package}.{base_class.__name__}.")
    if missing_methods := sorted(getattr(component, "__abstractmethods__", ())):
        raise UsageError(f"{name} must define {', '.join(missing_methods)}.")
    return component


def create_component[T](component: type[T], **arguments: object) -> T:
    """Construct `component` with `arguments` by position. Their names appear only in the error."""
    try:
        inspect.signature(component).bind(*arguments.values())
    except TypeError as error:
        expected = ", ".join(["self", *arguments])
        raise UsageError(f"{component.__name__} needs __init__({expected}).") from error
    return component(*arguments.values())


def _import_class(name: str) -> type:
    """Import the class that `name` specifies as `module:Class`."""
    module_name, _, class_name = name.partition(":")
    if module_name.endswith(".py") or not all(map(str.isidentifier, module_name.split("."))):
        raise UsageError(
            f"Write {name!r} as module:Class, such as my_file:MyClass for my_file.py in the "
            "working directory or on PYTHONPATH."
        )
    try:
        component = getattr(import_user_module(module_name), class_name, None)
    except ImportError as error:
        raise UsageError(f"Cannot import {name}: {error}.") from error
    if not isinstance(component, type):
        raise UsageError(f"The module {module_name} has no class {class_name!r}.")
    return component
