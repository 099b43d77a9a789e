"""Exploration strategies that replace epsilon-greedy and softmax action selection."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from dqn.core.action_selection import sample_actions
from dqn.core.rng import AgentStream, derive_seed
from dqn.core.spaces import Observations
from dqn.core.state import SavedState, State, Stateful

if TYPE_CHECKING:
    from dqn.core.agent import Agent

ZIPF_EXPONENT = 2.0  # P(duration = n) is proportional to n ** -ZIPF_EXPONENT
MAX_DURATION_STEPS = 100


class Exploration(Stateful, ABC):
    """Base class of a strategy that selects the actions during training (`agent.exploration`).

    Attributes:
        agent: The agent, for its `settings`, `spaces`, `steps` and `progress`.
        generator: A seeded `numpy.random.Generator`.
    """

    agent: "Agent"
    generator: np.random.Generator

    def __init__(self, agent: "Agent") -> None:
        self.agent = agent
        seed = derive_seed(agent.context.seed, AgentStream.EXPLORATION_STRATEGY)
        self.generator = np.random.default_rng(seed)

    @abstractmethod
    def choose(self, observations: Observations, values: np.ndarray) -> np.ndarray:
        """Return an action index for each row of the Q-values `values` [batch, action].

        Masked actions have the value -inf.
        """

    def cut_off(self) -> None:
        """Discard per-episode state. Called when a resumed run has to start new episodes."""

    def get_state(self) -> State:
        return {"generator": self.generator}

    def set_state(self, state: SavedState) -> None:
        state.restore("generator", self.generator)


class PersistentExploration(Exploration):
    """Epsilon-greedy that repeats each random action for a random duration (Dabney et al., 2021).

    Actions are drawn from `rng_state`, the agent's generator, and durations from `generator`.
    """

    def __init__(self, agent: "Agent", rng_state: np.ndarray) -> None:
        super().__init__(agent)
        self._rng_state = rng_state
        self._repeated_actions = np.zeros(agent.context.num_envs, np.int64)
        self._remaining_steps = np.zeros(agent.context.num_envs, np.int64)

    def choose(self, observations: Observations, values: np.ndarray) -> np.ndarray:
        rows = np.arange(len(values))
        masks = values > -np.inf
        epsilon, temperature = self.agent.get_exploration_parameters()
        self._remaining_steps[~masks[rows, self._repeated_actions]] = 0

        is_starting = (self._remaining_steps == 0) & (self.generator.random(len(rows)) < epsilon)
        self._repeated_actions[is_starting] = sample_actions(
            values, rows[is_starting], 1.0, 0.0, self._rng_state, masks[is_starting]
        )
        durations = self.generator.zipf(ZIPF_EXPONENT, is_starting.sum())
        self._remaining_steps[is_starting] = durations.clip(max=MAX_DURATION_STEPS)

        policy_actions = sample_actions(values, rows, 0.0, temperature, self._rng_state, masks)
        is_repeating = self._remaining_steps > 0
        self._remaining_steps -= is_repeating
        return np.where(is_repeating, self._repeated_actions, policy_actions)

    def cut_off(self) -> None:
        self._remaining_steps[:] = 0

    def get_state(self) -> State:
        return super().get_state() | {
            "repeated_actions": self._repeated_actions,
            "remaining_steps": self._remaining_steps,
        }

    def set_state(self, state: SavedState) -> None:
        super().set_state(state)
        state.restore("repeated_actions", self._repeated_actions)
        state.restore("remaining_steps", self._remaining_steps)
