"""The batch of transitions that one step of a vector environment produces."""

from typing import NamedTuple

import numpy as np
from numba import njit

from dqn.core.spaces import Masks, Observations


class Step(NamedTuple):
    """The argument of `observe`: one transition of every environment, with one row for each.

    The arrays are never overwritten, so an agent may store them without copying.

    Attributes:
        observations: The observations that the agent acted on.
        actions: The action indices, from 0, as int64.
        rewards: The unclipped rewards, as float64.
        terminated: Whether a terminal state was reached, whose value is 0.
        truncated: Whether a time limit was reached, so that the target still bootstraps.
        next_observations: The resulting observations. At the end of an episode, its final one.
        current_observations: The observations to act on next. At the end of an episode, the first
            one after the reset.
        masks: The boolean action masks of `observations`, or None without `env.action_masks`.
        next_masks: The masks of `next_observations`.
        current_masks: The masks of `current_observations`.
        life_lost: On Atari, whether a life was lost. Otherwise None.
        raw_rewards: The rewards before a `NormalizeReward` wrapper, or None without one.
        successes: 1 or 0 where an episode ended with `info["is_success"]`, and otherwise NaN. It
            is None if no row has a value.
    """

    # Checkpoints save the fields by position, so a new field goes last and has a default.
    observations: Observations
    actions: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    next_observations: Observations
    current_observations: Observations
    masks: Masks = None
    next_masks: Masks = None
    current_masks: Masks = None
    life_lost: np.ndarray | None = None
    raw_rewards: np.ndarray | None = None
    successes: np.ndarray | None = None

    @property
    def reported_rewards(self) -> np.ndarray:
        """The rewards used for reported returns: `raw_rewards` if set, otherwise `rewards`."""
        return self.rewards if self.raw_rewards is None else self.raw_rewards

    @property
    def stops_bootstrap(self) -> np.ndarray:
        """The rows that terminated or, if `life_lost` is set, lost a life."""
        return self.terminated if self.life_lost is None else self.terminated | self.life_lost


@njit(cache=True)
def count_finished_episodes(terminated: np.ndarray, truncated: np.ndarray) -> int:
    """Return the number of rows that are terminated or truncated."""
    count = 0
    for row in range(len(terminated)):
        count += terminated[row] | truncated[row]
    return count
