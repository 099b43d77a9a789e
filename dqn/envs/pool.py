"""The interface of a pool, which steps Gymnasium environments and returns unbatched results."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from dqn.core.spaces import Masks
from dqn.core.wrapper_state import WrapperState
from dqn.utils.errors import UsageError

# These are plain tuples, since one is created for every environment at every step.
type MaskedObservation = tuple[Any, Any]  # an observation, and its action mask or None
# (next observation, reward, terminated, truncated, observation after the reset, reward before
# `NormalizeReward`, `is_success` as 0 or 1). Each of the last three is None if it does not apply.
type StepResult = tuple[
    MaskedObservation, float, bool, bool, MaskedObservation | None, float | None, float | None
]
# For each process, the snapshots of its environments and the states of its global generators.
type PoolSnapshot = list[tuple[list[str], Any]]


class EnvPool(ABC):
    """Environments that are stepped together. Every list has an entry per active environment."""

    @abstractmethod
    def reset(self, seeds: list[int], autoreset: bool = True) -> list[MaskedObservation]:
        """Activate and reset one environment per seed.

        Without `autoreset`, an environment must be deactivated at the end of its episode.
        """

    @abstractmethod
    def select_envs(self, active_mask: np.ndarray) -> None:
        """Deactivate the environments that are not in `active_mask`."""

    @abstractmethod
    def step_async(self, actions: np.ndarray) -> None:
        """Start a step with one element of the action space per environment."""

    @abstractmethod
    def step_wait(self) -> list[StepResult]:
        """Return the results of the step."""

    @abstractmethod
    def get_wrapper_state(self) -> WrapperState:
        """Return the state of the first environment's wrappers."""

    @abstractmethod
    def set_wrapper_state(self, state: WrapperState, frozen: bool) -> None:
        """Load `state` into every environment. If `frozen`, Normalize wrappers stop updating."""

    @abstractmethod
    def create_snapshot(self) -> PoolSnapshot | None:
        """Return the state of the environments, or None if it is not plain data."""

    @abstractmethod
    def load_snapshot(self, snapshot: PoolSnapshot, masks: Masks) -> bool:
        """Restore `snapshot`, and return whether that has restored everything.

        `masks` are those of the saved observations. After a failure, a reset must follow.
        """

    @abstractmethod
    def close(self) -> None:
        """Release the environments that the pool constructed."""


def convert_reward(reward: object) -> float:
    """Return an environment's `reward` as a float, or raise `UsageError`."""
    try:
        return float(np.asarray(reward).item())
    except (TypeError, ValueError) as error:
        raise UsageError(f"A reward must be one number, not {str(reward)[:80]}.") from error


def read_success(info: object) -> float | None:
    """Return the `is_success` of an episode's last `info` as 0 or 1, or None if it has none."""
    success = info.get("is_success") if isinstance(info, Mapping) else None
    return None if success is None else float(np.all(success))


def read_action_mask(info: Mapping[str, Any], terminated: bool, num_actions: int) -> object:
    """Return the action mask in `info`, or raise `UsageError` if a required one is missing."""
    if terminated:  # a terminal state needs no mask, and many environments provide none
        return np.ones(num_actions)
    if (mask := info.get("action_mask")) is None:
        raise UsageError(
            "env.action_masks=true needs info['action_mask'] from the environment's reset and "
            "step, and it is missing. A method action_masks() also works."
        )
    return mask
