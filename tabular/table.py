"""The base class of the agents that act from a Q-table."""

from collections.abc import Callable

import numpy as np

from dqn.core.agent import Agent, AgentContext
from dqn.core.capabilities import AgentInfo, InfoProvider, Tabular
from dqn.core.discretizer import Discretizer
from dqn.core.spaces import Masks, Observations
from dqn.utils.errors import UsageError
from dqn.utils.memory import require_memory

BYTES_PER_ELEMENT = 8


class TableAgent(Agent, Tabular, InfoProvider):
    """An agent whose Q-values are `table` [state, action]."""

    table: np.ndarray
    _binned_discretizer: Discretizer | None  # None if the observations are discrete
    _compute_states: Callable[[Observations], np.ndarray]

    def __init__(
        self,
        settings: object,
        context: AgentContext,
        binned_discretizer: Discretizer | None = None,
        extra_elements_per_pair: int = 0,
    ) -> None:
        """Allocate the table.

        The memory check includes the `extra_elements_per_pair` that a subclass allocates for each
        state-action pair.
        """
        super().__init__(settings, context)
        if context.device not in ("auto", "cpu"):
            raise UsageError(
                f"A tabular agent runs on the CPU, not on device={context.device}. Use device=auto."
            )
        self._binned_discretizer = binned_discretizer
        is_binned = binned_discretizer is not None
        self._compute_states = self._compute_binned_states if is_binned else self.spaces.states

        num_states = (binned_discretizer or self.spaces).num_states
        pair_count = num_states * self.spaces.num_actions
        elements_per_pair = 2 + extra_elements_per_pair  # the table, and its copy during saving
        if is_binned and not any(self.spaces.image_specs):
            hint = "Use fewer agent.bins, or a network: agent=dqn."
        else:
            hint = "Use a network: agent=dqn."
        require_memory(pair_count * elements_per_pair * BYTES_PER_ELEMENT, "The table", hint)
        self.table = np.zeros((num_states, self.spaces.num_actions))

    def act(self, observations: Observations, masks: Masks = None) -> np.ndarray:
        states = self._compute_states(observations)
        return self._select_exploring_actions(observations, self.table, states, masks)

    def q_values(self, observations: Observations) -> np.ndarray:
        return self.table[self._compute_states(self.spaces.validate_observations(observations))]

    def state_dict(self) -> dict[str, np.ndarray]:
        return {"table": self.table.copy()}

    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        self.table[:] = state["table"].reshape(self.table.shape)

    def get_discretizer(self) -> Discretizer:
        return self._binned_discretizer or self.spaces.discretizer

    def get_agent_info(self) -> AgentInfo:
        num_states, num_actions = self.table.shape
        return AgentInfo(
            description=f"a Q-table of {num_states:,} states x {num_actions:,} actions",
            device_name="cpu",
            parameter_count=self.table.size,
            memory_bytes=self.table.nbytes,
        )

    def _compute_binned_states(self, observations: Observations) -> np.ndarray:
        assert self._binned_discretizer is not None
        return self._binned_discretizer.compute_states(self.spaces.split_observations(observations))
