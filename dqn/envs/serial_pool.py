"""Stepping several Gymnasium environments one after another in this process.

Gymnasium's vector environments are not used, because they lose the final observation of an
environment that reuses its array, cast observations to the space's dtype without validation, and
fail on infos that cannot be batched.
"""

from collections.abc import Callable
from contextlib import ExitStack
from copy import deepcopy
from itertools import compress
from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Dict, Tuple
from gymnasium.utils.env_checker import data_equivalence

from dqn.core.rng import get_global_generator_states, set_global_generator_states
from dqn.core.spaces import Masks, Spaces
from dqn.core.wrapper_state import WrapperState
from dqn.envs.api_checks import RESET_RESULT_LENGTH, STEP_RESULT_LENGTH, validate_result
from dqn.envs.env_handle import EnvHandle
from dqn.envs.pool import (
    EnvPool,
    MaskedObservation,
    PoolSnapshot,
    StepResult,
    convert_reward,
    read_action_mask,
    read_success,
)
from dqn.envs.snapshots import SnapshotCodec
from dqn.envs.spec import EnvFactory
from dqn.utils.errors import UsageError
from dqn.utils.memory import MemoryMeter, get_free_memory, require_memory

# The first instance is not measured, since it also loads the modules and data that all share.
MEASURED_ENV_INDEX = 1
TRIAL_STEP_COUNT = 7
MEMORY_HINT = "Lower num_envs."


class BatchMemory(NamedTuple):
    """The size of a batch over all processes, and the memory that was free before it existed."""

    num_envs: int
    free_bytes: int

    def require_fit(self, env_bytes: int) -> None:
        """Raise `UsageError` unless the batch fits if each environment takes `env_bytes`."""
        name = f"A batch of {self.num_envs:,} environments of {env_bytes / 1e6:,.0f} MB each"
        require_memory(self.num_envs * env_bytes, name, MEMORY_HINT, self.free_bytes)


