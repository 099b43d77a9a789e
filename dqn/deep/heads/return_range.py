"""Tracking the range of discounted returns during training, for C51's adaptive support."""

import numpy as np
from numba import njit

from dqn.core.state import SavedState, State, Stateful
from dqn.core.step import Step

MAX_WINDOW_STEPS = 1000  # rewards that are buffered before their returns are estimated
# Lower bounds on a period, which is the number of steps between two resets of the minimum return.
MIN_WINDOWS_PER_PERIOD = 2
MIN_PERIOD_FRACTION = 0.1  # of all steps so far


class ReturnRange(Stateful):
    """`bounds` is the minimum and maximum return so far, from any step of any episode."""

    def __init__(self, gamma: float) -> None:
        self.bounds = np.zeros(2)
        self._gamma = gamma
        self._min_reward = 0.0
        self._step_count = 0
        self._period_start = 0  # the step count at the last `reset_min_return`
        self.reset_episodes(num_envs=0)

    def reset_episodes(self, num_envs: int) -> None:
        """Discard the buffered rewards, and allocate empty buffers for `num_envs` environments."""
        window_steps = round(2 / max(1 - self._gamma, 2 / MAX_WINDOW_STEPS))
        self._rewards = np.zeros((num_envs, window_steps))
        self._reward_counts = np.zeros(num_envs, np.int64)
        self._discounted_sums = np.zeros(num_envs)

    def add_step(self, step: Step) -> None:
        """Buffer the rewards of `step`, and widen `bounds`."""
        if len(self._reward_counts) != len(step.rewards):
            self.reset_episodes(len(step.rewards))
        self._step_count += 1
        self._min_reward = _add_rewards(
            self._rewards,
            self._reward_counts,
            self._discounted_sums,
            self.bounds,
            self._min_reward,
            self._gamma,
            step.rewards,
            step.terminated,
            step.truncated,
        )

    def is_reset_due(self) -> bool:
        """Return whether the period since the last `reset_min_return` has its minimum length."""
        period_steps = self._step_count - self._period_start
        min_steps = MIN_WINDOWS_PER_PERIOD * self._rewards.shape[1]
        return period_steps >= max(min_steps, MIN_PERIOD_FRACTION * self._step_count)

    def reset_min_return(self) -> None:
        """Reset `bounds[0]` to the minimum reward so far, which is never reset."""
        self.bounds[0] = self._min_reward
        self._period_start = self._step_count

    def get_state(self) -> State:
        return {
            "bounds": self.bounds,
            "min_reward": self._min_reward,
            "step_count": self._step_count,
            "period_start": self._period_start,
            "rewards": self._rewards,
            "reward_counts": self._reward_counts,
            "discounted_sums": self._discounted_sums,
        }

    def set_state(self, state: SavedState) -> None:
        state.restore("bounds", self.bounds)
        self._min_reward = state["min_reward"]
        self._step_count = state["step_count"]
        self._period_start = state["period_start"]
        self._rewards = state["rewards"]
        self._reward_counts = state["reward_counts"]
        self._discounted_sums = state["discounted_sums"]


@njit(cache=True, boundscheck=True)
def _add_rewards(
    buffered_rewards: np.ndarray,
    reward_counts: np.ndarray,
    discounted_sums: np.ndarray,
    bounds: np.ndarray,
    min_reward: float,
    gamma: float,
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
) -> float:
    """Update the arrays in place, and return the new `min_reward`."""
    for env in range(len(rewards)):
        min_reward = min(min_reward, rewards[env])
        discounted_sum = discounted_sums[env] + gamma ** reward_counts[env] * rewards[env]
        count = reward_counts[env] + 1
        buffered_rewards[env, count - 1] = rewards[env]
        reward_counts[env] = count
        discounted_sums[env] = discounted_sum
        _widen_bounds(bounds, discounted_sum)  # an early estimate of the first step's return
        if not (terminated[env] or truncated[env] or count == buffered_rewards.shape[1]):
            continue

        reward_counts[env] = 0
        discounted_sums[env] = 0.0
        # Without a termination, the buffered rewards are assumed to repeat forever.
        has_no_bootstrap = terminated[env] or gamma == 1
        step_return = 0.0 if has_no_bootstrap else discounted_sum / (1 - gamma**count)
        for index in range(count - 1, -1, -1):
            step_return = buffered_rewards[env, index] + gamma * step_return
            _widen_bounds(bounds, step_return)
    return min_reward


@njit(cache=True, inline="always")
def _widen_bounds(bounds: np.ndarray, value: float) -> None:
    bounds[0] = min(bounds[0], value)
    bounds[1] = max(bounds[1], value)
