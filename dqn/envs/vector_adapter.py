"""The `VectorEnv` of a user's `gymnasium.vector.VectorEnv`, in any of its autoreset modes."""

from collections import deque
from collections.abc import Mapping
from contextlib import AbstractContextManager
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import iterate

from dqn.core.spaces import Masks, Observations, Spaces
from dqn.core.step import Step
from dqn.core.vector_env import VectorEnv
from dqn.core.wrapper_state import WrapperState
from dqn.envs.api_checks import RESET_RESULT_LENGTH, STEP_RESULT_LENGTH, validate_result
from dqn.envs.batching import assemble_step, stack_rows
from dqn.envs.construction import expand_factored_mask
from dqn.envs.env_handle import EnvHandle
from dqn.envs.pool import MaskedObservation, StepResult, read_action_mask, read_success
from dqn.utils.errors import UsageError


class GymnasiumVectorAdapter(VectorEnv):
    """Converts the steps of the vector environment of `handle` to one transition per row.

    A row is one sub-environment. In Gymnasium's default mode, NEXT_STEP, the step after an episode
    only resets the row. So each row's transitions are queued until every row has one, and
    `observations` can be newer than the last returned `Step`.
    """

    def __init__(self, handle: EnvHandle, spaces: Spaces) -> None:
        self._handle = handle
        self._env = handle.env
        self._spaces = spaces
        self._mode = AutoresetMode(
            self._env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        )

    def reset(self, seed: np.random.SeedSequence) -> Observations:
        num_envs = self._env.num_envs
        self._queues: list[deque[tuple[int, StepResult]]] = [deque() for _ in range(num_envs)]
        # Maps each row that awaits its reset step to the final transition of its episode.
        self._final_transitions: dict[int, tuple[int, StepResult]] = {}
        self._has_finished_episode = np.zeros(num_envs, np.bool_)
        # A vector environment adds each row's index to the seed, and ALE needs a 31-bit seed.
        rows = self._reset_rows(seed=int(seed.generate_state(1)[0] >> 2))
        self.observations, self.masks = self._next_step_start = stack_rows(self._spaces, rows)
        return self.observations

    def start_evaluation_episodes(self, seed: np.random.SeedSequence, indices: range) -> int:
        self.reset(np.random.SeedSequence(seed.generate_state(indices.stop)[indices.start :]))
        return self._env.num_envs

    def step_wait(self) -> Step | None:
        try:
            self._queue_transitions()
            if not all(self._queues):
                return None
            actions, results = zip(*(queue.popleft() for queue in self._queues), strict=True)
            step = assemble_step(self._spaces, *self._next_step_start, np.array(actions), results)
        except BaseException:
            self.has_failed = True
            raise
        self._next_step_start = step.current_observations, step.current_masks
        self._has_finished_episode |= step.terminated | step.truncated
        return step

    def get_next_step_observations(self) -> tuple[Observations, Masks]:
        return self._next_step_start

    def get_wrapper_state(self) -> WrapperState:
        return self._handle.get_wrapper_state()

    def set_wrapper_state(self, state: WrapperState, frozen: bool) -> None:
        self._handle.set_wrapper_state(state, frozen)

    def is_ready_to_suspend(self) -> bool:
        """Return whether every row has finished an episode since the last reset.

        Otherwise frequent evaluations, which reset all rows, could truncate every episode.
        """
        return bool(self._has_finished_episode.all())

    def suspend(self) -> AbstractContextManager[None]:
        return self._handle.preserve_wrapper_state()

    def continue_episodes(self, seed: np.random.SeedSequence) -> bool:
        self.reset(seed)
        return False

    def close(self) -> None:
        self._handle.normalize_wrappers.unfreeze()

    def _queue_transitions(self) -> None:
        """Step the vector environment, and queue the transitions that this completes."""
        actions = self._spaces.decode_actions(self._actions)
        if self._handle.normalize_wrappers.normalizes_rewards:
            result, raw_rewards = self._handle.normalize_wrappers.step_with_raw_reward(actions)
        else:
            result, raw_rewards = self._env.step(actions), None
        observations, rewards, terminated, truncated, infos = validate_result(
            result, STEP_RESULT_LENGTH
        )
        is_done = np.logical_or(terminated, truncated)
        is_same_step = self._mode is AutoresetMode.SAME_STEP
        rows = self._split_rows(observations, infos, np.logical_and(terminated, not is_same_step))
        reset_rows = rows
        if self._mode is AutoresetMode.DISABLED and is_done.any():
            reset_rows = self._reset_rows(options={"reset_mask": is_done})

        current_rows = list(rows)
        for index, next_row in enumerate(rows):
            if index in self._final_transitions:  # this step was the row's reset
                action, final = self._final_transitions.pop(index)
                self._queues[index].append((action, (*final[:4], next_row, *final[5:])))
                continue
            reset_row = success = None
            if is_done[index]:
                info = _select_info(infos.get("final_info", infos), index)
                success = read_success(info)
                if self._mode is not AutoresetMode.NEXT_STEP:
                    reset_row = current_rows[index] = reset_rows[index]
                if is_same_step:
                    mask = self._read_mask(info, bool(terminated[index]))
                    next_row = deepcopy(infos["final_obs"][index]), mask
            raw_reward = None if raw_rewards is None else float(raw_rewards[index])
            flags = bool(terminated[index]), bool(truncated[index])
            step_result = (next_row, float(rewards[index]), *flags, reset_row, raw_reward, success)
            transition = (int(self._actions[index]), step_result)
            if is_done[index] and reset_row is None:
                self._final_transitions[index] = transition
            else:
                self._queues[index].append(transition)
        self.observations, self.masks = stack_rows(self._spaces, current_rows)

    def _reset_rows(self, **arguments: Any) -> list[MaskedObservation]:
        reset_mask = arguments.get("options", {}).get("reset_mask", True)
        observations, infos = validate_result(self._env.reset(**arguments), RESET_RESULT_LENGTH)
        if not isinstance(infos, Mapping):
            raise UsageError(
                f"A vector environment's info must be a dict, not a {type(infos).__name__}. "
                "Remove the DictInfoToList wrapper."
            )
        return self._split_rows(
            observations, infos, ~np.broadcast_to(reset_mask, len(self._queues))
        )

    def _split_rows(
        self, observations: object, infos: Mapping[str, Any], is_mask_optional: np.ndarray
    ) -> list[MaskedObservation]:
        """Return a copy of each row of a batch, with its action mask."""
        rows = iterate(self._env.observation_space, deepcopy(observations))
        if not self._spaces.has_masks:
            return [(row, None) for row in rows]
        if "action_mask" not in infos and (masks := self._call_mask_method()) is not None:
            infos = {
                "action_mask": [expand_factored_mask(row, self._spaces.action) for row in masks]
            }
        return [
            (row, self._read_mask(_select_info(infos, index), is_mask_optional[index]))
            for index, row in enumerate(rows)
        ]

    def _read_mask(self, info: Mapping[str, Any], is_optional: bool) -> object:
        if not self._spaces.has_masks:
            return None
        return deepcopy(read_action_mask(info, is_optional, self._spaces.num_actions))

    def _call_mask_method(self) -> Any:
        """Return the result of `action_masks()` for every row, or None without that method."""
        base_env = self._env.unwrapped
        if hasattr(base_env, "action_masks"):
            return base_env.action_masks()
        if hasattr(base_env, "call") and all(base_env.call("has_wrapper_attr", "action_masks")):
            return base_env.call("action_masks")
        return None


def _select_info(infos: Mapping[str, Any], index: int) -> dict[str, Any]:
    """Return `action_mask` and `is_success`, if present, of row `index` of the batched `infos`."""
    return {
        key: infos[key][index]
        for key in ("action_mask", "is_success")
        if key in infos and (f"_{key}" not in infos or infos[f"_{key}"][index])
    }
