"""Checking that an environment follows Gymnasium's API, with a message for each violation."""

import inspect
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import gymnasium as gym

from dqn.envs.wrapper_stack import GymnasiumEnv, list_layers, observe_results
from dqn.utils.errors import UsageError

RESET_RESULT_LENGTH = 2
STEP_RESULT_LENGTH = 5
API_MESSAGE = (
    "does not follow Gymnasium's API: reset(self, *, seed=None, options=None) returns "
    "(observation, info), and step returns (observation, reward, terminated, truncated, info)."
)


def check_env_type(env: object) -> None:
    """Raise `UsageError` unless `env` is a Gymnasium environment or vector environment."""
    if isinstance(env, gym.vector.VectorEnv):
        return
    name = type(env).__name__
    if isinstance(env, gym.Env):
        if not (hasattr(env, "observation_space") and hasattr(env, "action_space")):
            raise UsageError(f"The environment {name} must set observation_space and action_space.")
        return
    packages = {cls.__module__.partition(".")[0] for cls in type(env).__mro__}
    hint = ""
    if "gym" in packages:
        hint = " It is from the old gym package: port it, or convert it with the shimmy package."
    elif "stable_baselines3" in packages:
        hint = " Instead of a VecEnv, pass a function that creates one environment."
    raise UsageError(f"The environment must be a gymnasium.Env or VectorEnv, not {name}.{hint}")


def validate_result(result: object, expected_length: int) -> tuple[Any, ...]:
    """Return the `result` of `reset` or `step`, or raise `UsageError` if it has the wrong form."""
    if not isinstance(result, tuple) or len(result) != expected_length:
        raise UsageError(f"The environment {API_MESSAGE}")
    return result


@contextmanager
def check_api_calls(env: GymnasiumEnv) -> Iterator[None]:
    """Validate `reset` and `step` of `env` and each of its wrappers while the context is active.

    Otherwise a wrapper would fail on a result in the old gym API with an unrelated message.
    """
    with ExitStack() as exit_stack:
        for layer in list_layers(env):
            try:
                inspect.signature(layer.reset).bind(seed=0, options=None)
            except TypeError as error:
                raise UsageError(f"{type(layer).__name__} {API_MESSAGE}") from error
            for name, length in (("reset", RESET_RESULT_LENGTH), ("step", STEP_RESULT_LENGTH)):
                validate = partial(validate_result, expected_length=length)
                exit_stack.enter_context(observe_results(layer, name, validate))
        try:
            yield
        except ValueError as error:
            if not re.search(r"values to unpack \(expected (4|5, got 4)", str(error)):
                raise
            raise UsageError(f"The environment or one of its wrappers {API_MESSAGE}") from error
