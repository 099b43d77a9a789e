"""Merging config layers, such as defaults, presets and overrides. Settings declare their rules."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from dqn.config.algorithms import BUILTIN_ALGORITHMS, get_settings_class
from dqn.config.schema import ENV_SETTINGS_BY_SOURCE, list_config_settings
from dqn.config.size_limits import check_config_size
from dqn.core.fields import Section, Setting

NAMED_SECTIONS = ("agent", "env")  # `agent=NAME` is short for `agent.name=NAME`
MISSING = object()  # the result of `find_value` for an absent key

type KeyPath = tuple[Any, ...]  # the keys that lead to a value in nested dicts


def nest_keys(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return dotted keys as nested dicts. The result always has the `agent` and `env` sections."""
    check_config_size(overrides)
    layers: list[dict[str, Any]] = [{section: {} for section in NAMED_SECTIONS}]
    for key, value in overrides.items():
        if key in NAMED_SECTIONS and isinstance(value, Mapping):
            layers += [nest_keys({f"{key}.{name}": item}) for name, item in value.items()]
            continue
        path = [key, "name"] if key in NAMED_SECTIONS else key.split(".")
        for name in reversed(path):
            value = {name: value}
        layers.append(value)
    return merge_dicts(*layers)


def flatten_keys(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested dicts as one dict with dotted keys. Tuples become lists, as in a YAML file."""
    flat_values: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat_values |= flatten_keys(value, f"{prefix}{key}.")
        else:
            flat_values[f"{prefix}{key}"] = _convert_tuples_to_lists(value)
    return flat_values


def merge_dicts(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Return a recursive merge of `layers` in which later layers take precedence."""
    merged: dict[str, Any] = {}
    for layer in layers:
        _merge_in_place(merged, layer)
    return merged


def find_value(values: Mapping[str, Any], path: KeyPath) -> Any:
    """Return the value at `path` in the nested dicts `values`, or `MISSING`."""
    value: Any = values
    for name in path:
        value = value.get(name, MISSING) if isinstance(value, Mapping) else MISSING
    return value


def remove_keys(values: Mapping[str, Any], paths: Iterable[KeyPath]) -> dict[str, Any]:
    """Return a copy of the nested dicts `values` without the keys at `paths`, which must exist."""
    remaining_values = merge_dicts(values)
    for path in paths:
        del find_value(remaining_values, path[:-1])[path[-1]]
    return remaining_values


def apply_overrides(
    *layers: Mapping[str, Any], settings: Mapping[str, Setting] | None = None
) -> dict[str, Any]:
    """Merge `layers` under the `replaces`, `implies` and `requires` rules of their settings.

    `settings` maps the config's dotted keys to their settings. If it is None, because the agent and
    the environment are not known yet, the rules of all built-in ones apply.
    """
    settings_by_section: dict[str, dict[str, Setting]] = {}
    for key, setting in (settings or _list_builtin_settings()).items():
        section_path = key.rpartition(".")[0]
        settings_by_section.setdefault(section_path, {})[setting.name] = setting

    merged: dict[str, Any] = {}
    for layer in layers:
        for section_path, section_settings in settings_by_section.items():
            path = tuple(filter(None, section_path.split(".")))
            overrides = find_value(layer, path)
            if not isinstance(overrides, Mapping):
                continue
            inherited = merged
            for name in path:
                if not isinstance(inherited.get(name), dict):
                    inherited[name] = {}
                inherited = inherited[name]
            _apply_rules(overrides, inherited, section_settings)
        merged = merge_dicts(merged, layer)
    return merged


def _apply_rules(
    overrides: Section, inherited: dict[str, Any], settings: Mapping[str, Setting]
) -> None:
    """Modify the `inherited` values of one section as the rules require for its `overrides`."""
    changed_names = set(overrides)
    for name in overrides.keys() & settings.keys():
        spec = settings[name].spec
        if overrides[name] is not None:
            changed_names.update(spec.replaces)
            for replaced_name in spec.replaces:
                inherited.pop(replaced_name, None)
    for name, setting in settings.items():
        if name in overrides and setting.spec.implies:
            inherited.update(setting.spec.implies(overrides, inherited))
        for required_name, required_value in setting.spec.requires.items():
            value = overrides.get(required_name, settings[required_name].default)
            if required_name in changed_names and value != required_value:
                inherited.pop(name, None)


def _merge_in_place(merged: dict[str, Any], layer: Mapping[str, Any]) -> None:
    """Merge `layer` into `merged`, which shares none of its dicts afterward."""
    for key, value in layer.items():
        if isinstance(value, Mapping):
            if not isinstance(merged.get(key), dict):
                merged[key] = {}
            _merge_in_place(merged[key], value)
        else:
            merged[key] = value


@cache
def _list_builtin_settings() -> dict[str, Setting]:
    settings: dict[str, Setting] = {}
    for algorithm in BUILTIN_ALGORITHMS:
        for env_class in ENV_SETTINGS_BY_SOURCE.values():
            settings |= list_config_settings(get_settings_class(algorithm), env_class)
    return settings


def _convert_tuples_to_lists(value: object) -> object:
    if isinstance(value, tuple | list):
        return [_convert_tuples_to_lists(item) for item in value]
    return value
