"""Atari games on ale-py's native vector environment, which preprocesses the frames in C++."""

import inspect
import re
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import replace
from functools import cache, partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from ale_py.roms import get_all_rom_ids
from ale_py.vector_env import AtariVectorEnv
from gymnasium.vector import AutoresetMode

from dqn.core.rng import derive_seed
from dqn.core.spaces import Spaces
from dqn.core.step import Step
from dqn.core.vector_env import VectorEnv
from dqn.envs.atari_resets import (
    FireOverride,
    NativeReset,
    repeat_resets_without_noops,
    vary_start_state,
)
from dqn.envs.rendering import FrameRecorder, RenderMode
from dqn.envs.settings import ATARI_ID_PATTERN, AtariSettings
from dqn.envs.spec import EnvSpec
from dqn.utils.arithmetic import divide_rounding_up
from dqn.utils.errors import UsageError, create_unknown_name_error
from dqn.utils.hardware import count_available_cores

SCREEN_SHAPE = (210, 160)
EMULATOR_FPS = 60
_MULTIPLAYER_ONLY_ROMS = {"combat", "joust", "maze_craze", "warlords"}


class AtariEnvs(VectorEnv):
    """A batch of games that ALE steps in its threads.

    `full_screen` gives unresized RGB frames. `is_evaluation` declares that every episode starts
    from a seeded `reset`, where in training only the first one does.
    """

    def __init__(
        self,
        settings: AtariSettings,
        num_envs: int,
        full_screen: bool = False,
        is_evaluation: bool = False,
    ) -> None:
        self.native_env = _create_native_env(settings, num_envs, full_screen)
        self._varies_start_state = settings.standard_resets and is_evaluation
        self._requires_noops = settings.standard_resets and settings.noop_max > 0
        self._reset_frame_count = _inspect_game(settings).reset_frame_count
        self._fire_override: FireOverride | None = None
        if settings.standard_resets and settings.fire_on_reset:
            self._fire_override = FireOverride(self.native_env, settings.frame_skip)

    def reset(self, seed: np.random.SeedSequence) -> np.ndarray:
        # Given one seed, ALE uses `seed + row`, so runs with seeds 0 and 1 would share episodes.
        seeds = (seed.generate_state(self.native_env.num_envs) >> 1).astype(np.int64)
        result = self.native_env.reset(seed=seeds)
        if self._varies_start_state:
            result = vary_start_state(self.native_env, int(seeds[0]))
        self.observations, info = self._complete_resets(result, np.ones(len(seeds), np.bool_))
        self._lives = info["lives"]
        return self.observations

    def step_async(self, actions: np.ndarray) -> None:
        if self._fire_override is not None:
            actions = self._fire_override.override_actions(actions)
        super().step_async(actions)
        self.native_env.send(actions)

    def step_wait(self) -> Step:
        observations = self.observations
        self.observations, rewards, terminated, truncated, info = self.native_env.recv()
        is_done = terminated | truncated
        next_observations = self.observations
        if is_done.any():
            next_observations = next_observations.copy()
            next_observations[is_done] = info["final_obs"][is_done]  # its other rows are invalid
            self.observations, info = self._complete_resets((self.observations, info), is_done)
        life_lost = (info["lives"] < self._lives) & ~is_done
        self._lives = info["lives"]
        return Step(
            observations=observations,
            actions=self._actions,
            rewards=rewards.astype(np.float64),
            terminated=terminated,
            truncated=truncated,
            next_observations=next_observations,
            current_observations=self.observations,
            life_lost=life_lost,
        )

    def close(self) -> None:
        self.native_env.close()

    def _complete_resets(self, result: NativeReset, reset_mask: np.ndarray) -> NativeReset:
        """Apply `standard_resets` to the rows in `reset_mask`, which ALE has just reset."""
        if self._fire_override is not None:
            self._fire_override.start_episodes(reset_mask)
        if not self._requires_noops:
            return result
        return repeat_resets_without_noops(
            self.native_env, result, reset_mask, self._reset_frame_count
        )


class IndependentAtariEnvs(VectorEnv):
    """A batch for evaluation, in which finished games can stop stepping.

    ALE steps all rows of a batch, and one episode can last ten times as long as the others.
    """

    def __init__(self, settings: AtariSettings, num_envs: int) -> None:
        self._envs = [AtariEnvs(settings, num_envs=1, is_evaluation=True) for _ in range(num_envs)]
        self._active_envs = self._envs

    def reset(self, seed: np.random.SeedSequence) -> np.ndarray:
        self._active_envs = self._envs
        seeds = [derive_seed(seed, index) for index in range(len(self._envs))]
        with ThreadPoolExecutor() as executor:  # seeding reloads the ROM, which is slow
            observations = list(executor.map(AtariEnvs.reset, self._envs, seeds))
        self.observations = np.concatenate(observations)
        return self.observations

    def step_async(self, actions: np.ndarray) -> None:
        for row, env in enumerate(self._active_envs):
            env.step_async(actions[row : row + 1])

    def step_wait(self) -> Step:
        steps = [env.step_wait() for env in self._active_envs]
        fields: list[Any] = [
            None if rows[0] is None else np.concatenate(rows) for rows in zip(*steps, strict=True)
        ]
        step = Step(*fields)
        self.observations = step.current_observations
        return step

    def select_envs(self, active_mask: np.ndarray) -> bool:
        self._active_envs = list(compress(self._active_envs, active_mask))
        self.observations = self.observations[active_mask]
        return True

    def close(self) -> None:
        for env in self._envs:
            env.close()


