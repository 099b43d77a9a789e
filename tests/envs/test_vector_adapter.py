"""Training on a user's Gymnasium vector environment."""

from itertools import islice

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import dqn
from dqn.config.resolve import resolve_config
from dqn.core.loop import generate_steps
from tests.helpers import FINAL_LOG_ONLY, CorridorEnv, create_seed, read_curve


class SumEnv(gym.Env):
    """The observation and reward are the running sum of `1 + action`. Episodes end at `limit`."""

    observation_space = Discrete(20)
    action_space = Discrete(3)

    def __init__(self, limit):
        self.limit = limit

    def reset(self, *, seed=None, options=None):
        self.total = 0
        return self.total, {"action_mask": self.compute_mask(0)}

    def step(self, action):
        self.total += 1 + action
        is_done = self.total >= self.limit
        terminated = is_done and self.total % 2 == 0
        info = {"action_mask": self.compute_mask(self.total), "is_success": terminated}
        return self.total, float(self.total), terminated, is_done and not terminated, info

    @staticmethod
    def compute_mask(total):
        return np.arange(3) != total % 3


class RandomActor:
    generator = np.random.default_rng(0)

    def act(self, observations, masks):
        return (self.generator.random(masks.shape) * masks).argmax(axis=1)

    def learn(self):
        pass

    def observe(self, step):
        pass


@pytest.mark.parametrize("mode", AutoresetMode)
def test_every_row_of_every_step_is_a_consecutive_transition(mode):
    limits = np.array([2, 5, 11])
    env = SyncVectorEnv(
        [lambda limit=limit: SumEnv(limit) for limit in limits], autoreset_mode=mode
    )
    config, env_spec = resolve_config({"agent": "random", "env": env, "env.action_masks": True})
    envs = env_spec.create_vector_env(config.run.num_envs)
    expected_observations = np.zeros(3)
    for step in islice(generate_steps(RandomActor(), envs, create_seed()), 60):
        totals = expected_observations + 1 + step.actions
        is_done = totals >= limits
        np.testing.assert_equal(step.observations, expected_observations)
        np.testing.assert_equal([step.next_observations, step.rewards], [totals, totals])
        np.testing.assert_equal(step.terminated, is_done & (totals % 2 == 0))
        np.testing.assert_equal(step.truncated, is_done & (totals % 2 == 1))
        if is_done.any():
            np.testing.assert_equal(step.successes, np.where(is_done, step.terminated, np.nan))
        for row in np.flatnonzero(~step.terminated):
            np.testing.assert_equal(step.next_masks[row], SumEnv.compute_mask(totals[row]))
        assert step.masks[range(3), step.actions].all()
        expected_observations = np.where(is_done, 0, totals)
        np.testing.assert_equal(step.current_observations, expected_observations)


@pytest.mark.parametrize(
    ("agent", "tolerance"),
    [
        ({"name": "q_learning", "learning_rate": 1, "learning_rate_decay": 0}, 1e-9),
        ({"name": "pqn", "rollout_steps": 32, "batch_size": 32, "trace_decay": 0}, 0.03),
    ],
    ids=["q_learning", "pqn"],
)
def test_agent_learns_exact_q_values_despite_reset_steps(train, agent, tolerance):
    env = SyncVectorEnv([CorridorEnv] * 4)
    run = train(agent | {"gamma": 0.5, "epsilon": 1}, env, total_steps=3000, log_interval=1000)
    # V is 0.1, 0.4 and 1 in the states 0 to 2, and a move to the left costs 0.1 too.
    expected = [[-0.05, 0.1], [-0.05, 0.4], [0.1, 1]]
    np.testing.assert_allclose(run.agent.q_table()[:3], expected, atol=tolerance)
    assert dqn.evaluate(run.dir, factory=env).mean_return == pytest.approx(0.8)
    assert len(read_curve(run, "eval/mean_reward")) == 10


def test_native_vector_env_with_normalize_wrappers_reports_raw_returns(train):
    env = gym.make_vec("CartPole-v1", num_envs=4)
    env = gym.wrappers.vector.NormalizeReward(gym.wrappers.vector.NormalizeObservation(env))
    run = train("random", env, total_steps=400, **FINAL_LOG_ONLY)
    assert read_curve(run, "rollout/ep_rew_mean") == read_curve(run, "rollout/ep_len_mean")
    assert read_curve(run, "eval/mean_reward") == read_curve(run, "eval/mean_ep_length")
    assert env.update_running_mean


def test_single_env_settings_are_rejected(train):
    with pytest.raises(dqn.UsageError, match=r"env.frame_stack does not apply to a vector"):
        train("random", SyncVectorEnv([CorridorEnv]), env__frame_stack=2)


def test_normalize_wrapper_in_sub_environments_is_rejected(train):
    env = SyncVectorEnv([lambda: gym.wrappers.NormalizeReward(CorridorEnv())])
    with pytest.raises(dqn.UsageError, match=r"gymnasium.wrappers.vector.NormalizeReward"):
        train("random", env)
