"""Resolving several configs with shared keys, of which each run may use only some."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from dqn.config.merge import MISSING, KeyPath, find_value, remove_keys
from dqn.config.resolve import resolve_config
from dqn.config.schema import Config
from dqn.config.unused_settings import UnusedSettingsError
from dqn.utils.errors import UsageError

if TYPE_CHECKING:
    from dqn.envs.spec import EnvSpec


class KeyUsage(NamedTuple):
    """Which of its keys one run uses.

    Attributes:
        raw_config: The nested keys, including the unused ones.
        unused_keys: For each unused key, the error message that a single run would give.
        full_config: The config with the unused keys, or None if it equals that without them or
            the run's settings classes lack one of them.
    """

    raw_config: Mapping[str, Any]
    unused_keys: dict[KeyPath, str]
    full_config: Config | None


def resolve_used_keys(raw_config: Mapping[str, Any]) -> tuple[Config, "EnvSpec", KeyUsage]:
    """Return what `resolve_config` returns for the used keys of `raw_config`, and their usage."""
    unused_keys: dict[KeyPath, str] = {}
    full_config = None
    while True:
        used_values = remove_keys(raw_config, unused_keys)
        try:
            config, env_spec = resolve_config(used_values)
        except UnusedSettingsError as error:
            if any(find_value(used_values, path) is MISSING for path in error.messages):
                raise  # the key is inherited from a preset
            if not unused_keys:
                full_config = error.config
            unused_keys |= error.messages
        else:
            return config, env_spec, KeyUsage(raw_config, unused_keys, full_config)


def check_values_are_used(usages: Sequence[KeyUsage]) -> None:
    """Raise `UsageError` if a key, or one of its values, is unused in every run that has it."""
    for path in dict.fromkeys(path for usage in usages for path in usage.unused_keys):
        values = [repr(find_value(usage.raw_config, path)) for usage in usages]
        pairs = list(zip(values, usages, strict=True))
        used_values = {value for value, usage in pairs if path not in usage.unused_keys}
        for value, usage in pairs:
            if value not in used_values:
                raise UsageError(usage.unused_keys[path])
