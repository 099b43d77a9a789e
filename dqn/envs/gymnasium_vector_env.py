"""The `VectorEnv` of a pool of Gymnasium environments."""

import numpy as np

from dqn.core.space_utils import select_rows
from dqn.core.spaces import Masks, Observations, Spaces
from dqn.core.step import Step
from dqn.core.vector_env import VectorEnv
from dqn.core.wrapper_state import WrapperState
from dqn.envs.batching import assemble_step, stack_rows
from dqn.envs.pool import EnvPool, PoolSnapshot
from dqn.envs.serial_pool import SerialEnvPool
from dqn.envs.spec import EnvFactory
from dqn.envs.subprocess_pool import SubprocessEnvPool


class GymnasiumVectorEnv(VectorEnv):
    """Steps the `num_envs` environments of `pool` as a batch."""

    def __init__(self, pool: EnvPool, spaces: Spaces, num_envs: int) -> None:
        self.pool = pool
        self._spaces = spaces
        self._num_envs = num_envs

    def reset(self, seed: np.random.SeedSequence) -> Observations:
        rows = self.pool.reset(seed.generate_state(self._num_envs).tolist())
        self.observations, self.masks = stack_rows(self._spaces, rows)
        return self.observations

    def start_evaluation_episodes(self, seed: np.random.SeedSequence, indices: range) -> int:
        seeds = seed.generate_state(indices.stop)[indices.start :].tolist()
        rows = self.pool.reset(seeds, autoreset=False)
        self.observations, self.masks = stack_rows(self._spaces, rows)
        return len(rows)

    def select_envs(self, active_mask: np.ndarray) -> bool:
        self.pool.select_envs(active_mask)
        self.observations = select_rows(self.observations, active_mask)
        self.masks = None if self.masks is None else self.masks[active_mask]
        return True

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions
        self.pool.step_async(self._spaces.decode_actions(actions))

    def step_wait(self) -> Step:
        try:
            results = self.pool.step_wait()
            step = assemble_step(
                self._spaces, self.observations, self.masks, self._actions, results
            )
        except BaseException:
            self.has_failed = True
            raise
        self.observations, self.masks = step.current_observations, step.current_masks
        return step

    def get_wrapper_state(self) -> WrapperState:
        return self.pool.get_wrapper_state()

    def set_wrapper_state(self, state: WrapperState, frozen: bool) -> None:
        self.pool.set_wrapper_state(state, frozen)

    def create_snapshot(self) -> PoolSnapshot | None:
        return None if self.has_failed else self.pool.create_snapshot()

    def load_snapshot(
        self,
        snapshot: PoolSnapshot,
        observations: Observations,
        masks: Masks,
        seed: np.random.SeedSequence,
    ) -> bool:
        if not self.pool.load_snapshot(snapshot, masks):
            self.reset(seed)
            return False
        self.observations, self.masks = observations, masks
        return True

    def close(self) -> None:
        self.pool.close()


def create_env_copies(
    factory: EnvFactory, spaces: Spaces, num_envs: int, worker_count: int = 0
) -> GymnasiumVectorEnv:
    """Return `num_envs` new environments in `worker_count` subprocesses, or in this process."""
    pool: EnvPool
    if worker_count:
        pool = SubprocessEnvPool(factory, spaces, num_envs, worker_count)
    else:
        pool = SerialEnvPool.from_factory(factory, spaces, num_envs)
    return GymnasiumVectorEnv(pool, spaces, num_envs)
