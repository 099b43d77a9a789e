"""Stepping environments in worker processes (`env.workers`)."""

import os
import signal
import threading
from pathlib import Path

import gymnasium as gym
import psutil
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import TimeLimit

import dqn
from dqn.utils.subprocesses import WorkerError
from tests.helpers import StepCounterEnv, have_equal_weights, read_curve_rows


def test_workers_match_serial_run_for_id_registered_in_parent(train, monkeypatch):
    class PrintingWrapper(gym.Wrapper):
        def reset(self, **kwargs):
            print("This must not corrupt the worker's responses.")
            return super().reset(**kwargs)

    def create_env():
        return PrintingWrapper(TimeLimit(gym.make("Taxi-v4"), 20))

    monkeypatch.setitem(gym.registry, "Custom-v0", EnvSpec("Custom-v0", create_env))
    overrides = {
        "total_steps": 500,
        "num_envs": 5,
        "env__action_masks": True,
        "eval__interval": 500,
    }
    serial_run = train("sarsa", "Custom-v0", env__workers=0, **overrides)
    parallel_run = train("sarsa", "Custom-v0", env__workers=2, **overrides)
    assert have_equal_weights(serial_run.agent, parallel_run.agent)
    assert read_curve_rows(serial_run.dir) == read_curve_rows(parallel_run.dir)
    assert not psutil.Process().children()


@pytest.mark.parametrize(
    ("inject_fault", "expected_error", "message"),
    [
        (lambda: 1 / 0, WorkerError, "(?s)in step.*ZeroDivisionError"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), dqn.UsageError, "exit status -9"),
    ],
)
def test_worker_failure_is_reported_and_completed_steps_are_saved(
    train, inject_fault, expected_error, message
):
    class FailingWrapper(gym.Wrapper):
        step_count = 0

        def step(self, action):
            self.step_count += 1
            if self.step_count == 2:  # Slurm sends SIGTERM to every process of a job
                os.kill(os.getpid(), signal.SIGTERM)
            return inject_fault() if self.step_count == 4 else super().step(action)

    def create_env():
        return FailingWrapper(gym.make("FrozenLake-v1"))

    with pytest.raises(expected_error, match=f"{message}(?s:.*)from step 6"):
        train("sarsa", create_env, run_dir="run", num_envs=2, env__workers=1)
    assert not psutil.Process().children()


def test_unpicklable_factory_is_rejected_before_run_directory_exists(train):
    lock = threading.Lock()
    with pytest.raises(dqn.UsageError, match=r"env.workers=1 needs to pickle"):
        train("random", lambda: lock and StepCounterEnv(3), env__workers=1)
    assert not Path("runs").exists()