class SerialEnvPool(EnvPool):
    """Steps the environments of `handles`, which it does not close unless it constructed them."""

    def __init__(self, handles: list[EnvHandle], spaces: Spaces) -> None:
        self._handles = self._active_handles = handles
        self._spaces = spaces
        self._snapshot_codecs = [SnapshotCodec(handle.env) for handle in handles]
        self._autoreset = True
        self._exit_stack = ExitStack()
        is_nested = isinstance(spaces.observation, Tuple | Dict)
        self._copy_observation: Callable[[Any], Any] = deepcopy if is_nested else np.array

    @classmethod
    def from_factory(
        cls, factory: EnvFactory, spaces: Spaces, num_envs: int, batch: BatchMemory | None = None
    ) -> Self:
        """Return a pool of `num_envs` new environments, which may be a part of a larger `batch`."""
        batch = batch or BatchMemory(num_envs, get_free_memory())
        with ExitStack() as exit_stack:
            envs = []
            for index in range(num_envs):
                meter = MemoryMeter() if index == MEASURED_ENV_INDEX else None
                envs.append(_create_env(factory, index, batch))
                exit_stack.callback(envs[-1].close)
                if meter is not None:
                    batch.require_fit(meter.measure_growth())
            _check_instances(envs, spaces)
            pool = cls([EnvHandle(env) for env in envs], spaces)
            pool._exit_stack = exit_stack.pop_all()
        return pool

    def reset(self, seeds: list[int], autoreset: bool = True) -> list[MaskedObservation]:
        self._active_handles = self._handles[: len(seeds)]
        self._autoreset = autoreset
        pairs = zip(self._active_handles, seeds, strict=True)
        return [self.reset_env(handle.env, seed) for handle, seed in pairs]

    def reset_env(self, env: gym.Env[Any, Any], seed: int | None) -> MaskedObservation:
        """Reset one of the environments."""
        observation, info = validate_result(env.reset(seed=seed, options=None), RESET_RESULT_LENGTH)
        return self._copy_with_mask(observation, info, terminated=False)

    def select_envs(self, active_mask: np.ndarray) -> None:
        self._active_handles = list(compress(self._active_handles, active_mask))

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> list[StepResult]:
        results = []
        for handle, action in zip(self._active_handles, self._actions, strict=True):
            if handle.normalize_wrappers.normalizes_rewards:
                result, raw_reward = handle.normalize_wrappers.step_with_raw_reward(action)
                raw_reward = convert_reward(raw_reward)
            else:
                result, raw_reward = handle.env.step(action), None
            observation, reward, terminated, truncated, info = validate_result(
                result, STEP_RESULT_LENGTH
            )
            terminated, truncated = bool(terminated), bool(truncated)
            next_row = self._copy_with_mask(observation, info, terminated)
            reward = reward if type(reward) is float else convert_reward(reward)
            reset_row = success = None
            if terminated or truncated:
                success = read_success(info)
                reset_row = self.reset_env(handle.env, None) if self._autoreset else None
            results.append(
                (next_row, reward, terminated, truncated, reset_row, raw_reward, success)
            )
        return results

    def get_wrapper_state(self) -> WrapperState:
        return self._handles[0].get_wrapper_state()

    def set_wrapper_state(self, state: WrapperState, frozen: bool) -> None:
        for handle in self._handles:
            handle.set_wrapper_state(state, frozen)

    def create_snapshot(self) -> PoolSnapshot | None:
        snapshots = []
        for codec in self._snapshot_codecs:
            if (snapshot := codec.create_snapshot()) is None:
                return None
            snapshots.append(snapshot)
        return [(snapshots, get_global_generator_states())]

    def load_snapshot(self, snapshot: PoolSnapshot, masks: Masks) -> bool:
        previous_snapshot = self.create_snapshot()
        if previous_snapshot is None or len(snapshot) != 1:
            return False
        if not all(map(SnapshotCodec.matches_snapshot, self._snapshot_codecs, snapshot[0][0])):
            return False
        # Steps do not repeat if some state is outside the attributes, as in a C library.
        try:
            first, second = (self._take_trial_steps(snapshot, masks) for _ in range(2))
            is_complete = data_equivalence(first, second, exact=True)
        except Exception:  # the environment has rejected the restored state
            is_complete = False
        self._load_process_snapshot(*(snapshot if is_complete else previous_snapshot)[0])
        return is_complete

    def close(self) -> None:
        self._exit_stack.close()

    def _take_trial_steps(self, snapshot: PoolSnapshot, masks: Masks) -> list[list[StepResult]]:
        """Load `snapshot`, and return the results of a fixed sequence of random valid actions."""
        self._load_process_snapshot(*snapshot[0])
        generator = np.random.default_rng(0)
        row_masks: list[Any] = [None] * len(self._handles) if masks is None else list(masks)
        results = []
        for _ in range(TRIAL_STEP_COUNT):
            actions = [
                generator.choice(self._spaces.num_actions if mask is None else np.flatnonzero(mask))
                for mask in row_masks
            ]
            self.step_async(self._spaces.decode_actions(np.array(actions)))
            results.append(self.step_wait())
            row_masks = [(result[4] or result[0])[1] for result in results[-1]]
        return results

    def _load_process_snapshot(self, env_snapshots: list[str], generator_states: Any) -> None:
        for codec, env_snapshot in zip(self._snapshot_codecs, env_snapshots, strict=True):
            codec.load_snapshot(env_snapshot)
        set_global_generator_states(generator_states)

    def _copy_with_mask(
        self, observation: object, info: dict[str, Any], terminated: bool
    ) -> MaskedObservation:
        """Return copies of `observation` and its mask, since the environment may overwrite them."""
        if not self._spaces.has_masks:
            return self._copy_observation(observation), None
        mask = read_action_mask(info, terminated, self._spaces.num_actions)
        return self._copy_observation(observation), deepcopy(mask)


def _create_env(factory: EnvFactory, index: int, batch: BatchMemory) -> gym.Env[Any, Any]:
    try:
        return factory()
    except MemoryError as error:  # as under `ulimit -v`, which also counts untouched memory
        raise UsageError(
            f"The process ran out of memory after constructing {index:,} of a batch of "
            f"{batch.num_envs:,} environments. {MEMORY_HINT}"
        ) from error


def _check_instances(envs: list[gym.Env[Any, Any]], spaces: Spaces) -> None:
    if len({id(env.unwrapped) for env in envs}) < len(envs):
        raise UsageError(
            "The factory must return a new environment on each call. To train on one instance, "
            "pass the instance itself as env."
        )
    for env in envs:
        if (env.observation_space, env.action_space) != (spaces.observation, spaces.action):
            raise UsageError(
                "Every instance of the environment needs the same spaces, but one has "
                f"{spaces.observation} and {spaces.action}, and another has "
                f"{env.observation_space} and {env.action_space}."
            )
