"""The compiled vector environment has the same dynamics as Gymnasium's toy-text environments."""

from collections import defaultdict

import gymnasium as gym
import numpy as np
import pytest

from dqn.envs.finite_mdp import FiniteMDPVectorEnv
from dqn.envs.gymnasium_spec import create_gymnasium_spec
from dqn.envs.gymnasium_vector_env import create_env_copies
from dqn.envs.settings import GymSettings
from tests.envs.helpers import step_envs
from tests.helpers import create_seed

TOY_TEXT_ENVS = [
    ("Taxi-v4", {}),
    ("Taxi-v4", {"is_rainy": True}),
    ("FrozenLake-v1", {}),
    ("FrozenLake-v1", {"is_slippery": False}),
    ("FrozenLake8x8-v1", {}),
    ("CliffWalking-v1", {}),
    ("CliffWalkingSlippery-v1", {}),
]


class ConstantGenerator:
    """A stub of an environment's random generator that always returns `value`."""

    def __init__(self, value):
        self.value = value

    def random(self):
        return self.value


def compute_outcome_probabilities(env, state, action):
    """Return the probability of each (next state, reward, terminated) that `env.step` returns."""
    probabilities = defaultdict(float)
    # All probabilities are multiples of 1/30, so these draws measure them exactly.
    for draw in (np.arange(30) + 0.5) / 30:
        env.np_random = ConstantGenerator(draw)
        env.s = state
        probabilities[env.step(action)[:3]] += 1 / 30
    return probabilities


@pytest.mark.parametrize(("env_id", "kwargs"), TOY_TEXT_ENVS)
def test_transitions_match_gymnasium_for_every_state_and_action(env_id, kwargs):
    reference_env = gym.make(env_id, **kwargs).unwrapped
    num_envs = 3000
    envs = create_gymnasium_spec(GymSettings(env_id, kwargs)).create_vector_env(num_envs)
    assert isinstance(envs, FiniteMDPVectorEnv)
    envs.reset(create_seed())
    table_shape = (reference_env.observation_space.n, reference_env.action_space.n)
    for state, action in np.ndindex(table_shape):
        expected = compute_outcome_probabilities(reference_env, state, action)
        envs.observations = np.full(num_envs, state)
        step = step_envs(envs, np.full(num_envs, action))
        matched_count = 0
        for (next_state, reward, terminated), probability in expected.items():
            matches = (step.next_observations == next_state) & (step.rewards == reward)
            count = np.count_nonzero(matches & (step.terminated == terminated))
            assert abs(count / num_envs - probability) < 0.045  # five standard deviations
            matched_count += count
        assert matched_count == num_envs


@pytest.mark.parametrize(("env_id", "kwargs"), TOY_TEXT_ENVS)
def test_start_distribution_matches_gymnasium(env_id, kwargs):
    expected = gym.make(env_id, **kwargs).unwrapped.initial_state_distrib
    envs = create_gymnasium_spec(GymSettings(env_id, kwargs)).create_vector_env(300_000)
    start_states = envs.reset(create_seed())
    frequencies = np.bincount(start_states, minlength=len(expected)) / len(start_states)
    assert frequencies == pytest.approx(expected, rel=0.15)


def test_complete_episodes_match_gymnasium():
    """The goal is 6 steps away, so a time limit of 6 can set both terminated and truncated."""
    settings = GymSettings("FrozenLake-v1", {"is_slippery": False, "max_episode_steps": 6})
    spec = create_gymnasium_spec(settings)
    envs = spec.create_vector_env(2)
    reference_envs = create_env_copies(
        lambda: gym.make(settings.id, **settings.kwargs), spec.spaces, num_envs=2
    )
    assert envs.reset(create_seed()).tolist() == reference_envs.reset(create_seed()).tolist()
    generator = np.random.default_rng(0)
    flag_combinations = set()
    for optimal_action in [1, 1, 2, 2, 1, 2] * 30:
        actions = [optimal_action, generator.integers(4)]
        step = step_envs(envs, actions)
        np.testing.assert_equal(step, step_envs(reference_envs, actions))
        flag_combinations.update(zip(step.terminated, step.truncated, strict=True))
    assert len(flag_combinations) == 4


def test_taxi_action_masks_match_gymnasium():
    envs = create_gymnasium_spec(GymSettings("Taxi-v4", action_masks=True)).create_vector_env(64)
    reference_env = gym.make("Taxi-v4").unwrapped
    envs.reset(create_seed())
    for _ in range(210):  # past the time limit of 200
        step = step_envs(envs, envs.masks.argmax(axis=1))
        for states, masks in [
            (step.observations, step.masks),
            (step.next_observations, step.next_masks),
            (step.current_observations, step.current_masks),
            (envs.observations, envs.masks),
        ]:
            assert np.array_equal(masks[0], reference_env.action_mask(states[0]))
