"""Constructing a Gymnasium environment from an id or a factory, and applying `env.*` wrappers."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from difflib import get_close_matches
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Dict, MultiBinary, MultiDiscrete
from gymnasium.wrappers import FilterObservation, FrameStackObservation, TransformObservation

from dqn.core.space_utils import get_finite_ranges, is_supported_space
from dqn.envs.api_checks import check_env_type
from dqn.envs.rendering import RenderMode
from dqn.envs.settings import GymSettings
from dqn.envs.wrapper_stack import GymnasiumEnv
from dqn.utils.errors import UsageError
from dqn.utils.imports import import_user_module

SINGLE_ENV_SETTINGS = ("wrappers", "observation_keys", "frame_stack", "reset_options")
# Matches the error messages of `gymnasium.make` for the classes of the old gym package.
OLD_GYM_ERROR_PATTERN = r"inherit from.*gymnasium|gymnasium\.Env"


class ResetWithOptions(gym.Wrapper[Any, Any, Any, Any]):
    """Passes `options` to every reset."""

    def __init__(self, env: gym.Env[Any, Any], options: dict[str, Any]) -> None:
        super().__init__(env)
        self._options = options

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self.env.reset(seed=seed, options=deepcopy(self._options))


class MaskFromMethod(gym.Wrapper[Any, Any, Any, Any]):
    """Adds the result of the method `action_masks()`, sb3-contrib's convention, to each info."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, self._add_mask(info)

    def step(self, action: object) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        info = info if terminated else self._add_mask(info)
        return observation, reward, terminated, truncated, info

    def _add_mask(self, info: dict[str, Any]) -> dict[str, Any]:
        if "action_mask" in info:
            return info
        mask = self.env.get_wrapper_attr("action_masks")()
        return info | {"action_mask": expand_factored_mask(mask, self.action_space)}


def expand_factored_mask(mask: Any, action_space: gym.Space[Any]) -> Any:
    """Return a mask of all combinations if `mask` concatenates one mask per action axis."""
    if not isinstance(action_space, MultiDiscrete | MultiBinary):
        return mask
    sizes = get_finite_ranges(action_space).sizes
    if np.size(mask) != sizes.sum():
        return mask
    axis_masks = np.split(np.ravel(mask), np.cumsum(sizes)[:-1])
    return np.prod(np.meshgrid(*axis_masks, indexing="ij"), axis=0).ravel()


def call_factory(factory: Callable[..., object], *arguments: object) -> GymnasiumEnv:
    """Return the environment that a user's function or class creates from `arguments`."""
    name = getattr(factory, "__name__", type(factory).__name__)
    try:
        inspect.signature(factory).bind(*arguments)
    except TypeError as error:
        if arguments:
            hint = f"In env.wrappers, list a subclass of {name} whose __init__ takes only env."
        else:
            hint = f"Pass a function without parameters, such as lambda: {name}(...)."
        raise UsageError(f"Cannot call {name}: {error}. {hint}") from error
    try:
        env = factory(*arguments)
    except TypeError as error:
        _reject_old_gym_classes(error)
        raise
    check_env_type(env)
    return env


def create_registered_env(
    settings: GymSettings, render_mode: RenderMode | None = None
) -> gym.Env[Any, Any]:
    """Call `gymnasium.make`, and raise `UsageError` for an invalid `env.id` or `env.kwargs`."""
    if settings.id is None:
        raise UsageError("env=gym needs an id, such as env.id=Acrobot-v1.")
    if not re.fullmatch(r"(\w[\w.]*:)?[^:]+", settings.id):
        raise UsageError(f"Write env.id as Name-v0 or module:Name-v0, not {settings.id!r}.")
    kwargs = dict(settings.kwargs)
    if render_mode:
        kwargs["render_mode"] = render_mode
    try:
        if ":" in settings.id:
            import_user_module(settings.id.partition(":")[0])
        elif "-v" in settings.id:
            gym.spec(settings.id)  # rejects a deprecated version without the warning of `make`
        env = gym.make(settings.id, **kwargs)
    except (gym.error.UnregisteredEnv, gym.error.DeprecatedEnv) as error:
        raise _create_unknown_id_error(settings.id) from error
    except (gym.error.Error, ImportError) as error:
        raise UsageError(f"Cannot create {settings.id}: {error}") from error
    except (TypeError, KeyError, ValueError, AssertionError) as error:
        _reject_old_gym_classes(error)
        cause = str(error).partition(" was raised from")[0]
        if re.search(r"__init__\(\) missing \d+ required", cause):
            raise UsageError(
                f"Cannot create {settings.id}: {cause}. Pass each as env.kwargs.NAME=VALUE."
            ) from error
        if not settings.kwargs:
            raise
        raise UsageError(
            f"{settings.id} rejects env.kwargs {settings.kwargs}: {type(error).__name__}: {cause}"
        ) from error
    _check_boolean_arguments(env, kwargs)
    return env


