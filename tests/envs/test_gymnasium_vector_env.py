"""Stepping arbitrary Gymnasium environments: reused arrays, invalid values and wrappers."""

from itertools import count

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from gymnasium.wrappers import NormalizeObservation, TimeLimit

import dqn
from dqn.core.spaces import Spaces
from dqn.envs.gymnasium_spec import create_gymnasium_spec
from dqn.envs.gymnasium_vector_env import create_env_copies
from dqn.envs.settings import GymSettings
from dqn.storage.policy_file import read_policy
from tests.envs.helpers import step_envs
from tests.helpers import ContextualBanditEnv, StepCounterEnv, create_seed, interrupt_training


class SharedBufferEnv(gym.Env):
    """All instances write their observations to one dict, and return NumPy types."""

    observation_space = Dict(count=Box(0, 9, (1,)), parity=Discrete(2))
    action_space = Discrete(2)
    shared_observation = {"count": np.zeros(1), "undeclared": "text"}  # noqa: RUF012

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = -1
        return self.step(0)[0], {}

    def step(self, action):
        self.count += 1 + action
        self.shared_observation["count"][0] = self.count
        self.shared_observation["parity"] = np.uint8(self.count % 2)
        reward = np.array([self.count], np.float16)
        return self.shared_observation, reward, np.bool_(self.count >= 4), np.int64(0), {}


def test_shared_buffers_are_copied_and_numpy_scalars_are_converted():
    spaces = Spaces(SharedBufferEnv.observation_space, SharedBufferEnv.action_space)
    envs = create_env_copies(SharedBufferEnv, spaces, num_envs=2)
    envs.reset(create_seed())
    step_envs(envs, [0, 1])
    step = step_envs(envs, [0, 1])
    assert step.observations["count"][:, 0].tolist() == [1, 2]
    assert step.next_observations["count"][:, 0].tolist() == [2, 4]
    assert step.current_observations["count"][:, 0].tolist() == [2, 0]
    assert step.rewards.tolist() == [2, 4]
    assert step.rewards.dtype == np.float64
    assert step.terminated.tolist() == [False, True]
    assert step.truncated.dtype == np.bool_


def test_final_observation_survives_reset_of_reused_array():
    spec = create_gymnasium_spec(GymSettings(), lambda: TimeLimit(StepCounterEnv(), 2))
    envs = spec.create_vector_env(1)
    envs.reset(create_seed())
    steps = [step_envs(envs, [0]) for _ in range(3)]
    assert [step.observations.item() for step in steps] == [0, 1, 0]
    assert [step.next_observations.item() for step in steps] == [1, 2, 1]
    assert [step.current_observations.item() for step in steps] == [1, 0, 1]
    assert [step.truncated.item() for step in steps] == [False, True, False]


def test_consecutive_seeds_share_no_environment_seed():
    envs = create_gymnasium_spec(GymSettings("CartPole-v1")).create_vector_env(8)
    observations = np.concatenate([envs.reset(create_seed(0)), envs.reset(create_seed(1))])
    assert len(np.unique(observations, axis=0)) == 16


@pytest.mark.parametrize(
    ("space", "observation", "message"),
    [
        (Box(-9, 9, (1,), np.int8), np.array([300]), "not int8"),
        (Box(0, 1, (1,)), np.array([1e300]), "NaN or infinite"),
        (Discrete(5), 1.5, "1.5, which is not in the space"),
        (Discrete(5), None, "got object values"),
        (Box(0, 1, (2,)), np.zeros((1, 2)), r"got shape \(1, 2\)"),
        (Dict(a=Discrete(2)), {"b": 0}, "the key 'a' is missing"),
        (Tuple([Discrete(2)]), (0, 1), "got 2 elements, expected 1"),
    ],
)
def test_invalid_observation_is_rejected_instead_of_cast(space, observation, message):
    with pytest.raises(dqn.UsageError, match=message):
        Spaces(space, Discrete(2)).stack_observations([observation])


def test_factory_that_returns_one_instance_is_rejected():
    shared_env = StepCounterEnv()
    with pytest.raises(dqn.UsageError, match="new environment on each call"):
        create_gymnasium_spec(GymSettings(), lambda: shared_env).create_vector_env(2)


def test_instances_with_different_spaces_are_rejected(train):
    sizes = count(2)
    with pytest.raises(dqn.UsageError, match="needs the same spaces"):
        train("q_learning", lambda: ContextualBanditEnv(Discrete(next(sizes)), Discrete(2)))


@pytest.mark.usefixtures("disable_env_snapshots")
def test_normalization_statistics_are_used_in_resume_evaluation_and_playback(train):
    """Without its statistics, the wrapper would normalize every first observation to 0."""

    def create_env():
        return NormalizeObservation(ContextualBanditEnv(Box(100, 200, (1,)), Discrete(2)))

    with interrupt_training(at_step=1000):
        train(
            {"name": "dqn", "learning_starts": 100},
            create_env,
            run_dir="run",
            total_steps=1500,
            num_envs=2,
            log_interval=1500,
            eval__interval=1500,
        )
    assert dqn.train(env=create_env, resume="run").summary["eval_return"] == 1
    assert dqn.evaluate("run", factory=create_env).mean_return == 1
    assert dqn.play("run", factory=create_env, text=True, episodes=6) == [1] * 6
    [(_, _, sample_count)] = read_policy(
        "run", allow=()
    ).metadata.wrapper_state.normalization_statistics
    assert sample_count == pytest.approx(2 * 750 + 2, abs=0.1)  # one per step and one per reset
