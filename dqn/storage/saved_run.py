"""Opening a saved agent together with its environment."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from dqn.config.builders import create_env_spec
from dqn.config.merge import apply_overrides, nest_keys
from dqn.config.parse import parse_config
from dqn.config.resolve import resolve_component_names
from dqn.config.schema import Config
from dqn.config.unused_settings import check_overrides_are_used
from dqn.core.agent import Agent
from dqn.core.spaces import Spaces
from dqn.envs.settings import GymSettings
from dqn.envs.spec import EnvOrFactory, EnvSpec
from dqn.storage.import_policy import (
    Allow,
    check_env_is_allowed,
    list_modules,
    parse_allowed_modules,
)
from dqn.storage.metadata import RunMetadata
from dqn.storage.policy_file import read_policy
from dqn.storage.space_codec import encode_space
from dqn.utils.errors import UsageError
from dqn.utils.files import PathLike


class SavedRun(NamedTuple):
    """A saved agent, with the caller's overrides in `config`. The caller closes `env_spec`."""

    agent: Agent
    config: Config
    env_spec: EnvSpec
    metadata: RunMetadata


def open_saved_run(
    path: PathLike,
    factory: EnvOrFactory | None,
    allow: Allow,
    device: str,
    overrides: Mapping[str, Any],
) -> SavedRun:
    """Return a saved agent, its config with `overrides`, and its environment for evaluation."""
    policy = read_policy(path, allow)
    metadata = policy.metadata
    overrides = nest_keys(overrides)
    overridden_keys = {key for key, value in overrides.items() if value != {}}
    if rejected_keys := overridden_keys - {"seed", "eval", "env"}:
        raise UsageError(
            f"{min(rejected_keys)} cannot be set for a saved run. The keys are seed, device, "
            "allow, eval.* and env.*, such as eval.episodes=100."
        )
    if overrides["env"].keys() & {"name", "source"}:
        raise UsageError(
            "env=NAME and env.source cannot be set for a saved run, which has "
            f"env={metadata.config.env_name}. Only the other env.* keys can be changed."
        )

    resolve_component_names(overrides)
    config = parse_config(apply_overrides(metadata.config.to_dict(), overrides))
    if factory is None and "id" not in overrides["env"] and config.env_source == "factory":
        raise UsageError(
            "This run's environment came from a Python function or instance, which is not saved. "
            "From Python, pass it as factory=the_same_env; or set env.id."
        )
    has_masks = isinstance(config.env, GymSettings) and config.env.action_masks
    if metadata.spaces.has_masks and not has_masks:
        raise UsageError("This agent was trained with action masks: keep env.action_masks=true.")

    # A module that the caller names in env.id is implicitly allowed.
    allowed_modules = parse_allowed_modules(allow) + list_modules([overrides["env"].get("id")])
    # The constructor gets the seed of training, so that it draws the same task.
    training_config = replace(config, run=metadata.config.run)
    env_spec = recreate_env_spec(training_config, metadata.spaces, factory, allowed_modules)
    try:
        check_overrides_are_used(overrides, config, env_spec, lambda _: metadata.config)
        return SavedRun(policy.create_agent(device), config, env_spec, metadata)
    except BaseException:
        env_spec.close()
        raise


def recreate_env_spec(
    config: Config,
    spaces: Spaces | None,
    factory: EnvOrFactory | None,
    allowed_modules: Collection[str],
) -> EnvSpec:
    """Return the spec of a saved run's environment, which must still have the saved `spaces`."""
    if isinstance(config.env, GymSettings):
        env_id = config.env.id if factory is None else None
        check_env_is_allowed([env_id, *config.env.wrappers], allowed_modules)
    env_spec = create_env_spec(
        config.env, factory, get_num_envs=lambda _: config.run.num_envs, seed=config.run.seed
    )
    if spaces is None:
        return env_spec
    for name, saved_space, space in (
        ("observation", spaces.observation, env_spec.spaces.observation),
        ("action", spaces.action, env_spec.spaces.action),
    ):
        if encode_space(saved_space) != encode_space(space):
            env_spec.close()
            raise UsageError(
                f"The agent's {name} space is {saved_space}, but the environment's is {space}."
            )
    return env_spec
