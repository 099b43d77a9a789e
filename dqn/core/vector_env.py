"""The interface of a vector environment, or batch. A row is one environment's index in it."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from dqn.core.spaces import Masks, Observations
from dqn.core.state import Stateful
from dqn.core.step import Step
from dqn.core.wrapper_state import WrapperState


class VectorEnv(Stateful, ABC):
    """A batch of environments, each of which resets itself at the end of an episode."""

    observations: Observations  # the observations that the agent acts on next
    masks: Masks = None  # their action masks
    is_restorable = False  # whether `get_state` returns the complete state of the environments
    has_failed = False  # whether an environment raised, so that the last step did not complete

    @abstractmethod
    def reset(self, seed: np.random.SeedSequence) -> Observations:
        """Start a new episode in every environment, and return the observations."""

    def step_async(self, actions: np.ndarray) -> None:
        """Start a step with one action index per environment, without waiting for it."""
        self._actions = actions

    @abstractmethod
    def step_wait(self) -> Step | None:
        """Return the next transition of every environment.

        The result is None if an environment spent the step on a reset, and so has no transition.
        """

    def get_next_step_observations(self) -> tuple[Observations, Masks]:
        """Return the observations and masks at which the next `Step` starts."""
        return self.observations, self.masks

    def start_evaluation_episodes(self, seed: np.random.SeedSequence, indices: range) -> int:
        """Start episodes `indices` of the sequence that `seed` generates. Return the row count.

        Only the first episode of each row is read. There may be more rows than `indices`.
        """
        return len(self.reset(seed))

    def select_envs(self, active_mask: np.ndarray) -> bool:
        """Step only the rows in `active_mask` until the next reset. Return False if unsupported."""
        return False

    def get_wrapper_state(self) -> WrapperState:
        """Return the state of the first environment's wrappers."""
        return WrapperState()

    def set_wrapper_state(self, state: WrapperState, frozen: bool) -> None:
        """Load `state` into every environment. If `frozen`, Normalize wrappers stop updating."""

    def create_snapshot(self) -> object:
        """Return the state of Gymnasium environments as plain data, or None if it is not that."""
        return None

    def load_snapshot(
        self, snapshot: Any, observations: Observations, masks: Masks, seed: np.random.SeedSequence
    ) -> bool:
        """Continue the episodes of `snapshot`, or else reset with `seed` and return False."""
        return False

    def is_ready_to_suspend(self) -> bool:
        """Return whether an evaluation or a video may take over a shared `gymnasium.Env` now."""
        return True

    def suspend(self) -> AbstractContextManager[None]:
        """Return a context in which another `VectorEnv` may step the same `gymnasium.Env`."""
        return nullcontext()

    def continue_episodes(self, seed: np.random.SeedSequence) -> bool:
        """Prepare to step again after `suspend`. Return False if new episodes had to start."""
        return True

    def close(self) -> None:
        """Release the resources of the environments."""
