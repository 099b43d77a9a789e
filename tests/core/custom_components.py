"""One custom component of each kind. test_registry.py copies this file as a user's module."""

from dataclasses import dataclass

import numpy as np
from torch import nn

import dqn


def symlog(values):
    return values.sign() * values.abs().log1p()


class SymlogHead(dqn.Head):
    def q_values(self, outputs):
        return (outputs.sign() * outputs.abs().expm1()).squeeze(2)

    def mix(self, outputs, policy):
        return (self.q_values(outputs) * policy).sum(1, keepdim=True)

    def losses(self, taken, target):
        errors = (symlog(target.returns + target.discounts * target.ahead) - taken).squeeze(1)
        return errors.square(), errors.abs()


class TanhTorso(nn.Sequential):
    def __init__(self, shape, settings):
        super().__init__(nn.Linear(shape[0], settings.kwargs["units"]), nn.Tanh())


class RecentSampler(dqn.Sampler):
    def sample(self, count, progress):
        oldest = max(self.replay.oldest, self.replay.count - 100)
        return self.generator.integers(oldest, self.replay.count, count), None


class GaussianExploration(dqn.Exploration):
    def choose(self, observations, values):
        noise = self.generator.normal(0, 1 - self.agent.progress, values.shape)
        return np.argmax(values + noise, axis=1)


@dataclass(frozen=True)
class TableSettings(dqn.LearningSettings):
    initial_value: float = 0.0


class TableAgent(dqn.LearningAgent):
    settings: TableSettings

    def __init__(self, settings, context):
        super().__init__(settings, context)
        shape = (self.spaces.num_states, self.spaces.num_actions)
        self.table = np.full(shape, settings.initial_value)

    def q_values(self, observations):
        return self.table[self.spaces.states(observations)]

    def observe(self, step):
        next_values = self.q_values(step.next_observations).max(axis=1) * ~step.terminated
        targets = step.rewards + self.settings.gamma * next_values
        pairs = (self.spaces.states(step.observations), step.actions)
        self.table[pairs] += self.settings.learning_rate * (targets - self.table[pairs])
        super().observe(step)

    def state_dict(self):
        return {"table": self.table}

    def load_state_dict(self, state):
        self.table = state["table"]
