"""Inspecting the wrappers around a Gymnasium environment."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorWrapper
from gymnasium.wrappers import TimeLimit

type GymnasiumEnv = Any  # a `gymnasium.Env` or a `gymnasium.vector.VectorEnv`


def list_layers(env: GymnasiumEnv) -> list[GymnasiumEnv]:
    """Return the wrappers of `env` from the outermost inward, then the unwrapped environment."""
    return [env, *list_layers(env.env)] if isinstance(env, gym.Wrapper | VectorWrapper) else [env]


def find_time_limit(env: GymnasiumEnv) -> int | None:
    """Return the smallest limit of the `TimeLimit` wrappers of `env`, or None if it has none."""
    limits = [layer._max_episode_steps for layer in list_layers(env) if type(layer) is TimeLimit]
    return min(limits, default=None)


@contextmanager
def observe_results(
    layer: GymnasiumEnv, method_name: str, callback: Callable[[Any], object]
) -> Iterator[None]:
    """Pass every result of one method of `layer` to `callback`, until the context exits."""
    method = getattr(layer, method_name)
    is_instance_attribute = method_name in vars(layer)

    @wraps(method)  # Gymnasium inspects the signature of `reset`
    def call_and_observe(*arguments: object, **kwargs: object) -> object:
        result = method(*arguments, **kwargs)
        callback(result)
        return result

    setattr(layer, method_name, call_and_observe)
    try:
        yield
    finally:
        if is_instance_attribute:
            setattr(layer, method_name, method)
        else:
            delattr(layer, method_name)
