"""The user-defined classes and environment factories that the format-1 fixtures were trained with.

They use only the documented API. Every attribute affects training, so a checkpoint that loses one
resumes to different weights. The checkpoints store the module, class and attribute names, so none
of these can be renamed.
"""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import torch
from torch import nn

import dqn


class StepHistoryDQN(dqn.DQN):
    """Stores whole step objects, and derives some of its actions from them."""

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.recent_steps = deque(maxlen=3)
        self.action_counts = np.zeros(self.spaces.num_actions, np.int64)
        self.act_call_count = 0
        self.override_rng = np.random.default_rng(7)

    def act(self, observations, masks=None):
        actions = np.array(super().act(observations, masks))
        self.act_call_count += 1
        if self.act_call_count % 3 == 0:
            actions[0] = self.action_counts.argmin()
        if self.recent_steps:
            checksums = sum(compute_step_checksum(step) for step in self.recent_steps)
            overridden = self.override_rng.random(len(actions)) < 0.5
            actions[overridden] = checksums[overridden] % self.spaces.num_actions
        return actions

    def observe(self, step):
        self.recent_steps.append(step)
        np.add.at(self.action_counts, step.actions, 1)
        super().observe(step)


def compute_step_checksum(step):
    """Return an integer per environment that depends on each documented field of `step`."""
    states = step.observations + 2 * step.next_observations
    return states + step.actions + (step.rewards > 0) + step.terminated + 2 * step.truncated


class Transition(NamedTuple):
    state: int
    action: int
    reward: float
    next_state: int
    terminated: bool


@dataclass(frozen=True)
class ReplayTableSettings(dqn.LearningSettings):
    initial_q_value: float = 0.0
    replay_capacity: int = 8


class ReplayTableAgent(dqn.LearningAgent):
    """Tabular Q-learning from a ring buffer.

    `replay`, `head` and `generator` have the names of attributes of `dqn.DQN`, and other meanings.
    """

    settings: ReplayTableSettings

    def __init__(self, settings, context):
        super().__init__(settings, context)
        shape = (self.spaces.num_states, self.spaces.num_actions)
        self.table = np.full(shape, settings.initial_q_value)
        self.replay = []
        self.head = 0  # the write index of `replay`
        self.generator = np.random.default_rng(11)

    def q_values(self, observations):
        return self.table[self.spaces.states(observations)]

    def observe(self, step):
        columns = (
            self.spaces.states(step.observations),
            step.actions,
            step.rewards,
            self.spaces.states(step.next_observations),
            step.terminated,
        )
        for row in zip(*(column.tolist() for column in columns), strict=True):
            self.store_transition(Transition(*row))
            self.update_table(self.replay[self.generator.integers(len(self.replay))])
        super().observe(step)

    def store_transition(self, transition):
        if len(self.replay) < self.settings.replay_capacity:
            self.replay.append(transition)
        else:
            self.replay[self.head] = transition
        self.head = (self.head + 1) % self.settings.replay_capacity

    def update_table(self, transition):
        next_value = 0.0 if transition.terminated else self.table[transition.next_state].max()
        target = transition.reward + self.settings.gamma * next_value
        index = (transition.state, transition.action)
        self.table[index] += self.settings.learning_rate * (target - self.table[index])

    def state_dict(self):
        return {"table": self.table}

    def load_state_dict(self, state):
        self.table = state["table"]


class SmoothedTargetHead(dqn.Head):
    """A scalar head that mixes the mean of the previous batch's targets into its TD targets."""

    width = 1

    def __init__(self, settings):
        super().__init__(settings)
        self.last_target = None
        self.batch_count = 0
        self.register_buffer("mean_td_error", torch.zeros(()))

    def q_values(self, outputs):
        return outputs.squeeze(2)

    def losses(self, taken, target):
        td_targets = compute_td_targets(target)
        if self.last_target is not None:
            td_targets = 0.5 * (td_targets + compute_td_targets(self.last_target).mean())
        self.last_target = target
        self.batch_count += 1
        td_errors = (td_targets - taken).squeeze(1)
        self.mean_td_error.lerp_(td_errors.detach().abs().mean(), 1 / self.batch_count)
        return td_errors.square() / (0.1 + self.mean_td_error), td_errors.detach().abs()


def compute_td_targets(target):
    return target.returns + target.discounts * target.ahead


class RetrySampler(dqn.Sampler):
    """Samples uniformly, and repeats the previous batch's transition of highest priority."""

    def __init__(self, replay, settings, generator):
        super().__init__(replay, settings, generator)
        self.retry_id = None
        self.sample_counts = {}  # by transition id

    def sample(self, count, progress):
        transition_ids = self.generator.integers(self.replay.oldest, self.replay.count, count)
        if self.retry_id is not None and self.retry_id >= self.replay.oldest:
            transition_ids[0] = self.retry_id
        weights = []
        for transition_id in transition_ids.tolist():
            self.sample_counts[transition_id] = self.sample_counts.get(transition_id, 0) + 1
            weights.append(1 / self.sample_counts[transition_id])
        return transition_ids, np.array(weights)

    def update(self, numbers, priorities):
        self.retry_id = int(numbers[int(priorities.argmax())])


class CorrelatedNoiseExploration(dqn.Exploration):
    """Adds autoregressive noise to the Q-values."""

    def __init__(self, agent):
        super().__init__(agent)
        self.noise = 0.0

    def choose(self, observations, values):
        self.noise = 0.9 * self.noise + self.generator.normal(0, 0.5, values.shape)
        return np.argmax(values + self.noise, axis=1)


class CenteringTorso(nn.Module):
    """Subtracts a running mean from its input, and in training adds noise from the global RNG."""

    def __init__(self, shape, settings):
        super().__init__()
        self.linear = nn.Linear(shape[0], settings.kwargs["units"])
        self.register_buffer("input_mean", torch.zeros(shape[0]))

    def forward(self, inputs):
        if self.training:
            self.input_mean.lerp_(inputs.mean(0), 0.1)
            inputs = inputs + 0.2 * torch.rand(inputs.shape)
        return self.linear(inputs - self.input_mean).tanh()


class CorridorEnv(gym.Env):
    """A row of `length` cells. Action 1 moves right, and reaching the last cell terminates."""

    def __init__(self, length):
        self.length = length
        self.observation_space = gym.spaces.Discrete(length)
        self.action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0
        self.step_count = 0
        return self.position, {}

    def step(self, action):
        self.position = max(0, self.position + (1 if action == 1 else -1))
        self.step_count += 1
        terminated = self.position == self.length - 1
        truncated = self.step_count >= 4 * self.length
        return self.position, 1.0 if terminated else -0.125, terminated, truncated, {}


def make_corridor():
    return CorridorEnv(length=5)


def make_normalized_cartpole():
    env = gym.wrappers.NormalizeObservation(gym.make("CartPole-v1"))
    return gym.wrappers.NormalizeReward(env)
