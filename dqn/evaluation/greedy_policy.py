"""The policy that evaluation and playback follow."""

import numpy as np

from dqn.core.action_selection import apply_action_mask, sample_actions
from dqn.core.agent import Agent
from dqn.core.rng import create_rng_state
from dqn.core.spaces import Masks, Observations
from dqn.core.step import Step


class GreedyPolicy:
    """An `Actor` that is epsilon-greedy in an agent's Q-values and never modifies the agent.

    If `epsilon` is 0, a tie goes to the action with the lowest index.
    """

    def __init__(self, agent: Agent, epsilon: float, seed: np.random.SeedSequence) -> None:
        self._agent = agent
        self._epsilon = max(epsilon, agent.policy_epsilon)
        self._rng_state = create_rng_state(seed)

    def act(self, observations: Observations, masks: Masks) -> np.ndarray:
        q_values = self._agent.q_values(observations)
        if self._epsilon == 0:
            return apply_action_mask(q_values, masks).argmax(axis=1)
        rows = np.arange(len(q_values))
        return sample_actions(q_values, rows, self._epsilon, 0.0, self._rng_state, masks)

    def learn(self) -> None:
        pass

    def observe(self, step: Step) -> None:
        pass
