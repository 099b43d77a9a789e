"""Optional interfaces of agents. An agent declares one by inheriting from it.

Each function here uses the interface if the agent has it and a default otherwise, so the author of
an agent needs none of them.
"""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np

from dqn.core.agent import Agent
from dqn.core.discretizer import Discretizer
from dqn.core.spaces import Observations
from dqn.utils.errors import create_divergence_error


class AgentInfo(NamedTuple):
    """What a run prints about its agent and records in summary.json."""

    description: str  # such as "a Q-table of 500 states x 6 actions"
    device_name: str
    parameter_count: int
    memory_bytes: int  # of the arrays that are allocated during training


class InfoProvider(ABC):
    """An agent that reports its own `AgentInfo`, instead of one derived from `state_dict`."""

    @abstractmethod
    def get_agent_info(self) -> AgentInfo:
        """Return the agent's description and size. Called only during training."""


class TrainingResourceProvider(ABC):
    """An agent that holds resources only during training, such as a replay buffer."""

    @abstractmethod
    def allocate_training_resources(self) -> AbstractContextManager[None]:
        """Return a context that holds the resources. Training and checkpointing happen in it."""

    @abstractmethod
    def expose_parameters(self) -> AbstractContextManager[None]:
        """Return a context in which a callback may modify the agent's network during training."""


class DivergenceChecker(ABC):
    """An agent that can detect divergence before its Q-values become NaN."""

    @abstractmethod
    def check_divergence(self) -> None:
        """Raise `DivergenceError` if training has diverged."""


class ValueNormalizer(ABC):
    """An agent that learns Q-values divided by a value scale. Some settings use those units."""

    @abstractmethod
    def get_value_scale(self) -> float:
        """Return the reward that corresponds to a normalized value of 1."""


class Tabular(ABC):
    """An agent whose `state_dict()["table"]` holds its Q-values [state, action]."""

    @abstractmethod
    def get_discretizer(self) -> Discretizer:
        """Return the mapping from observations to rows of the table."""


def get_agent_info(agent: Agent) -> AgentInfo:
    """Return the agent's own `AgentInfo`, or one that is computed from its `state_dict`."""
    if isinstance(agent, InfoProvider):
        return agent.get_agent_info()
    arrays = [np.asarray(array) for array in agent.state_dict().values()]
    return AgentInfo(
        description="",
        device_name="cpu",
        parameter_count=sum(array.size for array in arrays),
        memory_bytes=sum(array.nbytes for array in arrays),
    )


def get_value_scale(agent: Agent) -> float:
    """Return the agent's value scale, which is 1 if it learns in reward units."""
    return agent.get_value_scale() if isinstance(agent, ValueNormalizer) else 1.0


def allocate_training_resources(agent: Agent) -> AbstractContextManager[None]:
    """Return the context in which `agent` is trained."""
    if isinstance(agent, TrainingResourceProvider):
        return agent.allocate_training_resources()
    return nullcontext()


def expose_parameters(agent: Agent) -> AbstractContextManager[None]:
    """Return the context in which a callback may modify `agent`."""
    return (
        agent.expose_parameters() if isinstance(agent, TrainingResourceProvider) else nullcontext()
    )


def check_divergence(agent: Agent, observations: Observations) -> None:
    """Raise `DivergenceError` if the agent reports it, or a Q-value of `observations` is NaN."""
    if isinstance(agent, DivergenceChecker):
        agent.check_divergence()
    if np.isnan(agent.q_values(observations)).any():
        raise create_divergence_error("a Q-value is nan")
