"""Resuming on environments whose state cannot be saved, so that new episodes must start."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

import dqn
from dqn.deep.pqn import PQN
from tests.helpers import SHORT_ATARI_RUN, interrupt_training

TINY_RUN = {"num_envs": 2, "total_steps": 20, "eval__max_steps": 1, "agent__gamma": 0.5}


class EndlessChainEnv(gym.Env):
    """Observes its position, which rises by 1 per step, and rewards 1. It never terminates."""

    action_space = Discrete(1)

    def __init__(self, is_discrete=False):
        self.observation_space = Discrete(64) if is_discrete else Box(0, 64, (1,))

    def reset(self, *, seed=None, options=None):
        self.position = -1
        return self.step(0)[0], {}

    def step(self, action):
        self.position += 1
        return np.full(self.observation_space.shape, self.position), 1.0, False, False, {}


def create_discrete_chain():
    return EndlessChainEnv(is_discrete=True)


@pytest.mark.usefixtures("disable_env_snapshots")
def test_n_step_transitions_end_at_resume_boundary_and_none_is_lost(train):
    final_batches = []

    class RecordingDQN(dqn.DQN):
        def observe(self, step):
            super().observe(step)
            if self.progress == 1:
                final_batches.append(self.replay.gather(torch.arange(self.replay.count)))

    agent = {"name": RecordingDQN, "n_steps": 3, "learning_starts": 0, "update_interval": 2}
    with interrupt_training(at_step=10):
        train(agent, EndlessChainEnv, run_dir="a", **TINY_RUN)
    run = dqn.train(env=EndlessChainEnv, resume="a")
    [batch] = final_batches
    columns = (batch.observations, batch.next_observations, batch.returns, batch.discounts)
    three_step_rows = [[0, 3, 1.75, 0.125], [1, 4, 1.75, 0.125], [2, 5, 1.75, 0.125]]
    truncated_rows = [[3, 5, 1.5, 0.25], [4, 5, 1, 0.5]]
    rows_per_env = three_step_rows + truncated_rows + three_step_rows
    assert sorted(torch.hstack(columns).tolist()) == sorted(2 * rows_per_env)
    assert run.summary["episodes"] == 0


@pytest.mark.usefixtures("disable_env_snapshots")
def test_sarsa_discards_pending_update_and_traces_at_resume_boundary(train):
    agent = {"name": "sarsa_lambda", "learning_rate_decay": 0, "learning_rate": 0.5}
    with interrupt_training(at_step=14):
        train(agent, create_discrete_chain, run_dir="a", **TINY_RUN)
    saved_values = dqn.load("a").q_table()[:, 0]
    final_values = dqn.train(env=create_discrete_chain, resume="a").agent.q_table()[:, 0]
    assert (final_values[:2] != saved_values[:2]).all()
    assert (saved_values[2:6] > 0).all()
    assert np.array_equal(final_values[2:], saved_values[2:])


@pytest.mark.usefixtures("disable_env_snapshots")
def test_pqn_returns_bootstrap_from_last_observation_before_resume_boundary(train):
    recorded = {}

    class RecordingPQN(PQN):
        def _train_on_rollout(self):
            recorded["returns"] = self._rollout.compute_lambda_returns(0.5, trace_decay=1)[:, 0]
            recorded["last_value"] = self.q_values([[5.0]])[0, 0]

    with interrupt_training(at_step=10):
        train(RecordingPQN, EndlessChainEnv, run_dir="a", **TINY_RUN)
    dqn.train(env=EndlessChainEnv, resume="a")
    last_value = recorded["last_value"]
    expected = [1.5 + 0.25 * last_value, 1 + 0.5 * last_value]
    assert recorded["returns"][3:5] == pytest.approx(expected)


@pytest.mark.usefixtures("disable_env_snapshots")
def test_cut_off_receives_saved_observations_and_masks(train):
    calls = []

    class MaskedChainEnv(EndlessChainEnv):
        action_space = Discrete(2)

        def reset(self, *, seed=None, options=None):
            return super().reset()[0], {"action_mask": [1, 1]}

        def step(self, action):
            return *super().step(action)[:4], {"action_mask": [0, 1]}

    class RecordingDQN(dqn.DQN):
        def cut_off(self, observations, masks):
            calls.append((observations.tolist(), masks.tolist()))
            super().cut_off(observations, masks)

    agent = {"name": RecordingDQN, "learning_starts": 0, "update_interval": 2}
    with interrupt_training(at_step=10):
        train(agent, MaskedChainEnv, run_dir="a", env__action_masks=True, **TINY_RUN)
    dqn.train(env=MaskedChainEnv, resume="a")
    assert calls == [([[5], [5]], [[False, True], [False, True]])]


def test_resume_requires_factory_with_saved_spaces(train):
    with interrupt_training(at_step=10):
        train("random", EndlessChainEnv, run_dir="a", total_steps=20, num_envs=1, eval__max_steps=1)
    with pytest.raises(dqn.UsageError, match="env=the_same_env"):
        dqn.train(resume="a")
    with pytest.raises(dqn.UsageError, match="observation space"):
        dqn.train(env=create_discrete_chain, resume="a")


def test_atari_run_resumes_with_update_count_and_background(train):
    with interrupt_training(at_step=200):
        train("fast_dqn", "pong", run_dir="a", eval__interval=200, **SHORT_ATARI_RUN)
    background = dqn.load("a").state_dict()["torso.0.background"]
    run = dqn.train(resume="a", total_steps=400)
    assert (run.summary["steps"], run.summary["updates"]) == (400, (400 - 120) // 16)
    assert background.any()
    assert np.array_equal(run.agent.state_dict()["torso.0.background"], background)
