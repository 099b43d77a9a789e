"""Deciding whether an environment's transition table matches its `step`."""

import gymnasium as gym
import pytest
from gymnasium.envs.toy_text import TaxiEnv
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from gymnasium.wrappers import TransformReward

from dqn.envs.gymnasium_spec import create_gymnasium_spec
from dqn.envs.gymnasium_vector_env import GymnasiumVectorEnv
from dqn.envs.settings import GymSettings


class TaxiSubclass(TaxiEnv):
    pass


def create_monkey_patched_taxi():
    env = TaxiEnv()
    env.step = lambda action: (0, 0.0, True, False, {})
    return env


@pytest.mark.parametrize(
    "factory",
    [
        lambda: gym.make("Taxi-v4", fickle_passenger=True),
        lambda: TransformReward(gym.make("Taxi-v4"), lambda reward: 2 * reward),
        lambda: gym.make("FrozenLake-v1", desc=generate_random_map(12)),
        TaxiSubclass,
        create_monkey_patched_taxi,
    ],
)
def test_env_that_may_deviate_from_its_table_is_stepped_through_gymnasium(factory):
    spec = create_gymnasium_spec(GymSettings(), factory)
    assert spec.model is None
    assert isinstance(spec.create_vector_env(1), GymnasiumVectorEnv)
