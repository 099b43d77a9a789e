"""Finding the values that a user has set and that would have no effect on the run."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from dqn.config.algorithms import BUILTIN_ALGORITHMS
from dqn.config.conditions import RunContext, find_conditions, format_value
from dqn.config.merge import MISSING, KeyPath, find_value, remove_keys
from dqn.config.schema import Config, list_config_settings
from dqn.core.fields import Setting, list_settings
from dqn.utils.errors import UsageError

if TYPE_CHECKING:
    from dqn.envs.spec import EnvSpec

SAVED_VALUES_KEY = "(saved values)"  # the key of a raw config's `SavedValues`


@dataclass(frozen=True)
class SavedValues:
    """The nested values that a raw config took from a run's config.yaml, which lists every key."""

    values: Mapping[str, Any]


class UnusedSettingsError(UsageError):
    """Keys have no effect on a run, or its agent or environment does not have them.

    Attributes:
        messages: The error message of each key. The first is also that of the exception.
        config: The config with these keys, if there is one.
    """

    def __init__(self, messages: Mapping[KeyPath, str], config: Config | None = None) -> None:
        super().__init__(next(iter(messages.values())))
        self.messages = messages
        self.config = config

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self.messages,)


def check_overrides_are_used(
    overrides: Mapping[str, Any],
    config: Config,
    env_spec: "EnvSpec",
    build_config: Callable[[Mapping[str, Any]], Config],
    saved: SavedValues | None = None,
) -> None:
    """Raise `UnusedSettingsError` if one of the nested `overrides` has no effect on `config`.

    `build_config` returns the config for a subset of `overrides`. A value that the run would have
    without its key is accepted. One from `saved` gives only a warning, since a run's config.yaml
    must train again whatever it holds.
    """
    messages = dict(_iterate_unused_overrides(overrides, RunContext(config, env_spec)))
    if not messages:
        return
    default_config = build_config(remove_keys(overrides, messages))
    error_messages = {}
    for path, message in messages.items():
        if _get_setting_value(config, path) == _get_setting_value(default_config, path):
            continue
        if saved and find_value(saved.values, path) == find_value(overrides, path):
            warnings.warn(message, stacklevel=2)
        else:
            error_messages[path] = message
    if error_messages:
        raise UnusedSettingsError(error_messages, config)


def _iterate_unused_overrides(
    overrides: Mapping[str, Any], run: RunContext
) -> Iterator[tuple[KeyPath, str]]:
    """Yield the path and the error message of each override whose conditions do not hold."""
    settings = list_config_settings(type(run.agent), type(run.env))
    has_custom_class = _has_custom_class(run.config)
    for key, setting in settings.items():
        path = tuple(key.split("."))
        override = find_value(overrides, path)
        if override is MISSING or (path[0] == "agent" and has_custom_class):
            continue
        values: dict[KeyPath, object]
        if isinstance(override, Mapping):  # each item is used or unused by itself
            values = {(*path, name): {name: item} for name, item in override.items()}
        else:
            values = {path: _get_setting_value(run.config, path)}
        for value_path, value in values.items():
            if requirement := _find_unmet_requirement(setting, value, run):
                text = format_value(find_value(overrides, value_path))
                assignment = f"{'.'.join(map(str, value_path))}={text:.60}"
                yield value_path, f"{assignment} has no effect. It needs {requirement}."


def _find_unmet_requirement(setting: Setting, value: object, run: RunContext) -> str | None:
    """Return what `setting` needs in order to have an effect, or None if it has one.

    A value that disables an optional feature is always in effect, since the run lacks that feature.
    """
    if not setting.default and (value is False or value == setting.default):
        return None
    requirements = (condition(run, value) for condition in find_conditions(setting) or ())
    return next(filter(None, requirements), None)


def _has_custom_class(config: Config) -> bool:
    """Return whether the agent or a component is the user's, and so may read any `agent.*` key."""
    if config.algorithm not in BUILTIN_ALGORITHMS:
        return True
    return any(
        getattr(config.agent, name) not in (None, *setting.spec.builtin_components)
        for name, setting in list_settings(type(config.agent)).items()
        if setting.spec.builtin_components is not None
    )


def _get_setting_value(config: Config, path: KeyPath) -> object:
    """Return the value of the setting at `path`. For an item of a dict, that is the whole dict."""
    if path[0] in ("agent", "env"):
        return getattr(getattr(config, path[0]), path[1])
    return attrgetter(".".join(path))(config.run)
