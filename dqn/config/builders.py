"""Creating the agent and the environment spec of a config.

The imports are inside the functions, so that an invalid key is reported before the slow ones run.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from dqn.config.algorithms import get_agent_class
from dqn.config.env_names import find_catalog_name
from dqn.config.schema import Config
from dqn.core.registry import create_component
from dqn.envs.settings import AtariSettings, EnvSettings, GridSettings

if TYPE_CHECKING:
    from dqn.core.agent import Agent
    from dqn.core.spaces import Spaces
    from dqn.envs.spec import EnvOrFactory, EnvSpec


def create_agent(
    config: Config, spaces: "Spaces", device: str, time_limit: int | None = None
) -> "Agent":
    """Return a new, untrained agent with the settings of `config`."""
    from dqn.core.agent import AgentContext
    from dqn.core.rng import create_run_seeds

    context = AgentContext(
        spaces=spaces,
        num_envs=config.run.num_envs,
        total_steps=config.run.total_steps,
        total_episodes=config.run.total_episodes,
        seed=create_run_seeds(config.run.seed).agent,
        device=device,
        time_limit=time_limit,
    )
    agent_class = get_agent_class(config.algorithm)
    return create_component(agent_class, settings=config.agent, context=context)


def create_env_spec(
    settings: EnvSettings,
    source: "EnvOrFactory | None" = None,
    get_num_envs: "Callable[[Spaces], int] | None" = None,
    is_new_run: bool = False,
    seed: int = 0,
) -> "EnvSpec":
    """Return the spec of the environment that `settings` describes, or of the user's `source`.

    The caller closes the spec. `EnvUsage` explains the last three arguments.
    """
    if isinstance(settings, AtariSettings):
        from dqn.envs.atari import create_atari_spec

        return create_atari_spec(settings)

    from dqn.envs.gymnasium_spec import EnvUsage, create_grid_spec, create_gymnasium_spec

    if isinstance(settings, GridSettings):
        return create_grid_spec(settings)
    is_builtin = source is None and not settings.wrappers and find_catalog_name(settings.id)
    usage = EnvUsage(None if is_builtin else get_num_envs, is_new_run, seed)
    return create_gymnasium_spec(settings, source, usage)
