"""Training on one instance of an environment, which evaluation uses between training episodes."""

from contextlib import AbstractContextManager
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from dqn.core.rng import get_global_generator_states, set_global_generator_states
from dqn.core.spaces import Masks, Observations, Spaces
from dqn.core.step import Step
from dqn.envs.batching import stack_rows
from dqn.envs.env_handle import EnvHandle
from dqn.envs.gymnasium_vector_env import GymnasiumVectorEnv
from dqn.envs.pool import MaskedObservation, PoolSnapshot
from dqn.envs.serial_pool import SerialEnvPool
from dqn.envs.wrapper_stack import observe_results


class _RepeatableResetPool(SerialEnvPool):
    """A pool of one environment that can repeat its latest reset with the same random numbers."""

    def __init__(self, handle: EnvHandle, spaces: Spaces) -> None:
        super().__init__([handle], spaces)
        self._env = handle.env
        self._base_observation: object = None  # of the latest reset, before any wrapper

    def reset_env(self, env: gym.Env[Any, Any], seed: int | None) -> MaskedObservation:
        self._latest_seed = seed
        self._global_states = get_global_generator_states()
        self._generator = env.unwrapped._np_random
        if isinstance(self._generator, np.random.Generator):
            self._generator_state = self._generator.bit_generator.state
        with observe_results(env.unwrapped, "reset", self._record_base_observation):
            return super().reset_env(env, seed)

    def repeat_reset(self, new_seed: int, masks: Masks) -> bool:
        """Redo the latest reset after another pool used the instance. Return whether it matches."""
        expected = self._base_observation
        if self._latest_seed is None:
            # Reseed, or a generator other than `np_random` would repeat after each evaluation.
            super().reset_env(self._env, new_seed)
            if isinstance(self._generator, np.random.Generator):
                self._generator.bit_generator.state = self._generator_state
                self._env.unwrapped.np_random = self._generator
        set_global_generator_states(self._global_states)
        _, mask = self.reset_env(self._env, self._latest_seed)
        has_same_mask = masks is None or np.array_equal(mask, masks[0])
        return has_same_mask and data_equivalence(self._base_observation, expected, exact=True)

    def _record_base_observation(self, reset_result: tuple[object, object]) -> None:
        self._base_observation = deepcopy(reset_result[0])


class SharedInstanceEnv(GymnasiumVectorEnv):
    """A batch of the one environment of `handle`, which other batches may step as well."""

    pool: _RepeatableResetPool

    def __init__(self, handle: EnvHandle, spaces: Spaces) -> None:
        super().__init__(_RepeatableResetPool(handle, spaces), spaces, num_envs=1)
        self._handle = handle
        self._is_between_episodes = True
        self._is_suspended = False
        self._snapshot_before_suspension: PoolSnapshot | None = None

    def reset(self, seed: np.random.SeedSequence) -> Observations:
        self._is_between_episodes = True
        return super().reset(seed)

    def step_wait(self) -> Step:
        step = super().step_wait()
        self._is_between_episodes = step.terminated[0] or step.truncated[0]
        return step

    def is_ready_to_suspend(self) -> bool:
        return self._is_between_episodes

    def suspend(self) -> AbstractContextManager[None]:
        self._snapshot_before_suspension = self.create_snapshot()
        self._is_suspended = True
        return self._handle.preserve_wrapper_state()

    def create_snapshot(self) -> PoolSnapshot | None:
        return self._snapshot_before_suspension if self._is_suspended else super().create_snapshot()

    def load_snapshot(
        self,
        snapshot: PoolSnapshot,
        observations: Observations,
        masks: Masks,
        seed: np.random.SeedSequence,
    ) -> bool:
        self._is_between_episodes = False  # the pool cannot repeat the restored episode's reset
        return super().load_snapshot(snapshot, observations, masks, seed)

    def continue_episodes(self, seed: np.random.SeedSequence) -> bool:
        self._is_suspended = False
        with self._handle.preserve_wrapper_state():
            if self.pool.repeat_reset(int(seed.generate_state(1)[0]), self.masks):
                return True
        row = self.pool.reset_env(self._handle.env, seed=None)
        self.observations, self.masks = stack_rows(self._spaces, [row])
        return False

    def close(self) -> None:
        self._handle.normalize_wrappers.unfreeze()
