"""The interface of agents that plan with the environment's true model."""

from abc import abstractmethod

from dqn.core.agent import Agent
from dqn.mdp.model import FiniteMDP


class Planner(Agent):
    """An agent that receives the environment's model. No other agent has access to it."""

    @abstractmethod
    def set_model(self, model: FiniteMDP | None, reference_gamma: float) -> None:
        """Receive the model before training. `model` is None if the dynamics are unknown."""
