"""The error message and the saved files after a faulty environment, divergence or a full disk."""

import errno
import os
import resource
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from gymnasium.wrappers import NormalizeObservation

import dqn
from tests.helpers import (
    StepCounterEnv,
    have_equal_weights,
    interrupt_training,
    read_curve_rows,
    snapshot_directory,
)
from tests.training.helpers import SINGLE_ENV_DQN_RUN, create_faulty_factory, read_checkpoint_steps


class UnseededResetEnv(StepCounterEnv):
    def reset(self):
        return self.count


class FourValueStepEnv(StepCounterEnv):
    def step(self, action):
        return self.count, 0, False, {}


class OutOfSpaceEnv(StepCounterEnv):
    observation_space = Discrete(2, start=1)

    def reset(self, *, seed=None, options=None):
        return 0, {}


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        (UnseededResetEnv, "seed=None, options=None"),
        (FourValueStepEnv, "step returns"),
        (OutOfSpaceEnv, "outside"),
        (gym.Env, "must set observation_space"),
    ],
)
def test_invalid_environment_is_reported_before_directory_is_created(train, factory, message):
    with pytest.raises(dqn.UsageError, match=message):
        train("dqn", factory)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("call_index", "fault", "error_type", "message", "step"),
    [
        (150, {"get_reward": lambda: np.nan}, dqn.UsageError, "reward that is NaN", 150),
        (150, {"get_reward": lambda: [1, 2]}, dqn.UsageError, "one number", 150),
        (151, {"get_observation": lambda: [np.nan]}, dqn.UsageError, "value that is NaN", 125),
        (150, {"get_reward": lambda: 1 / 0}, ZeroDivisionError, "division by zero", 150),
    ],
)
def test_environment_error_saves_all_completed_steps(
    train, call_index, fault, error_type, message, step
):
    factory = create_faulty_factory(call_index, **fault)
    with pytest.raises(error_type, match=f"(?s){message}.*Stopped at step {step}.*resume='a'"):
        train("dqn", factory, run_dir="a", total_steps=300, eval__episodes=1, **SINGLE_ENV_DQN_RUN)
    assert read_checkpoint_steps("a") == step
    assert (
        dqn.train(env=lambda: StepCounterEnv(5), resume="a", allow_env_change=True).summary["steps"]
        == 300
    )


def test_nan_observation_is_not_saved_in_normalization_state(train):
    create_env = create_faulty_factory(151, get_observation=lambda: np.array([np.nan]))
    overrides = SINGLE_ENV_DQN_RUN | {"total_steps": 300, "run_dir": "a"}
    with pytest.raises(dqn.UsageError, match="NaN"):
        train("dqn", lambda: NormalizeObservation(create_env()), **overrides)
    run = dqn.train(
        env=lambda: NormalizeObservation(StepCounterEnv(5)), resume="a", allow_env_change=True
    )
    assert run.summary["steps"] == 300


def test_excessive_learning_rate_raises_divergence_error(train):
    with pytest.raises(dqn.UsageError, match="diverged"):
        train("dqn", "cartpole", total_steps=3000, agent__learning_rate=1e30)


def test_nan_loss_stops_run_immediately_and_overwrites_no_file(train):
    factory = create_faulty_factory(150, get_reward=lambda: 1e300)  # infinite in float32
    overrides = {"total_steps": 1000, "log_interval": 1000, "agent__update_interval": 1}
    with interrupt_training(at_step=100):
        train("dqn", factory, run_dir="a", **SINGLE_ENV_DQN_RUN | overrides)
    files = snapshot_directory("a")
    with pytest.raises(dqn.UsageError, match=r"(?s)loss is (nan|inf).*step 2\d\d\..*from step 100"):
        dqn.train(env=factory, resume="a")
    for file_name in ("checkpoint.zip", "agent.safetensors"):
        assert snapshot_directory("a")[file_name] == files[file_name]


def test_diverged_table_overwrites_no_file(train):
    agent = {"name": "sarsa_lambda", "learning_rate": 1, "trace_decay": 1, "gamma": 1}
    with interrupt_training(at_step=256):
        train(agent, "taxi", run_dir="a", total_steps=2e6, log_interval=1e5, num_envs=256)
    with pytest.raises(dqn.UsageError, match="diverged"):
        dqn.train(resume="a")
    assert read_checkpoint_steps("a") == dqn.load("a").steps == 256


@pytest.mark.parametrize(
    ("failing_file", "log_interval"), [("checkpoint.zip", 10**4), ("curves.csv", 160)]
)
def test_full_disk_is_reported_and_preserves_last_checkpoint(train, failing_file, log_interval):
    """A limit on the file size makes real writes fail partway, as a full disk does."""
    overrides = {"total_steps": 40_000, "num_envs": 16, "log_interval": log_interval}
    uninterrupted = train("q_learning", "taxi", **overrides)
    with interrupt_training(at_step=100):
        train("q_learning", "taxi", run_dir="a", **overrides)

    message = f"(?s)write a.{failing_file}.*{os.strerror(errno.EFBIG)}.*from step 112"
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (26_000, hard_limit))
    try:
        with pytest.raises(dqn.UsageError, match=message):
            dqn.train(resume="a")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))
    assert not list(Path("a").glob(".*.partial"))
    assert have_equal_weights(dqn.train(resume="a").agent, uninterrupted.agent)
    assert read_curve_rows("a") == read_curve_rows(uninterrupted.dir)


def test_episode_budget_on_endless_environment_raises_usage_error(train, monkeypatch):
    monkeypatch.setattr("dqn.training.trainer.MAX_FIRST_EPISODE_STEPS", 100)
    with pytest.raises(dqn.UsageError, match="No episode has ended"):
        train("random", StepCounterEnv, total_episodes=5)
