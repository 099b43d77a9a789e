"""Support for Gymnasium's `NormalizeObservation` and `NormalizeReward`, also in vector form."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from gymnasium.vector import VectorObservationWrapper
from gymnasium.wrappers.utils import RunningMeanStd

from dqn.core.wrapper_state import ObservationNormalization
from dqn.envs.wrapper_stack import GymnasiumEnv, list_layers, observe_results
from dqn.utils.errors import UsageError

OBSERVATION_WRAPPERS = (wrappers.NormalizeObservation, wrappers.vector.NormalizeObservation)
REWARD_WRAPPERS = (wrappers.NormalizeReward, wrappers.vector.NormalizeReward)
CLIP_PROBE_VALUES = (-1e30, -30.0, -3.0, -0.3, 0.0, 0.3, 3.0, 30.0, 1e30)


class NormalizeWrappers:
    """The Normalize wrappers of one environment, outermost first."""

    def __init__(self, env: GymnasiumEnv) -> None:
        self._env = env
        self._wrappers: list[Any] = [
            layer
            for layer in list_layers(env)
            if isinstance(layer, (*OBSERVATION_WRAPPERS, *REWARD_WRAPPERS))
        ]
        self._frozen_wrappers: list[Any] = []
        reward_wrappers = [layer for layer in self._wrappers if isinstance(layer, REWARD_WRAPPERS)]
        self._raw_reward_layer = reward_wrappers[-1].env if reward_wrappers else None

    @property
    def normalizes_rewards(self) -> bool:
        """Whether the environment has a `NormalizeReward` wrapper."""
        return self._raw_reward_layer is not None

    def step_with_raw_reward(self, action: object) -> tuple[object, Any]:
        """Step the environment. Return its result, and the reward before `NormalizeReward`."""
        inner_results: list[Any] = []  # several, under a wrapper that repeats the action
        with observe_results(self._raw_reward_layer, "step", inner_results.append):
            result = self._env.step(action)
        return result, sum(inner_result[1] for inner_result in inner_results)

    def get_normalization_state(self) -> list[list[object]]:
        """Return the mean, variance and count of each wrapper, as JSON values."""
        return [
            [np.asarray(value).tolist() for value in (moments.mean, moments.var, moments.count)]
            for moments in map(_get_moments, self._wrappers)
        ]

    def set_normalization_state(self, statistics: Sequence[Sequence[Any]]) -> None:
        """Load the result of `get_normalization_state`."""
        if len(self._wrappers) != len(statistics):
            raise UsageError(
                f"The agent was trained with {len(statistics)} of Gymnasium's Normalize wrappers, "
                f"and this environment has {len(self._wrappers)}."
            )
        for wrapper, (mean, variance, count) in zip(self._wrappers, statistics, strict=True):
            moments = _get_moments(wrapper)
            moments.mean, moments.var = np.array([mean, variance], moments.mean.dtype)
            moments.count = count

    def freeze(self) -> None:
        """Stop the updates of the statistics."""
        for wrapper in self._wrappers:
            if wrapper.update_running_mean:
                wrapper.update_running_mean = False
                self._frozen_wrappers.append(wrapper)

    def unfreeze(self) -> None:
        """Undo `freeze`. A wrapper that the user froze stays frozen."""
        while self._frozen_wrappers:
            self._frozen_wrappers.pop().update_running_mean = True


class UnsupportedWrapperError(UsageError):
    """A wrapper transforms normalized observations in a way that a policy cannot reproduce."""


def read_observation_normalization(env: GymnasiumEnv) -> ObservationNormalization | None:
    """Return the current effect of the `NormalizeObservation` of `env`, or None if it has none.

    Raises `UnsupportedWrapperError` unless the wrappers around it only clip, flatten or stack.
    """
    normalization = None
    for layer in reversed(list_layers(env)):
        if normalization is None and isinstance(layer, OBSERVATION_WRAPPERS):
            mean = np.asarray(layer.obs_rms.mean, np.float64)
            std = np.sqrt(layer.obs_rms.var + layer.epsilon, dtype=np.float64)
            normalization = ObservationNormalization(mean, std, np.array(-np.inf), np.array(np.inf))
        elif normalization is not None and _changes_observations(layer):
            normalization = _apply_outer_wrapper(normalization, layer)
    return normalization


def _get_moments(wrapper: Any) -> RunningMeanStd:
    return wrapper.obs_rms if isinstance(wrapper, OBSERVATION_WRAPPERS) else wrapper.return_rms


def _changes_observations(wrapper: Any) -> bool:
    is_observation_wrapper = isinstance(wrapper, gym.ObservationWrapper | VectorObservationWrapper)
    return is_observation_wrapper or wrapper.observation_space != wrapper.env.observation_space


def _apply_outer_wrapper(
    normalization: ObservationNormalization, wrapper: Any
) -> ObservationNormalization:
    """Return the normalization that has the effect of `normalization` followed by `wrapper`."""
    shape = wrapper.env.observation_space.shape
    if type(wrapper) is wrappers.FrameStackObservation and wrapper.padding_type == "reset":
        return normalization  # it broadcasts over the stacked observations
    if type(wrapper) is wrappers.FlattenObservation:
        arrays = (np.broadcast_to(array, shape).ravel() for array in normalization)
        return ObservationNormalization(*arrays)
    if type(wrapper) is wrappers.TransformObservation:
        inputs = [np.full(shape, value, np.float32) for value in CLIP_PROBE_VALUES]
        with np.errstate(all="ignore"):
            outputs = [wrapper.func(array.copy()) for array in inputs]
        if all(np.shape(output) == shape for output in outputs):
            low, high = outputs[0], outputs[-1]
            if np.array_equal(outputs, np.clip(inputs, low, high)):
                return normalization._replace(
                    low=np.maximum(normalization.low, low),
                    high=np.minimum(normalization.high, high),
                )
    raise UnsupportedWrapperError(
        f"{type(wrapper).__name__} changes the output of NormalizeObservation, so the saved policy "
        "could not normalize raw observations. Apply NormalizeObservation last, or remove it: "
        "networks normalize their observations themselves."
    )
