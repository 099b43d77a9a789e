"""Environments that sample their transitions from a `FiniteMDP`.

`FiniteMDPEnv` is a single Gymnasium environment. `FiniteMDPVectorEnv` steps the entire batch in one
call of a Numba kernel, and training uses it whenever the model is known.
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete
from numba import njit

from dqn.core.rng import create_rng_state, draw_uniform
from dqn.core.spaces import Masks
from dqn.core.state import SavedState, State
from dqn.core.step import Step
from dqn.core.vector_env import VectorEnv
from dqn.mdp.model import FiniteMDP

_NO_TIME_LIMIT = np.iinfo(np.int64).max

# With one record per outcome, a step reads one cache line and the kernel takes few arguments.
_OUTCOME_DTYPE = np.dtype(
    [("cdf", "f8"), ("reward", "f8"), ("next_state", "i8"), ("terminated", "?")], align=True
)


class FiniteMDPEnv(gym.Env[Any, int]):
    """An environment whose observation is the state index of `model`.

    The start states of `model` must be equally likely.
    """

    def __init__(self, model: FiniteMDP) -> None:
        self.model = model
        self.observation_space = Discrete(model.num_states)
        self.action_space = Discrete(model.num_actions)  # type: ignore[assignment]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        (start_states,) = self.model.start_probabilities.nonzero()
        start_index = self.np_random.integers(len(start_states)) if len(start_states) > 1 else 0
        self.state = int(start_states[start_index])
        return self.state, {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        model = self.model
        probabilities = model.probabilities[self.state, action]
        draw = self.np_random.random()  # even for one outcome: seeded trajectories depend on it
        outcome = 0
        if len(probabilities) > 1:
            outcome = int(_compute_cdf(probabilities).searchsorted(draw, side="right"))
        index = self.state, action, outcome
        self.state = int(model.next_states[index])
        return self.state, float(model.rewards[index]), bool(model.terminated[index]), False, {}


class FiniteMDPVectorEnv(VectorEnv):
    """A batch of environments whose observation is the state index of `model`.

    `action_masks` is [state, action].
    """

    is_restorable = True

    def __init__(
        self, model: FiniteMDP, time_limit: int | None, num_envs: int, action_masks: Masks = None
    ) -> None:
        self._outcomes = np.zeros(model.probabilities.shape, _OUTCOME_DTYPE)
        self._outcomes["cdf"] = _compute_cdf(model.probabilities)
        self._outcomes["reward"] = model.rewards
        self._outcomes["next_state"] = model.next_states
        self._outcomes["terminated"] = model.terminated
        self._start_cdf = _compute_cdf(model.start_probabilities)
        self._time_limit = time_limit or _NO_TIME_LIMIT
        self._num_envs = num_envs
        self._masks_by_state = action_masks

    def reset(self, seed: np.random.SeedSequence) -> np.ndarray:
        self._rng_state = create_rng_state(seed)
        self._elapsed_steps = np.zeros(self._num_envs, np.int64)
        self.observations = _sample_start_states(self._start_cdf, self._num_envs, self._rng_state)
        if self._masks_by_state is not None:
            self.masks = self._masks_by_state[self.observations]
        return self.observations

    def step_wait(self) -> Step:
        states, actions = self.observations, self._actions
        rewards, terminated, truncated, next_states, self.observations = _step_batch(
            self._outcomes,
            self._start_cdf,
            self._time_limit,
            states,
            actions,
            self._elapsed_steps,
            self._rng_state,
        )
        step = Step(states, actions, rewards, terminated, truncated, next_states, self.observations)
        if self._masks_by_state is not None:
            step = step._replace(
                masks=self.masks,
                next_masks=self._masks_by_state[next_states],
                current_masks=self._masks_by_state[self.observations],
            )
            self.masks = step.current_masks
        return step

    def get_state(self) -> State:
        return {
            "observations": self.observations,
            "masks": self.masks,
            "elapsed_steps": self._elapsed_steps,
            "rng_state": self._rng_state,
        }

    def set_state(self, state: SavedState) -> None:
        self.observations = state["observations"]
        self.masks = state["masks"]
        self._elapsed_steps = state["elapsed_steps"]
        self._rng_state = state["rng_state"]


def _compute_cdf(probabilities: np.ndarray) -> np.ndarray:
    """Return the cumulative sums over the last axis, normalized to end at exactly 1.

    Without the normalization, rounding could select an outcome whose probability is 0.
    """
    sums = probabilities.cumsum(axis=-1)
    return sums / sums[..., -1:]


@njit(cache=True, inline="always")
def _sample_start_state(start_cdf: np.ndarray, rng_state: np.ndarray) -> int:
    # np.searchsorted would take longer to compile than all other kernels together.
    draw = draw_uniform(rng_state)
    low, high = 0, len(start_cdf) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if draw < start_cdf[middle] else (middle + 1, high)
    return low


@njit(cache=True)
def _sample_start_states(start_cdf: np.ndarray, count: int, rng_state: np.ndarray) -> np.ndarray:
    states = np.empty(count, np.int64)
    for row in range(count):
        states[row] = _sample_start_state(start_cdf, rng_state)
    return states


@njit(cache=True, boundscheck=True)
def _step_batch(
    outcomes: np.ndarray,
    start_cdf: np.ndarray,
    time_limit: int,
    states: np.ndarray,
    actions: np.ndarray,
    elapsed_steps: np.ndarray,
    rng_state: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the rewards, terminated, truncated, next states and states after any resets."""
    num_envs = len(states)
    rewards = np.empty(num_envs, np.float64)
    terminated = np.empty(num_envs, np.bool_)
    truncated = np.empty(num_envs, np.bool_)
    next_states = np.empty(num_envs, np.int64)
    current_states = np.empty(num_envs, np.int64)
    for row in range(num_envs):
        outcome_index = 0
        if outcomes.shape[2] > 1:
            draw = draw_uniform(rng_state)
            while draw >= outcomes[states[row], actions[row], outcome_index]["cdf"]:
                outcome_index += 1
        outcome = outcomes[states[row], actions[row], outcome_index]
        elapsed_steps[row] += 1
        rewards[row] = outcome["reward"]
        terminated[row] = outcome["terminated"]
        truncated[row] = elapsed_steps[row] >= time_limit
        next_states[row] = current_states[row] = outcome["next_state"]
        if terminated[row] or truncated[row]:
            current_states[row] = _sample_start_state(start_cdf, rng_state)
            elapsed_steps[row] = 0
    return rewards, terminated, truncated, next_states, current_states
