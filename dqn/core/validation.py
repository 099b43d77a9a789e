"""Converting plain values to settings dataclasses, with an error that names any invalid key."""

import math
import os
from collections.abc import Collection, Mapping
from dataclasses import fields, is_dataclass
from numbers import Integral, Real
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from dqn.core.fields import SettingSpec, list_settings
from dqn.core.registry import is_registered
from dqn.utils.errors import UsageError, create_unknown_name_error

MAX_INTEGER = 2**63 - 1


def build_settings[T](settings_class: type[T], values: object, prefix: str = "") -> T:
    """Return a `settings_class` from `values`. `prefix`, such as "env.", precedes each key."""
    return settings_class(**convert_section(settings_class, values, prefix))


def convert_section(settings_class: type, values: object, prefix: str = "") -> dict[str, object]:
    """Return `values` converted to their declared types. Each one is validated on its own."""
    names = [dataclass_field.name for dataclass_field in fields(settings_class)]
    if not isinstance(values, Mapping):
        raise UsageError(
            f"{prefix[:-1]} is a section: set a key such as {prefix}{min(names)}, not "
            f"{values!r:.200}."
        )
    settings = list_settings(settings_class, prefix)
    annotations = get_type_hints(settings_class)
    converted = {}
    for name, value in values.items():
        key = f"{prefix}{name}"
        if name not in names:
            raise create_unknown_name_error("key", key, settings)
        spec = settings[key].spec if key in settings else SettingSpec()
        converted[name] = _convert_value(key, value, annotations[name], spec)
        if spec.builtin_components is not None and converted[name] is not None:
            check_component_name(key, converted[name], spec.builtin_components)
    return converted


def check_component_name(key: str, name: str, builtin_names: Collection[str]) -> None:
    """Raise `UsageError` unless `name` is either in `builtin_names` or registered."""
    if name in builtin_names and is_registered(name):
        raise UsageError(f"{key}={name} is built in. Register your class under another name.")
    if name not in builtin_names and not is_registered(name):
        if builtin_names:
            problem = str(create_unknown_name_error(f"value for {key}:", name, builtin_names))
        else:
            problem = f"Unknown {key} {name!r}."
        raise UsageError(
            f"{problem} For a custom class, write module:Class, or call "
            f"dqn.register({name!r}, the_class) first."
        )


def _convert_value(key: str, value: Any, annotation: Any, spec: SettingSpec) -> Any:
    """Return `value` as the type `annotation`. The bounds in `spec` also apply to list items."""
    origin, type_arguments = get_origin(annotation), get_args(annotation)
    if isinstance(annotation, type) and is_dataclass(annotation):
        return build_settings(annotation, value, f"{key}.")
    if origin in (UnionType, Union):  # only `X | None` is supported
        if value in (None, "None"):
            return None
        return _convert_value(key, value, type_arguments[0], spec)
    if origin is Literal:
        if value not in type_arguments:
            raise create_unknown_name_error(f"value for {key}:", value, type_arguments)
        return value
    if origin in (tuple, list):
        items = value if isinstance(value, list | tuple) else [value]
        return origin(_convert_value(key, item, type_arguments[0], spec) for item in items)
    if origin is dict:
        if not isinstance(value, Mapping):
            raise UsageError(f"{key} is a section: write {key}.NAME=VALUE, not {value!r:.200}.")
        return {
            name: _convert_value(f"{key}.{name}", item, type_arguments[1], SettingSpec())
            for name, item in value.items()
        }
    if annotation in (Any, list, tuple, dict):
        is_numpy_scalar = hasattr(value, "dtype") and value.shape == ()
        return value.tolist() if is_numpy_scalar else value
    if annotation is bool:
        if not isinstance(value, bool):
            raise UsageError(f"{key} must be true or false, not {value!r:.200}.")
        return value
    if annotation is str:
        if not isinstance(value, str | os.PathLike):
            raise UsageError(f"{key} must be a string, not {value!r:.200}.")
        return os.fspath(value)
    if annotation not in (int, float):
        raise UsageError(
            f"{key} has the unsupported type annotation {annotation}. Use numbers, strings, lists "
            "and dicts."
        )
    return _convert_number(key, value, annotation, spec)


def _convert_number(key: str, value: object, number_type: type, spec: SettingSpec) -> float:
    if isinstance(value, Integral) and abs(int(value)) > MAX_INTEGER:
        raise UsageError(f"{key} is too large: the limit is {MAX_INTEGER}.")
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise UsageError(f"{key} must be a number, not {value!r:.200}.")
    if number_type is int and value != math.floor(value):
        raise UsageError(f"{key} must be an integer, not {value!r:.200}.")
    number = number_type(value)
    if spec.above is not None and number <= spec.above:
        raise UsageError(f"{key} must be above {spec.above}, not {value!r:.200}.")
    if spec.at_least is not None and number < spec.at_least:
        raise UsageError(f"{key} must be at least {spec.at_least}, not {value!r:.200}.")
    if spec.at_most is not None and number > spec.at_most:
        raise UsageError(f"{key} must be at most {spec.at_most}, not {value!r:.200}.")
    return number
