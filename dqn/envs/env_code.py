"""Finding the user's code that a Gymnasium environment runs."""

import inspect
import sys
from functools import cache, partial

import gymnasium as gym

from dqn.envs.fingerprint import list_attribute_definitions
from dqn.envs.spec import EnvOrFactory
from dqn.envs.wrapper_stack import GymnasiumEnv, list_layers
from dqn.utils.syntax_trees import MAIN_MODULE
from dqn.utils.user_code import UserCode, describe_user_code, get_module_name


def describe_env_code(
    env: GymnasiumEnv, env_id: str | None, source: EnvOrFactory | None
) -> UserCode:
    """Describe the code of `env`, which was created from `env_id` or `source`.

    A script's factory is left out, since the fingerprint has its effect on the environment.
    """
    layers = list_layers(env)
    if isinstance(env.unwrapped, gym.vector.SyncVectorEnv):
        layers += list_layers(env.unwrapped.envs[0])
    definitions: list[object] = [type(layer) for layer in layers]
    # These differ from the classes' own methods after a monkey patch.
    values: list[object] = [
        getattr(type(layer), name) for layer in layers for name in ("reset", "step")
    ]
    if source is not None:
        while isinstance(source, partial):
            source = source.func
        candidates = [*list_attribute_definitions(env), source]
        values += [item for item in candidates if _is_class_or_module_function(item)]
        values += getattr(env.unwrapped, "env_fns", [])[:1]
    elif env_id is not None:
        if module := sys.modules.get(env_id.rpartition(":")[0]):
            definitions.append(module)
        values += _list_registration_values(env)
    return describe_user_code(definitions, values)


def _is_class_or_module_function(value: object) -> bool:
    is_module_function = inspect.isfunction(value) and get_module_name(value) != MAIN_MODULE
    return is_module_function or isinstance(value, type)


def _list_registration_values(env: GymnasiumEnv) -> list[object]:
    """Return the arguments with which the user registered the id of `env`."""
    registration = gym.registry.get(env.unwrapped.spec.id if env.unwrapped.spec else "")
    if registration is None or _is_library_id(registration.id):
        return []
    entry_point: object = registration.entry_point
    if isinstance(entry_point, str):
        entry_point = gym.envs.registration.load_env_creator(entry_point)
    wrappers = [(wrapper.name, wrapper.kwargs) for wrapper in registration.additional_wrappers]
    arguments = (entry_point, registration.kwargs, registration.max_episode_steps, wrappers)
    return [{"registration": arguments}]


@cache
def _is_library_id(env_id: str) -> bool:
    """Return whether this package, ale-py or Gymnasium has registered `env_id`."""
    return env_id.startswith(("dqn/", "ALE/")) or f'id="{env_id}"' in inspect.getsource(gym.envs)
