"""Accumulating each environment's steps into n-step transitions."""

from typing import NamedTuple

import numpy as np
from numba import njit

from dqn.core.state import SavedState, State, Stateful
from dqn.core.step import Step

ZERO_FRAME_INDEX = 0  # the frame that pads a frame stack at the start of an episode


class Transitions(NamedTuple):
    """Completed n-step transitions, whose observations are indices of stored frames."""

    indices: np.ndarray  # int32 rows: observation frames, next observation frames, action
    target_terms: np.ndarray  # float32 rows: the return, the discount


class NStepAccumulator(Stateful):
    """Stores the pending transitions, for which fewer than `n_steps` rewards are known."""

    def __init__(self, num_envs: int, n_steps: int, frame_stack: int, gamma: float) -> None:
        self._gamma = gamma
        # Each environment has a ring buffer of `n_steps` rows, with the columns of `Transitions`.
        self._indices = np.zeros((num_envs, n_steps, 2 * frame_stack + 1), np.int32)
        self._target_terms = np.zeros((num_envs, n_steps, 2))
        self._step_counts = np.zeros(num_envs, np.int64)  # since the environment's last flush

    def add_step(
        self, step: Step, stacks: np.ndarray, current_frames: np.ndarray, final_frames: np.ndarray
    ) -> Transitions:
        """Add `step`, and return the transitions that it completes.

        Args:
            step: One transition of each environment. Its observations are not read.
            stacks: The frame indices [env, frame_stack] of `step.observations`. They are updated
                in place to those of `step.current_observations`.
            current_frames: The index of the newest frame of each current observation.
            final_frames: The index of the final frame of each episode that was truncated and not
                terminated, in the order of the environments.
        """
        indices, target_terms = _add_step(
            self._indices,
            self._target_terms,
            self._step_counts,
            self._gamma,
            stacks,
            step.actions,
            step.rewards,
            step.terminated,
            step.truncated,
            step.stops_bootstrap,
            current_frames,
            final_frames,
        )
        return Transitions(indices, target_terms)

    def flush(self, stacks: np.ndarray) -> Transitions:
        """Complete and return all pending transitions, with `stacks` as their next observations."""
        n_steps = self._indices.shape[1]
        frame_stack = stacks.shape[1]
        step_indices = self._step_counts[:, None] + np.arange(1 - n_steps, 0)
        is_pending = step_indices >= 0
        envs = np.nonzero(is_pending)[0]
        rows = step_indices[is_pending] % n_steps
        indices = self._indices[envs, rows]
        indices[:, frame_stack:-1] = stacks[envs]
        self._step_counts[:] = 0
        return Transitions(indices, self._target_terms[envs, rows].astype(np.float32))

    def get_state(self) -> State:
        return {
            "indices": self._indices,
            "values": self._target_terms,
            "step_counts": self._step_counts,
        }

    def set_state(self, state: SavedState) -> None:
        state.restore("indices", self._indices)
        state.restore("values", self._target_terms)
        state.restore("step_counts", self._step_counts)


@njit(cache=True, boundscheck=True)
def _add_step(
    indices: np.ndarray,
    target_terms: np.ndarray,
    step_counts: np.ndarray,
    gamma: float,
    stacks: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    stops_bootstrap: np.ndarray,
    current_frames: np.ndarray,
    final_frames: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    # Explicit loops, because Numba takes seconds longer to compile slice assignments.
    num_envs, n_steps, column_count = indices.shape
    frame_stack = stacks.shape[1]
    completed_indices = np.empty((num_envs * n_steps, column_count), np.int32)
    completed_terms = np.empty((num_envs * n_steps, 2), np.float32)
    completed_count = 0
    final_frame_count = 0
    for env in range(num_envs):
        # Start a transition with a return of 0 and a discount of 1.
        newest_step = step_counts[env]
        row = newest_step % n_steps
        for position in range(frame_stack):
            indices[env, row, position] = stacks[env, position]
        indices[env, row, -1] = actions[env]
        target_terms[env, row, 0] = 0.0
        target_terms[env, row, 1] = 1.0
        step_counts[env] += 1

        # Advance the stack to the next observation.
        for position in range(frame_stack - 1):
            stacks[env, position] = stacks[env, position + 1]
        if truncated[env] and not terminated[env]:
            stacks[env, -1] = final_frames[final_frame_count]
            final_frame_count += 1
        else:  # after a termination the discount is 0, so the frame is irrelevant
            stacks[env, -1] = current_frames[env]

        # Add the reward to each pending transition, and output those that are complete.
        episode_ended = terminated[env] or truncated[env]
        should_flush = episode_ended or stops_bootstrap[env]
        for step_index in range(max(0, newest_step - n_steps + 1), newest_step + 1):
            row = step_index % n_steps
            target_terms[env, row, 0] += target_terms[env, row, 1] * rewards[env]
            target_terms[env, row, 1] *= 0.0 if stops_bootstrap[env] else gamma
            if should_flush or newest_step - step_index == n_steps - 1:
                for position in range(frame_stack):
                    completed_indices[completed_count, position] = indices[env, row, position]
                    completed_indices[completed_count, frame_stack + position] = stacks[
                        env, position
                    ]
                completed_indices[completed_count, -1] = indices[env, row, -1]
                completed_terms[completed_count, 0] = target_terms[env, row, 0]
                completed_terms[completed_count, 1] = target_terms[env, row, 1]
                completed_count += 1

        if should_flush:
            step_counts[env] = 0
        if episode_ended:
            for position in range(frame_stack - 1):
                stacks[env, position] = ZERO_FRAME_INDEX
            stacks[env, -1] = current_frames[env]
    return completed_indices[:completed_count], completed_terms[:completed_count]
