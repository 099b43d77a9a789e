"""Validating the plain values of a config, and converting them to a `Config`."""

from collections.abc import Collection, Mapping
from dataclasses import asdict
from difflib import get_close_matches
from typing import Any

from dqn.config.algorithms import get_settings_class
from dqn.config.merge import KeyPath
from dqn.config.schema import (
    ENV_SETTINGS_BY_SOURCE,
    UNTYPED_SETTINGS,
    Config,
    RunSettings,
    list_config_settings,
)
from dqn.config.size_limits import check_config_size
from dqn.config.tagged_values import remove_type_tags
from dqn.config.unused_settings import UnusedSettingsError
from dqn.core.fields import list_settings
from dqn.core.validation import build_settings, convert_section
from dqn.deep.settings import DQNSettings
from dqn.envs.settings import EnvSettings
from dqn.utils.errors import UsageError, create_unknown_name_error

# Names from textbooks and other libraries. By spelling alone, alpha would be corrected to gamma.
_SYNONYMS = {
    "agent.learning_rate": ("alpha", "lr"),
    "agent.trace_decay": ("lambda",),
    "agent.update_interval": ("train_freq", "gradient_steps"),
    "agent.hidden_sizes": ("net_arch",),
    "agent.prioritized": ("per",),
    "env.action_masks": ("action_mask", "action_masks", "masks"),
    "env.frame_stack": ("n_stack", "stack_size"),
    "env.reset_options": ("options",),
    "total_episodes": ("episodes",),
    "total_steps": ("steps", "total_timesteps"),
}
MIN_ENV_KEY_SIMILARITY = 0.75  # below it, an unknown key is more likely a constructor argument
# The keys of each section that select its settings class and are not settings themselves.
_SELECTOR_KEYS = {"agent": ("name", "algorithm"), "env": ("name", "source")}


def parse_config(values: Mapping[str, Any]) -> Config:
    """Return the validated `Config` of `values`. This inverts `Config.to_dict`."""
    check_config_size(values)
    _check_keys(values)
    agent_class = get_settings_class(values["agent"]["algorithm"])
    agent_settings: Any = build_settings(agent_class, _get_section(values, "agent"), "agent.")
    return Config(
        agent_name=values["agent"]["name"],
        algorithm=values["agent"]["algorithm"],
        # Building again also validates the defaults of a user's class, as loading the run does.
        agent=build_settings(agent_class, asdict(agent_settings), "agent."),
        env_name=values["env"]["name"],
        env_source=values["env"]["source"],
        env=parse_env_settings(values),
        run=build_settings(RunSettings, _get_run_section(values)),
    )


def parse_env_settings(values: Mapping[str, Any]) -> EnvSettings:
    """Return the validated `env` section of `values`."""
    env_class = ENV_SETTINGS_BY_SOURCE[values["env"]["source"]]
    return build_settings(env_class, _get_section(values, "env"), "env.")


def check_individual_values(values: Mapping[str, Any]) -> None:
    """Raise `UsageError` for an unknown key, or an agent or run value that is invalid by itself."""
    _check_keys(values)
    agent_class = get_settings_class(values["agent"]["algorithm"])
    convert_section(agent_class, _get_section(values, "agent"), "agent.")
    convert_section(RunSettings, _get_run_section(values))


def _get_section(values: Mapping[str, Any], section_name: str) -> dict[str, Any]:
    section = dict(values[section_name])
    for key in _SELECTOR_KEYS[section_name]:
        del section[key]
    for name in section.keys() & UNTYPED_SETTINGS:
        section[name] = remove_type_tags(section[name])
    return section


def _get_run_section(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in _SELECTOR_KEYS}


def _check_keys(values: Mapping[str, Any]) -> None:
    """Reject unknown keys. All sections are searched, so `gamma` suggests `agent.gamma`."""
    agent_class = get_settings_class(values["agent"]["algorithm"])
    env_class = ENV_SETTINGS_BY_SOURCE[values["env"]["source"]]
    settings = list_config_settings(agent_class, env_class)
    valid_keys = [*settings, "agent", "env", "eval", "config", "resume"]
    paths: list[KeyPath] = [(name,) for name in _get_run_section(values)]
    for section_name in _SELECTOR_KEYS:
        paths += [(section_name, name) for name in _get_section(values, section_name)]
    for path in paths:
        key = ".".join(map(str, path))
        if key not in valid_keys:
            if values["env"]["source"] == "factory":  # never suggest keys that a factory rejects
                valid_keys = [key for key in valid_keys if key not in ("env.id", "env.kwargs")]
            error = _create_unknown_key_error(key, valid_keys, values["agent"]["name"])
            raise UnusedSettingsError({path: str(error)})  # another run of a sweep may have it


def _create_unknown_key_error(key: str, valid_keys: Collection[str], agent_name: str) -> UsageError:
    if key in list_settings(DQNSettings, "agent."):
        return UsageError(
            f"{key} is a key of the DQN agents, and agent={agent_name} does not support it."
        )
    name = key.rpartition(".")[2]
    suggestions = [
        valid_key
        for valid_key, synonyms in _SYNONYMS.items()
        if name in synonyms and valid_key in valid_keys
    ]
    if key.startswith("env."):
        env_names = [key.removeprefix("env.") for key in valid_keys if key.startswith("env.")]
        matches = get_close_matches(name, env_names, n=1, cutoff=MIN_ENV_KEY_SIMILARITY)
        suggestions += [f"env.{match}" for match in matches]
        if not suggestions:
            message = f"Unknown key {key!r}. This environment has the keys {', '.join(env_names)}."
            if "kwargs" in env_names:
                message += f" If its constructor takes {name}, write env.kwargs.{name}."
            return UsageError(message)
    if suggestions:
        return UsageError(f"Unknown key {key!r}. Did you mean {suggestions[0]!r}?")
    return create_unknown_name_error("key", key, valid_keys)
