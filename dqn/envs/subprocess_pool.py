"""Stepping Gymnasium environments in parallel in worker processes (`env.workers`)."""

import pickle
import random
import signal
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from itertools import chain, pairwise
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec as GymnasiumEnvSpec

from dqn.core.rng import seed_global_generators
from dqn.core.spaces import Masks, Spaces
from dqn.core.wrapper_state import WrapperState
from dqn.envs.pool import EnvPool, MaskedObservation, PoolSnapshot, StepResult
from dqn.envs.serial_pool import BatchMemory, SerialEnvPool
from dqn.envs.spec import EnvFactory
from dqn.utils.errors import UsageError
from dqn.utils.memory import get_free_memory
from dqn.utils.subprocesses import STOP_SIGNALS, WorkerProcess

IDLE_CLOSE_TIMEOUT_SECONDS = 30  # for each worker
BUSY_CLOSE_TIMEOUT_SECONDS = 2  # for all workers together, if a request is still pending


class SubprocessEnvPool(EnvPool):
    """Returns the same results as `SerialEnvPool`, with the environments split among workers."""

    def __init__(
        self, factory: EnvFactory, spaces: Spaces, num_envs: int, worker_count: int
    ) -> None:
        try:
            # The registry is included for the ids that the user's script has registered.
            payload = cloudpickle.dumps((gym.registry, factory, spaces))
        except (pickle.PicklingError, TypeError) as error:
            raise UsageError(
                f"env.workers={worker_count} needs to pickle the environment's factory, which "
                f"failed: {error}. Create such objects inside the factory, or set env.workers=0."
            ) from error
        boundaries = np.linspace(0, num_envs, min(worker_count, num_envs) + 1).astype(int).tolist()
        self._env_slices = [slice(start, stop) for start, stop in pairwise(boundaries)]
        self._active_slices = self._env_slices  # each worker's rows among the active environments
        self._has_pending_requests = False
        batch = BatchMemory(num_envs, get_free_memory())
        self.workers = [WorkerProcess(_PoolHandler) for _ in self._env_slices]
        try:
            # The run's seed determines this state, and reading it does not advance the generator.
            entropy = list(random.getstate()[1][:4])
            arguments = [(payload, rows, entropy, batch) for rows in self._env_slices]
            self._send_requests("create_pool", arguments)
            self._wrapper_state: WrapperState = self._receive_responses()[0]
        except BaseException:
            self.close()
            raise

    def reset(self, seeds: list[int], autoreset: bool = True) -> list[MaskedObservation]:
        self._active_slices = self._env_slices
        self._send_requests("reset", [(seeds[rows], autoreset) for rows in self._env_slices])
        return list(chain.from_iterable(self._receive_responses()))

    def select_envs(self, active_mask: np.ndarray) -> None:
        masks = [active_mask[rows] for rows in self._active_slices]
        self._send_requests("select_envs", [(mask,) for mask in masks])
        self._receive_responses()
        boundaries = np.cumsum([0, *(mask.sum() for mask in masks)])
        self._active_slices = [slice(start, stop) for start, stop in pairwise(boundaries)]

    def step_async(self, actions: np.ndarray) -> None:
        self._send_requests("step", [(actions[rows],) for rows in self._active_slices])

    def step_wait(self) -> list[StepResult]:
        return list(chain.from_iterable(self._receive_responses()))

    def get_wrapper_state(self) -> WrapperState:
        # After a failed request the workers cannot respond, so the last known state is returned.
        has_state = self._wrapper_state.normalization_statistics or self._wrapper_state.attributes
        if has_state and not self._has_pending_requests:
            self._send_requests("get_wrapper_state", [()] * len(self.workers))
            self._wrapper_state = self._receive_responses()[0]
        return self._wrapper_state

    def set_wrapper_state(self, state: WrapperState, frozen: bool) -> None:
        self._send_requests("set_wrapper_state", [(state, frozen)] * len(self.workers))
        self._receive_responses()

    def create_snapshot(self) -> PoolSnapshot | None:
        if self._has_pending_requests:
            return None
        self._send_requests("create_snapshot", [()] * len(self.workers))
        snapshots = self._receive_responses()
        return list(chain.from_iterable(snapshots)) if all(snapshots) else None

    def load_snapshot(self, snapshot: PoolSnapshot, masks: Masks) -> bool:
        if len(snapshot) != len(self.workers):
            return False
        pairs = zip(snapshot, self._env_slices, strict=True)
        arguments = [([part], None if masks is None else masks[rows]) for part, rows in pairs]
        self._send_requests("load_snapshot", arguments)
        return all(self._receive_responses())

    def close(self) -> None:
        timeout_seconds: float = IDLE_CLOSE_TIMEOUT_SECONDS
        if self._has_pending_requests:
            timeout_seconds = BUSY_CLOSE_TIMEOUT_SECONDS / len(self.workers)
        for worker in self.workers:
            worker.close_pipes()
        for worker in self.workers:
            worker.wait_or_kill(timeout_seconds)

    def _send_requests(self, method_name: str, arguments_by_worker: list[tuple[Any, ...]]) -> None:
        self._has_pending_requests = True
        for worker, arguments in zip(self.workers, arguments_by_worker, strict=True):
            worker.send_request(method_name, *arguments)

    def _receive_responses(self) -> list[Any]:
        responses = [worker.receive_response() for worker in self.workers]
        self._has_pending_requests = False
        return responses


def register_parent_envs(specs: Mapping[str, GymnasiumEnvSpec]) -> None:
    """Add the parent process's Gymnasium ids to the registry. Call it only in a worker process.

    Importing an environment's module registers its id again, so the warning for that is silenced.
    """
    gym.registry.update(specs)
    warnings.filterwarnings("ignore", ".*Overriding environment")


class _PoolHandler:
    """Handles the requests of a `SubprocessEnvPool` in a worker process."""

    def __init__(self) -> None:
        # Slurm signals every process of a job. Workers must live until the parent has saved.
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: None)
        self._exit_stack = ExitStack()

    def create_pool(
        self, payload: bytes, rows: slice, entropy: list[int], batch: BatchMemory
    ) -> WrapperState:
        """Create the environments `rows` of the batch, and return their initial wrapper state."""
        registry, factory, spaces = pickle.loads(payload)
        register_parent_envs(registry)
        seed_global_generators(np.random.SeedSequence([rows.start, *entropy]))
        self._pool = SerialEnvPool.from_factory(factory, spaces, rows.stop - rows.start, batch)
        self._exit_stack.callback(self._pool.close)
        return self.get_wrapper_state()

    def reset(self, seeds: list[int], autoreset: bool) -> list[MaskedObservation]:
        seed_global_generators(np.random.SeedSequence(seeds))
        return self._pool.reset(seeds, autoreset)

    def select_envs(self, active_mask: np.ndarray) -> None:
        self._pool.select_envs(active_mask)

    def step(self, actions: np.ndarray) -> list[StepResult]:
        self._pool.step_async(actions)
        return self._pool.step_wait()

    def get_wrapper_state(self) -> WrapperState:
        return self._pool.get_wrapper_state()

    def set_wrapper_state(self, state: WrapperState, frozen: bool) -> None:
        self._pool.set_wrapper_state(state, frozen)

    def create_snapshot(self) -> PoolSnapshot | None:
        return self._pool.create_snapshot()

    def load_snapshot(self, snapshot: PoolSnapshot, masks: Masks) -> bool:
        return self._pool.load_snapshot(snapshot, masks)

    def close(self) -> None:
        self._exit_stack.close()
