"""Probe tasks: tiny MDPs with known solutions, each of which tests one more part of an agent."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, Literal, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box
from gymnasium.wrappers import TimeLimit, TransformObservation

from dqn.core.images import MIN_LARGE_IMAGE_SIZE
from dqn.envs.finite_mdp import FiniteMDPEnv
from dqn.mdp.model import FiniteMDP, Outcome, convert_table_to_model

ObservationFormat = Literal["discrete", "vector", "image"]

# The two-point distribution is RARE_REWARD with RARE_REWARD_PROBABILITY, and otherwise 0.
RARE_REWARD = 10.0
RARE_REWARD_PROBABILITY = 0.25


class Criterion(Enum):
    """What is compared with a probe task's exact solution."""

    Q_VALUES = auto()
    # Only the optimal actions, after epsilon has reached 0, when on- and off-policy agents agree.
    OPTIMAL_Q_VALUES = auto()
    RETURN_DISTRIBUTION = auto()


class ProbeTask(NamedTuple):
    """One task of the probe suite."""

    name: str
    hint: str  # what to check if this is the first task that fails
    model: FiniteMDP
    time_limit: int | None = None
    criterion: Criterion = Criterion.Q_VALUES

    def create_observations(self, observation_format: ObservationFormat) -> np.ndarray:
        """Return each state's observation: its index, a one-hot vector or a random binary image."""
        num_states = self.model.num_states
        if observation_format == "discrete":
            return np.arange(num_states)
        if observation_format == "vector":
            return np.eye(num_states, dtype=np.float32)
        shape = (num_states, MIN_LARGE_IMAGE_SIZE, MIN_LARGE_IMAGE_SIZE)
        return 255 * np.random.default_rng(0).integers(2, size=shape, dtype=np.uint8)

    def create_env(self, observation_format: ObservationFormat) -> gym.Env[Any, Any]:
        """Return a Gymnasium environment of this task."""
        env: gym.Env[Any, Any] = FiniteMDPEnv(self.model)
        if observation_format != "discrete":
            observations = self.create_observations(observation_format)
            space = Box(0, observations.max(), observations.shape[1:], observations.dtype.type)
            env = TransformObservation(env, lambda state: observations[state], space)
        return TimeLimit(env, self.time_limit) if self.time_limit else env


def create_probe_tasks(n_steps: int = 1) -> list[ProbeTask]:
    """Return the probe suite, simplest task first, for n-step returns of length `n_steps`."""
    chain = [
        [_create_transition(reward=0.5 if state % 3 else -0.5, next_state=state + 1)]
        for state in range(n_steps + 2)
    ]
    two_point_outcomes = [
        (1 - RARE_REWARD_PROBABILITY, 0, 0.0, True),
        (RARE_REWARD_PROBABILITY, 0, RARE_REWARD, True),
    ]
    return [
        ProbeTask(
            "constant reward",
            "the loss, the optimizer, and that a termination stops the bootstrap",
            _build_model([[_create_termination(1)]]),
        ),
        ProbeTask(
            "reward by observation",
            "that observations reach the network, and stay aligned with their rewards",
            _build_model([[_create_termination(-1)], [_create_termination(1)]], start_count=2),
        ),
        ProbeTask(
            "delayed reward",
            "the discount, the next observation, and that the target network is updated",
            _build_model([[_create_transition(0, next_state=1)], [_create_termination(1)]]),
        ),
        ProbeTask(
            "reward by action",
            "that the update applies to the action that was taken",
            _build_model([[_create_termination(reward) for reward in (-0.5, 1, 0.25)]]),
        ),
        ProbeTask(
            "reward by observation and action",
            "the order of the batch and action axes",
            _build_model(
                [
                    [_create_termination(1), _create_termination(-0.5)],
                    [_create_termination(-1), _create_termination(0.5)],
                ],
                start_count=2,
            ),
        ),
        ProbeTask(
            "best next action",
            "that the target uses the best action of the next state",
            _build_model(
                [
                    [
                        _create_termination(-1),
                        _create_transition(0, next_state=1),
                        _create_termination(-1),
                    ],
                    [_create_termination(reward) for reward in (-1, -0.5, 1)],
                ]
            ),
            criterion=Criterion.OPTIMAL_Q_VALUES,
        ),
        ProbeTask(
            "time limit",
            "that a truncation keeps the bootstrap, and the discount of a short n-step window",
            _build_model([[_create_transition(0.5, next_state=0)]]),
            time_limit=3,
        ),
        ProbeTask(
            "long chain",
            "that an n-step return bootstraps from the observation n steps later, with gamma^n",
            _build_model([*chain, [_create_termination(1)]]),
        ),
        ProbeTask(
            "random reward",
            "that the mean minimizes the loss, and the sampler's importance weights",
            _build_model([[[(0.5, 0, 0.0, True), (0.5, 0, 0.5, True)]]]),
        ),
        ProbeTask(
            "two-point distribution",
            "the projection or the quantile loss, and the support",
            _build_model([[two_point_outcomes]]),
            criterion=Criterion.RETURN_DISTRIBUTION,
        ),
    ]


def _create_termination(reward: float) -> list[Outcome]:
    """Return the outcomes of an action that always terminates with `reward`."""
    return [(1.0, 0, reward, True)]


def _create_transition(reward: float, next_state: int) -> list[Outcome]:
    """Return the outcomes of an action that always leads to `next_state` with `reward`."""
    return [(1.0, next_state, reward, False)]


def _build_model(
    outcomes: Sequence[Sequence[Sequence[Outcome]]], start_count: int = 1
) -> FiniteMDP:
    """Return the model of `outcomes[state][action]`, starting in the first `start_count` states."""
    table = {state: dict(enumerate(row)) for state, row in enumerate(outcomes)}
    start_probabilities = (np.arange(len(outcomes)) < start_count) / start_count
    return convert_table_to_model(table, start_probabilities)
