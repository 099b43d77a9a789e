"""Small environments and utilities that several test packages share."""

import csv
import json
import signal
import zipfile
from contextlib import contextmanager
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.utils.env_checker import data_equivalence

from dqn.core.spaces import Spaces
from dqn.core.step import Step

REPOSITORY_ROOT = Path(__file__).parent.parent
IMAGE_SPACES = Spaces(Box(0, 255, (4, 84, 84), np.uint8), Discrete(6), frame_stack=4)
DISCRETE_SPACES = Spaces(Discrete(7), Discrete(3))
VECTOR_SPACES = Spaces(Box(-1, 1, (5,)), Discrete(3))
# Overrides for the `train` fixture: enough steps of an Atari game to update a CNN a few times.
SHORT_ATARI_RUN = {
    "total_steps": 240,
    "num_envs": 4,
    "agent__learning_starts": 120,
    "agent__update_interval": 16,
    "eval__episodes": 1,
    "eval__max_steps": 5,
}
# A network that learns the small environments below in 600 steps.
SMALL_DQN = {
    "name": "dqn",
    "hidden_sizes": [16],
    "batch_size": 32,
    "learning_rate": 0.02,
    "learning_starts": 64,
    "update_interval": 4,
    "target_update_interval": 32,
}
# Overrides for the `train` fixture: one log step and one evaluation, both at the end.
FINAL_LOG_ONLY = {"log_interval": 10**9, "eval__interval": 10**9}


def create_seed(entropy=0):
    return np.random.SeedSequence(entropy)


def create_step(*transitions):
    """Return a Step from (state, action, reward, next_state, terminated, truncated) tuples."""
    columns = map(np.array, zip(*transitions, strict=True))
    states, actions, rewards, next_states, terminated, truncated = columns
    rewards = rewards.astype(float)
    return Step(states, actions, rewards, terminated, truncated, next_states, next_states)


def read_curve(run, tag):
    """Return a dict from step to the value that `run` logged under `tag`."""
    with (run.dir / "curves.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["tag"] == tag]
    return {int(row["step"]): float(row["value"]) for row in rows}


def read_curve_rows(run_directory):
    """Return the (step, tag, value) rows of curves.csv that do not depend on the wall time."""
    with Path(run_directory, "curves.csv").open() as file:
        rows = [(int(row["step"]), row["tag"], row["value"]) for row in csv.DictReader(file)]
    return [row for row in rows if row[1] != "time/fps"]


def have_equal_weights(first_agent, second_agent):
    first, second = first_agent.state_dict(), second_agent.state_dict()
    return all(np.array_equal(first[name], second[name]) for name in first)


def snapshot_directory(directory):
    """Return a dict from file name to (content, modification time)."""
    paths = Path(directory).iterdir()
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}


def edit_checkpoint(run_directory, member_name, edit):
    """Rewrite a JSON member of the checkpoint after `edit` has modified its parsed content."""
    path = Path(run_directory, "checkpoint.zip")
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    content = json.loads(members[member_name])
    edit(content)
    members[member_name] = json.dumps(content)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)


class ContextualBanditEnv(gym.Env):
    """Episodes of one step. Each of two observations has one action whose reward is 1."""

    def __init__(self, observation_space, action_space):
        self.observation_space = observation_space
        self.action_space = action_space
        observations = _sample_distinct_pair(observation_space)
        actions = _sample_distinct_pair(action_space)
        self.cases = list(zip(observations, actions, strict=True))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation, self.correct_action = self.cases[self.np_random.integers(2)]
        return self.observation, {}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = float(np.array_equal(action, self.correct_action))
        return self.observation, reward, True, False, {}


def _sample_distinct_pair(space):
    space.seed(0)
    first = second = space.sample()
    while data_equivalence(first, second):
        second = space.sample()
    return first, second


class StepCounterEnv(gym.Env):
    """Observes the step count in a reused array, rewards 1, and terminates after `length` steps."""

    observation_space = Box(0, np.inf, (1,))
    action_space = Discrete(2)

    def __init__(self, length=None):
        self.length = length
        self.count = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count[0] = 0
        return self.count, {}

    def step(self, action):
        self.count += 1
        return self.count, np.float32(1), bool(self.count[0] == self.length), False, {}


@contextmanager
def interrupt_training(at_step, checkpoint_step=None):
    """Send SIGINT when the agent reaches `at_step`, and expect the enclosed run to stop.

    With `checkpoint_step`, simulate a crash instead, after a last checkpoint at that step.
    """
    from dqn.training import trainer as trainer_module
    from dqn.training.hooks.checkpoints import CheckpointManager

    generate_steps, run_training = trainer_module.generate_steps, trainer_module.Trainer.train
    checkpoint_managers = []

    def find_checkpoint_manager_and_train(trainer):
        checkpoint_managers[:] = [
            hook for hook in trainer.hooks if isinstance(hook, CheckpointManager)
        ]
        return run_training(trainer)

    def generate_steps_and_interrupt(agent, envs, reset_seed):
        [manager] = checkpoint_managers
        for step in generate_steps(agent, envs, reset_seed):
            if agent.steps >= at_step:
                if checkpoint_step:
                    raise KeyboardInterrupt
                signal.raise_signal(signal.SIGINT)
            elif checkpoint_step and manager.checkpoint_steps < checkpoint_step <= agent.steps:
                manager.deadline = 0
            yield step

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer_module.Trainer, "train", find_checkpoint_manager_and_train)
        patch.setattr(trainer_module, "generate_steps", generate_steps_and_interrupt)
        yield


class CorridorEnv(gym.Env):
    """Moving right three times terminates with a reward of 1. All other steps give -0.1."""

    observation_space = Discrete(4)
    action_space = Discrete(2)
    OPTIMAL_RETURN = 0.8
    TIME_LIMIT = 12

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.step_count = 0
        return self.position, {}

    def step(self, action):
        self.position = max(0, self.position + (1 if action else -1))
        self.step_count += 1
        terminated = self.position == 3
        truncated = self.step_count == self.TIME_LIMIT
        info = {"is_success": terminated}
        return self.position, 1.0 if terminated else -0.1, terminated, truncated, info


class TwoObservationEnv(gym.Env):
    """Two-step episodes that observe 110 or 120. The reward is 1 for action 0 or 1 respectively."""

    observation_space = Box(0, 200, (1,))
    action_space = Discrete(2)
    OBSERVATIONS = np.float32([[110], [120]])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.index = self.np_random.integers(2)
        self.step_count = 0
        return self.OBSERVATIONS[self.index], {}

    def step(self, action):
        self.step_count += 1
        reward = float(action == self.index)
        return self.OBSERVATIONS[self.index], reward, self.step_count == 2, False, {}
