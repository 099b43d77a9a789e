import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit

import dqn
from dqn.deep.pqn import PQN
from dqn.deep.rollout import RolloutBuffer
from tests.helpers import SHORT_ATARI_RUN, StepCounterEnv, have_equal_weights


def test_lambda_returns_match_analytic_values():
    """At the middle step, environment 0 continues, 1 terminates and 2 is truncated."""
    rollout = RolloutBuffer(capacity=4, num_envs=3)
    rollout.length = 3
    rollout.rewards[:] = 1
    rollout.next_values.T[:] = [4, 8, 16, 99]
    rollout.episode_ended[1, 1:] = True
    rollout.stops_bootstrap[1, 1] = True
    last_return = 1 + 0.5 * 16
    middle_returns = [1 + 0.5 * (0.75 * 8 + 0.25 * last_return), 1, 1 + 0.5 * 8]
    first_returns = [1 + 0.5 * (0.75 * 4 + 0.25 * middle) for middle in middle_returns]
    returns = rollout.compute_lambda_returns(gamma=0.5, trace_decay=0.25)
    assert returns.tolist() == [first_returns, middle_returns, [last_return] * 3]


def test_each_step_bootstraps_from_its_true_next_observation(train, monkeypatch):
    matches = []
    train_on_rollout = PQN._train_on_rollout

    def check_next_values_and_train(agent):
        length = agent._rollout.length
        next_observations = agent._rollout_observations[:length].flatten(0, 1).numpy() + 1
        expected = agent.q_values(next_observations).max(axis=1)
        actual = agent._rollout.next_values[:length].ravel()
        matches.append(np.allclose(actual, expected, atol=1e-5))
        train_on_rollout(agent)

    monkeypatch.setattr(PQN, "_train_on_rollout", check_next_values_and_train)
    agent = {"name": "pqn", "rollout_steps": 14, "normalize_observations": False}
    train(agent, lambda: TimeLimit(StepCounterEnv(), 3), num_envs=2, total_steps=50)
    assert matches == [True] * 4


@pytest.mark.parametrize("num_envs", [1, 8, 64])
def test_update_count_does_not_depend_on_num_envs(train, num_envs):
    agent = {"name": "pqn", "rollout_steps": 128, "batch_size": 32, "n_epochs": 2}
    assert train(agent, "taxi", num_envs=num_envs, total_steps=320).summary["updates"] == 20


def test_seed_reproduces_a_run_on_images(train):
    overrides = {key: value for key, value in SHORT_ATARI_RUN.items() if "agent" not in key}
    first, second = (train("pqn", "pong", env__frame_size=42, **overrides) for _ in range(2))
    assert have_equal_weights(first.agent, second.agent)
    assert have_equal_weights(first.agent, dqn.load(first.dir))
