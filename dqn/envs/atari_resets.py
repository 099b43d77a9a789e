"""The corrections of `env.standard_resets` to the resets of ale-py's vector environment."""

from typing import Any

import numpy as np
from ale_py import Action
from ale_py.vector_env import AtariVectorEnv

from dqn.utils.arithmetic import divide_rounding_up

MAX_EXTRA_RESETS = 16  # together they take about as long as one seeded reset
MIN_FIRE_FRAMES = 4  # sticky actions of 0.25 drop all of them in one reset of 256

type NativeReset = tuple[np.ndarray, dict[str, Any]]  # the observations and the info


def vary_start_state(native_env: AtariVectorEnv, seed: int) -> NativeReset:
    """Reset `native_env` 1 to `MAX_EXTRA_RESETS` more times, depending on `seed`.

    A seeded reset reloads the ROM, which gives one emulator state for all seeds. In some games,
    each later reset gives another, so that training sees many start states.
    """
    for _ in range(seed % MAX_EXTRA_RESETS):
        native_env.reset()
    return native_env.reset()


def repeat_resets_without_noops(
    native_env: AtariVectorEnv, result: NativeReset, reset_mask: np.ndarray, reset_frame_count: int
) -> NativeReset:
    """Reset each row in `reset_mask` again until it has taken a no-op, and return the new `result`.

    ALE's number of no-ops is uniform from 0, so this makes it uniform from 1. `reset_frame_count`
    is the game's episode frame number after a reset without no-ops.
    """
    while True:
        _, info = result
        reset_mask = reset_mask & (info["episode_frame_number"] == reset_frame_count)
        if not reset_mask.any():
            return result
        result = native_env.reset(options={"reset_mask": reset_mask})


class FireOverride:
    """Replaces the first actions of each episode by FIRE, for at least `MIN_FIRE_FRAMES` frames.

    ALE presses FIRE for one frame, which a sticky action can drop, and it cannot step single rows.
    """

    def __init__(self, native_env: AtariVectorEnv, frame_skip: int) -> None:
        action_set = native_env.ale.get_action_set()
        has_fire = Action.FIRE in action_set
        self._fire_index = action_set.index(Action.FIRE) if has_fire else 0
        self._step_count = divide_rounding_up(MIN_FIRE_FRAMES, frame_skip) if has_fire else 0
        self._remaining_steps = np.zeros(native_env.num_envs, np.int64)

    def start_episodes(self, reset_mask: np.ndarray) -> None:
        self._remaining_steps[reset_mask] = self._step_count

    def override_actions(self, actions: np.ndarray) -> np.ndarray:
        """Return the actions to execute in the next step."""
        is_firing = self._remaining_steps > 0
        self._remaining_steps -= is_firing
        return np.where(is_firing, self._fire_index, actions)