def apply_wrappers(
    env: GymnasiumEnv, settings: GymSettings, wrapper_classes: Sequence[type]
) -> GymnasiumEnv:
    """Return `env` with the wrappers that `settings` specifies. `env` itself is not modified."""
    if isinstance(env, gym.vector.VectorEnv):
        _reject_normalized_sub_envs(env.unwrapped)
        for name in SINGLE_ENV_SETTINGS:
            if getattr(settings, name) != getattr(GymSettings(), name):
                raise UsageError(
                    f"env.{name} does not apply to a vector environment. Wrap each of its "
                    "environments, or pass a function that creates one environment."
                )
        return env
    for wrapper_class in wrapper_classes:
        env = call_factory(wrapper_class, env)
    env = _select_observation_keys(env, settings.observation_keys)
    if settings.frame_stack > 1:
        env = TransformObservation(env, deepcopy, None)  # the environment may reuse its arrays
        env = FrameStackObservation(env, settings.frame_stack)
    if settings.reset_options:
        env = ResetWithOptions(env, settings.reset_options)
    has_mask_method = env.has_wrapper_attr("action_masks") and callable(
        env.get_wrapper_attr("action_masks")
    )
    return MaskFromMethod(env) if settings.action_masks and has_mask_method else env


def _reject_normalized_sub_envs(vector_env: GymnasiumEnv) -> None:
    """Raise `UsageError` for Normalize wrappers inside the sub-environments of `vector_env`."""
    if not isinstance(vector_env, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv):
        return
    for name, attribute in (("NormalizeObservation", "obs_rms"), ("NormalizeReward", "return_rms")):
        if any(vector_env.call("has_wrapper_attr", attribute)):
            raise UsageError(
                f"The vector environment's sub-environments have {name}, whose statistics a run "
                f"cannot save. Remove it, use gymnasium.wrappers.vector.{name}, or pass the "
                "function that creates one environment."
            )


def _select_observation_keys(
    env: gym.Env[Any, Any], keys: Sequence[str] | None
) -> gym.Env[Any, Any]:
    space = env.observation_space
    if not isinstance(space, Dict):
        if keys is not None:
            raise UsageError(f"env.observation_keys needs Dict observations, not {space}.")
        return env
    supported_keys = [key for key in space if is_supported_space(space[key])]
    hint = f"env.observation_keys=[{','.join(map(str, supported_keys))}]"
    for key in space if keys is None else keys:
        if key not in space.spaces:
            raise UsageError(
                f"env.observation_keys has {key!r}, which is not a key of the observation space. "
                f"Choose from {hint}."
            )
        if supported_keys and key not in supported_keys:
            raise UsageError(
                f"The observation's key {key!r} is a {type(space[key]).__name__}, which is not "
                f"supported. Select from the other keys with {hint}."
            )
    if keys is not None and not keys:
        raise UsageError(f"env.observation_keys is empty. Choose from {hint}.")
    return env if keys is None else FilterObservation(env, list(keys))


def _create_unknown_id_error(env_id: str) -> UsageError:
    module_name, _, name = env_id.rpartition(":")
    prefix = f"{module_name}:" if module_name else ""
    message = f"Unknown Gymnasium id {env_id!r}."
    if matches := get_close_matches(name, gym.registry, n=1):
        message += f" Did you mean '{prefix}{matches[0]}'?"
    if module_name:
        return UsageError(f"{message} Importing {module_name} must register the id.")
    return UsageError(f"{message} If a module registers it, write module:id, as in my_env:{name}.")


def _reject_old_gym_classes(error: Exception) -> None:
    if isinstance(error, TypeError) and re.search(OLD_GYM_ERROR_PATTERN, str(error)):
        raise UsageError(
            "The environment must be a gymnasium.Env with spaces from gymnasium.spaces, which "
            f"replace those of the old gym package: {error}"
        ) from error


def _check_boolean_arguments(env: gym.Env[Any, Any], kwargs: Mapping[str, object]) -> None:
    """Reject a string for a boolean parameter, since `is_rainy=no` would be truthy."""
    for name, parameter in inspect.signature(type(env.unwrapped)).parameters.items():
        if isinstance(parameter.default, bool) and isinstance(kwargs.get(name), str):
            raise UsageError(f"env.kwargs.{name} must be true or false, not {kwargs[name]!r}.")
