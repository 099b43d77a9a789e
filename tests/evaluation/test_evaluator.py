"""Evaluating the greedy policy by rollouts and exactly."""

import sys

import gymnasium as gym
import pytest

import dqn
from tests.helpers import StepCounterEnv


class RandomLengthEnv(StepCounterEnv):
    """An episode has 1 or 21 steps with equal probability, so the mean return is 11."""

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.length = self.np_random.choice([1, 21])
        return result


def test_mean_rollout_return_matches_exact_return(train):
    episode_count = 20_000
    run = train("q_learning", "taxi", total_steps=150_000, env__kwargs={"is_rainy": True})
    result = dqn.evaluate(run.dir, eval={"episodes": episode_count})
    assert len(result.returns) == episode_count
    # The policy is suboptimal, so reporting the optimal return would not pass.
    assert result.exact_return < result.optimal_return - 1
    standard_error = result.returns.std() / episode_count**0.5
    assert result.mean_return == pytest.approx(result.exact_return, abs=4 * standard_error)


def test_nonterminating_episodes_are_truncated_and_counted(train):
    summary = train("q_learning", "cliffwalking", total_steps=1, num_envs=1).summary
    assert summary["eval_capped"] == summary["eval_episodes"] == 100
    assert summary["eval_return"] == summary["exact_return"] <= -1000


def test_evaluation_is_not_biased_toward_short_episodes(train):
    run = train("dqn", RandomLengthEnv, total_steps=1100, eval={"episodes": 401, "interval": 2000})
    assert run.summary["eval_episodes"] == 401
    assert run.summary["eval_return"] == pytest.approx(11, abs=1.5)


def test_evaluate_imports_env_module_only_if_allowed(train, tmp_path):
    (tmp_path / "my_envs.py").write_text(
        "import gymnasium as gym\n"
        "gym.register('Mine-v0', 'gymnasium.envs.toy_text:FrozenLakeEnv', max_episode_steps=9)\n"
    )
    run = train("q_learning", "my_envs:Mine-v0", total_steps=1000)
    del sys.modules["my_envs"], gym.registry["Mine-v0"]

    dqn.load(run.dir)
    with pytest.raises(dqn.UsageError, match="allow=my_envs"):
        dqn.evaluate(run.dir)
    assert "my_envs" not in sys.modules
    assert dqn.evaluate(run.dir, allow="my_envs").mean_return == run.summary["eval_return"]


def test_factory_run_requires_a_factory_with_the_same_spaces(train):
    run = train("dqn", lambda: StepCounterEnv(4), total_steps=1100)
    with pytest.raises(dqn.UsageError, match="factory="):
        dqn.evaluate(run.dir)
    assert dqn.evaluate(run.dir, factory=lambda: StepCounterEnv(7)).mean_return == 7
    with pytest.raises(dqn.UsageError, match="observation space"):
        dqn.evaluate(run.dir, factory=lambda: gym.make("CartPole-v1"))
