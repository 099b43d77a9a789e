"""The adapter of ale-py's vector environment."""

import numpy as np
import pytest

from dqn.config.resolve import resolve_config
from dqn.envs.atari import create_atari_spec
from dqn.envs.settings import AtariSettings
from tests.envs.helpers import step_envs
from tests.helpers import create_seed


def assert_only_newest_frame_is_nonzero(frame_stacks):
    assert frame_stacks[:, -1].any()
    assert not frame_stacks[:, :-1].any()


def test_frame_stacks_shift_by_one_and_are_zero_padded_after_reset():
    """The replay buffer relies on both properties, since it stores each frame once."""
    envs = create_atari_spec(AtariSettings("MsPacman", max_frames=400)).create_vector_env(2)
    first_observations = envs.reset(create_seed())
    assert first_observations.shape == (2, 4, 84, 84)
    assert_only_newest_frame_is_nonzero(first_observations)

    steps = [step_envs(envs, [1, 2]) for _ in range(120)]
    truncation_steps = [number for number, step in enumerate(steps, 1) if step.truncated.all()]
    assert truncation_steps == [100]  # max_frames / frame_skip
    for step in steps:
        assert np.array_equal(step.observations[:, 1:], step.next_observations[:, :-1])
        assert not step.terminated.any()
        if step.truncated.any():
            assert_only_newest_frame_is_nonzero(step.current_observations)
        else:
            assert np.array_equal(step.current_observations, step.next_observations)


def test_episode_spans_all_lives_and_rewards_are_unclipped():
    envs = create_atari_spec(AtariSettings("space_invaders")).create_vector_env(1)
    envs.reset(create_seed())
    generator = np.random.default_rng(0)
    rewards = []
    while not (step := step_envs(envs, generator.integers(6, size=1))).terminated.any():
        rewards.append(step.rewards.item())
    assert max(rewards) >= 5
    assert len(rewards) > 250  # one life is shorter


def test_equal_seeds_repeat_episodes_and_different_seeds_share_none():
    def collect_episodes(entropy):
        envs = create_atari_spec(AtariSettings("pong")).create_vector_env(2)
        envs.reset(create_seed(entropy))
        steps = [step_envs(envs, [action, action]) for action in [2, 3] * 20]
        return np.stack([step.current_observations for step in steps], axis=1)

    episodes = collect_episodes(0)
    assert np.array_equal(episodes, collect_episodes(0))
    assert len({episode.tobytes() for episode in [*episodes, *collect_episodes(1)]}) == 4


@pytest.mark.parametrize("name", ["MsPacman", "ms_pacman", "ALE/MsPacman-v5"])
def test_game_name_resolves_to_atari_config(name):
    config, spec = resolve_config({"env": name})
    assert config.env_name == "atari"
    assert spec.spaces.num_actions == 9
