"""How Atari games start under `env.standard_resets`."""

import numpy as np
import pytest

from dqn.envs import atari
from dqn.envs.atari import AtariEnvs, create_atari_spec
from dqn.envs.settings import AtariSettings
from tests.envs.helpers import step_envs
from tests.helpers import create_seed

NOOP, FIRE = 0, 1
BERZERK_RESET_FRAME_COUNT = 20
BREAKOUT_BALL_AREA = np.s_[40:72, 5:79]  # below the bricks, above the paddle and between the walls


def test_evaluation_episodes_start_from_different_emulator_states():
    """Without sticky actions and no-ops, only the start state can make two episodes differ."""
    settings = AtariSettings("elevator_action", repeat_action_probability=0, standard_resets=True)
    envs = create_atari_spec(settings).create_evaluation_env(2)
    envs.reset(create_seed())
    steps = [step_envs(envs, [NOOP, NOOP]) for _ in range(100)]
    assert not np.array_equal(*steps[-1].next_observations)


def test_noop_count_is_between_one_and_noop_max():
    settings = AtariSettings(
        "berzerk", frame_skip=50, max_frames=100, noop_max=2, standard_resets=True
    )
    envs = AtariEnvs(settings, num_envs=2)
    envs.reset(create_seed())
    noop_counts = set()
    for _ in range(6):
        # With an empty mask, `reset` only reports the current state.
        observations, info = envs.native_env.reset(options={"reset_mask": np.zeros(2, np.bool_)})
        assert np.array_equal(observations, envs.observations)
        noop_counts.update(info["episode_frame_number"] - BERZERK_RESET_FRAME_COUNT)
        assert not step_envs(envs, [NOOP, NOOP]).truncated.any()
        step = step_envs(envs, [NOOP, NOOP])
        assert step.truncated.all()
        assert np.array_equal(step.next_observations[:, :-1], step.observations[:, 1:])
    assert noop_counts == {1, 2}


def test_fire_on_reset_launches_the_ball_under_sticky_actions():
    settings = AtariSettings(
        "breakout", frame_skip=2, max_frames=100, fire_on_reset=True, standard_resets=True
    )
    envs = AtariEnvs(settings, num_envs=1)
    envs.reset(create_seed())
    for _ in range(12):  # one frame of FIRE would be dropped in about three episodes
        steps = [step_envs(envs, [NOOP]) for _ in range(50)]
        assert [step.actions.item() for step in steps] == [FIRE] * 2 + [NOOP] * 48
        assert steps[10].next_observations[0, -1][BREAKOUT_BALL_AREA].any()


@pytest.mark.parametrize(
    ("constructor", "expected"),
    [
        (lambda game, num_envs, reset_pool_size=256, **options: reset_pool_size, 0),
        (lambda game, num_envs, **options: options.get("reset_pool_size"), None),
    ],
    ids=["with pool", "without pool"],
)
def test_reset_pool_is_disabled_if_ale_has_one(monkeypatch, constructor, expected):
    monkeypatch.setattr(atari, "AtariVectorEnv", constructor)
    assert atari._create_native_env(AtariSettings(), num_envs=1) == expected
