"""Preserving tuples and non-string keys in JSON and YAML, which have neither.

If a run was trained with `goal=(3, 3)`, its environment must not be recreated with `goal=[3, 3]`.
"""

from collections.abc import Mapping
from typing import Any

from dqn.utils.errors import UsageError

TUPLE_TAG = "(tuple)"
PAIRS_TAG = "(pairs)"


def add_type_tags(value: Any) -> Any:
    """Return `value` as JSON data, with each tuple and each dict of non-string keys tagged."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Mapping):
        if all(type(key) is str for key in value):
            return {key: add_type_tags(item) for key, item in value.items()}
        pairs = [[add_type_tags(key), add_type_tags(item)] for key, item in value.items()]
        return {PAIRS_TAG: pairs}
    if type(value) in (list, tuple):
        items = [add_type_tags(item) for item in value]
        return items if type(value) is list else {TUPLE_TAG: items}
    if getattr(value, "shape", None) == ():  # a NumPy scalar
        return add_type_tags(value.item())
    raise UsageError(
        "kwargs, env.reset_options and the keys of a Dict space must be numbers, strings, lists, "
        f"tuples and dicts, not {type(value).__name__}. For other values, create the environment "
        "in a function."
    )


def remove_type_tags(value: Any) -> Any:
    """Invert `add_type_tags`."""
    if isinstance(value, list):
        return [remove_type_tags(item) for item in value]
    if not isinstance(value, Mapping):
        return value
    for tag, container_type in ((TUPLE_TAG, tuple), (PAIRS_TAG, dict)):
        if value.keys() == {tag}:
            try:
                return container_type(remove_type_tags(value[tag]))
            except (TypeError, ValueError) as error:
                raise UsageError(f"Cannot decode the tagged value {value}: {error}.") from error
    return {key: remove_type_tags(item) for key, item in value.items()}
