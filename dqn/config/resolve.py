"""Resolving the user's keys, the presets and the defaults into one config."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from dqn.config import catalog
from dqn.config.algorithms import get_agent_class, get_settings_class
from dqn.config.builders import create_env_spec
from dqn.config.env_names import is_env_or_factory, resolve_env_name
from dqn.config.merge import apply_overrides, merge_dicts, nest_keys
from dqn.config.parse import check_individual_values, parse_config, parse_env_settings
from dqn.config.schema import ENV_SETTINGS_BY_SOURCE, Config, RunSettings, list_config_settings
from dqn.config.size_limits import check_config_size
from dqn.config.unused_settings import SAVED_VALUES_KEY, check_overrides_are_used
from dqn.core.registry import COMPONENT_KEYS, is_registered, resolve_component_name
from dqn.core.validation import check_component_name, convert_section
from dqn.utils.errors import UsageError

if TYPE_CHECKING:
    from dqn.core.spaces import Spaces
    from dqn.envs.spec import EnvSpec

DEFAULT_AGENT = "dqn"
DEFAULT_ENV = "taxi"
MIN_EPISODES_PER_ENV = 100
CUSTOM_AGENT_DEFAULTS = {"total_steps": 100_000, "num_envs": 16}

type Layer = Mapping[str, Any]


def resolve_config(
    raw_config: Mapping[str, Any], allow_unused: bool = False
) -> tuple[Config, "EnvSpec"]:
    """Return the config for the user's keys, and its environment spec, which the caller closes.

    The keys override the preset of the agent and environment, which overrides the agent's defaults
    for the kind of observation. A key that has no effect is an error unless `allow_unused`.
    """
    overrides = nest_keys(raw_config)
    saved_values = overrides.pop(SAVED_VALUES_KEY, None)
    _check_selector_keys(overrides)
    resolve_component_names(overrides)
    agent_name = overrides["agent"].setdefault("name", DEFAULT_AGENT)
    inheritance_chain = _read_agent_inheritance_chain(agent_name)
    algorithm = overrides["agent"]["algorithm"] = merge_dicts(*inheritance_chain.values())[
        "algorithm"
    ]

    env_choice = overrides["env"].pop("name", DEFAULT_ENV)
    has_source = is_env_or_factory(env_choice)
    if has_source and overrides["env"].keys() & {"id", "kwargs"}:
        raise UsageError(
            "env.id and env.kwargs do not apply to a factory or an instance: pass the arguments "
            "to the environment's constructor."
        )
    env_name = "gym" if has_source else resolve_env_name(env_choice, overrides["env"])
    env_entry = catalog.read_entry("env", env_name)
    source = "factory" if has_source else env_entry["source"]
    overrides["env"] |= {"name": env_name, "source": source}

    settings = list_config_settings(get_settings_class(algorithm), ENV_SETTINGS_BY_SOURCE[source])
    presets = [catalog.read_preset(name, env_name) for name in inheritance_chain]

    def merge_layers(observation_kind: str | None, user_layer: Layer) -> dict[str, Any]:
        defaults = _list_agent_defaults(
            inheritance_chain, observation_kind, is_atari=source == "ale"
        )
        layers = [env_entry["defaults"], *defaults, *presets, user_layer]
        return apply_overrides(*layers, settings=settings)

    def parse_layers(spaces: "Spaces", user_layer: Layer) -> Config:
        return parse_config(merge_layers(spaces.observation_kind, user_layer))

    @cache
    def build_config(spaces: "Spaces") -> Config:
        config = parse_layers(spaces, overrides)
        return config if "num_envs" in overrides else _limit_num_envs(config)

    # Most usage errors can be reported before the environment's slow imports.
    values = merge_layers(observation_kind=None, user_layer=overrides)
    check_individual_values(values)
    converted: dict[str, Any] = convert_section(RunSettings, {"seed": values.get("seed", 0)})
    env_spec = create_env_spec(
        parse_env_settings(values),
        env_choice if has_source else None,
        get_num_envs=lambda spaces: build_config(spaces).run.num_envs,
        is_new_run=True,
        seed=converted["seed"],
    )
    with ExitStack() as on_error:
        on_error.callback(env_spec.close)
        config = build_config(env_spec.spaces)
        if env_spec.fixed_num_envs and "num_envs" not in overrides:
            config = replace(config, run=replace(config.run, num_envs=env_spec.fixed_num_envs))
        check_config_size(config.to_dict())  # type tags add levels to the saved config
        if not allow_unused:
            parse_overrides = partial(parse_layers, env_spec.spaces)
            check_overrides_are_used(overrides, config, env_spec, parse_overrides, saved_values)
        on_error.pop_all()
    return config, env_spec


def resolve_component_names(overrides: dict[str, Any]) -> None:
    """Replace each class in `overrides` by its registered name, and import each `module:Class`."""
    agent_section, env_section = overrides["agent"], overrides["env"]
    for key in agent_section.keys() & {"name", *COMPONENT_KEYS}:
        agent_section[key] = resolve_component_name(agent_section[key])
    if "wrappers" in env_section:
        wrappers = env_section["wrappers"]
        wrappers = wrappers if isinstance(wrappers, list | tuple) else [wrappers]
        for wrapper in wrappers:
            if not isinstance(wrapper, str | type):
                raise UsageError(
                    f"env.wrappers takes classes or module:Class names, not {wrapper!r}. From "
                    "Python, a function that creates the environment can apply any wrapper."
                )
        env_section["wrappers"] = [resolve_component_name(wrapper) for wrapper in wrappers]


def _check_selector_keys(overrides: Mapping[str, Any]) -> None:
    for section, derived_key in (("agent", "algorithm"), ("env", "source")):
        if derived_key in overrides[section]:
            raise UsageError(
                f"{section}.{derived_key} is derived from {section}=NAME and cannot be set; "
                f"got {overrides[section][derived_key]!r}."
            )
        name = overrides[section].get("name")
        if str(name).endswith((".yaml", ".yml")):
            raise UsageError(f"{section} takes a name. For a config file, use config={name}.")


def _read_agent_inheritance_chain(agent_name: str) -> dict[str, dict[str, Any]]:
    """Return the catalog entries that hold an agent's defaults, also for a user's class."""
    if not is_registered(agent_name):
        return catalog.read_inheritance_chain(agent_name)
    check_component_name("agent", agent_name, catalog.list_names("agent"))
    if parent_name := get_agent_class(agent_name).extends:
        return catalog.read_inheritance_chain(parent_name) | {agent_name: {"algorithm": agent_name}}
    return {agent_name: {"algorithm": agent_name, "defaults": CUSTOM_AGENT_DEFAULTS}}


def _list_agent_defaults(
    inheritance_chain: Mapping[str, Layer], observation_kind: str | None, is_atari: bool
) -> list[Layer]:
    """Return the layers of defaults in `inheritance_chain`, lowest priority first."""
    layers = []
    for entry in inheritance_chain.values():
        layers.append(entry.get("defaults", {}))
        layers.append(entry.get("by_observation", {}).get(observation_kind, {}))
    if is_atari:
        layers += [entry.get("atari", {}) for entry in inheritance_chain.values()]
    return layers


def _limit_num_envs(config: Config) -> Config:
    """Lower `num_envs` under an episode budget, which many environments would exhaust at once."""
    if config.run.total_episodes is None:
        return config
    max_num_envs = max(1, config.run.total_episodes // MIN_EPISODES_PER_ENV)
    return replace(config, run=replace(config.run, num_envs=min(config.run.num_envs, max_num_envs)))