class _RecordingAtariEnv(AtariEnvs):
    """One game that appends its screen to `frames` at every reset and step.

    ALE's vector environment cannot render, so a second emulator with the same seed and actions
    produces the RGB frames.
    """

    def __init__(self, settings: AtariSettings, render_mode: RenderMode) -> None:
        super().__init__(settings, num_envs=1, is_evaluation=True)
        self.frames: list[np.ndarray | None] = []
        self._rgb_env = AtariEnvs(settings, num_envs=1, full_screen=True, is_evaluation=True)
        self._render_mode = render_mode

    def reset(self, seed: np.random.SeedSequence) -> np.ndarray:
        self._record_frame(self._rgb_env.reset(seed))
        return super().reset(seed)

    def step_wait(self) -> Step:
        self._rgb_env.step_async(self._actions)
        self._record_frame(self._rgb_env.step_wait().next_observations)
        return super().step_wait()

    def _record_frame(self, frame_stacks: np.ndarray) -> None:
        self.frames.append(frame_stacks[0, -1] if self._render_mode == "rgb_array" else None)


def create_atari_spec(settings: AtariSettings) -> EnvSpec:
    """Return the spec of the game that `settings` describes."""

    def create_recorder(render_mode: RenderMode) -> FrameRecorder:
        env = _RecordingAtariEnv(settings, render_mode)
        return FrameRecorder(env, env.frames, fps=EMULATOR_FPS / settings.frame_skip)

    return EnvSpec(
        spaces=deepcopy(_inspect_game(settings).spaces),  # a space has a mutable generator
        create_vector_env=partial(AtariEnvs, settings),
        create_recorder=create_recorder,
        time_limit=divide_rounding_up(settings.max_frames, settings.frame_skip),
        create_evaluation_env=partial(IndependentAtariEnvs, settings),
    )


def _create_native_env(
    settings: AtariSettings, num_envs: int, full_screen: bool = False
) -> AtariVectorEnv:
    height, width = SCREEN_SHAPE if full_screen else (settings.frame_size, settings.frame_size)
    # Releases of ale-py that have this option reuse a pool of start states by default.
    has_reset_pool = "reset_pool_size" in inspect.signature(AtariVectorEnv).parameters
    pool_options: dict[str, Any] = {"reset_pool_size": 0} if has_reset_pool else {}
    return AtariVectorEnv(
        _require_rom(settings.game),
        num_envs,
        num_threads=min(num_envs, count_available_cores()),
        autoreset_mode=AutoresetMode.SAME_STEP,
        img_height=height,
        img_width=width,
        grayscale=not full_screen,
        frameskip=settings.frame_skip,
        maxpool=settings.frame_skip > 1,
        stack_num=settings.frame_stack,
        repeat_action_probability=settings.repeat_action_probability,
        # ALE's bound is exclusive.
        noop_max=settings.noop_max + 1 if settings.standard_resets else settings.noop_max,
        use_fire_reset=settings.fire_on_reset and not settings.standard_resets,
        full_action_space=settings.full_action_space,
        max_num_frames_per_episode=settings.max_frames,
        reward_clipping=False,  # the agent clips, so that the reported returns are unclipped
        **pool_options,
    )


class _GameProperties(NamedTuple):
    spaces: Spaces
    reset_frame_count: int  # the frames in which a reset selects the game's mode; mostly 0


@cache
def _inspect_game(settings: AtariSettings) -> _GameProperties:
    """Return the game's properties. They are cached, since starting an emulator is slow."""
    native_env = _create_native_env(replace(settings, noop_max=0, fire_on_reset=False), num_envs=1)
    spaces = Spaces(
        native_env.single_observation_space, native_env.single_action_space, settings.frame_stack
    )
    _, info = native_env.reset()
    return _GameProperties(spaces, reset_frame_count=int(info["episode_frame_number"][0]))


def find_rom(game: str) -> str | None:
    """Return the ROM name of `game`, which is spelled as in ms_pacman or MsPacman, or None."""
    normalized_name = game.replace("_", "").lower()
    return next((rom for rom in _list_roms() if rom.replace("_", "") == normalized_name), None)


def _require_rom(game: str) -> str:
    """Return the ROM name of `game`, or raise a `UsageError` that suggests one."""
    if rom := find_rom(game):
        return rom
    id_match = re.fullmatch(ATARI_ID_PATTERN, game)
    if id_match and (rom := find_rom(id_match[1])):
        raise UsageError(f"env.game takes a game's name, not the id {game!r}. Use env.game={rom}.")
    raise create_unknown_name_error("Atari game", game, _list_roms())


def _list_roms() -> list[str]:
    return sorted(set(get_all_rom_ids()) - _MULTIPLAYER_ONLY_ROMS)
