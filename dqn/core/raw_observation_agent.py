"""An agent that was trained with `NormalizeObservation`, as a policy on raw observations."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dqn.core.agent import Agent, Distributions
from dqn.core.spaces import Observations
from dqn.core.wrapper_state import ObservationNormalization, WrapperState


class RawObservationAgent(Agent):
    """Normalizes observations and passes them to `agent`, whose other attributes it exposes."""

    def __init__(self, agent: Agent, normalization: ObservationNormalization) -> None:
        vars(self).update(_agent=agent, _normalization=normalization)

    @property
    def policy_epsilon(self) -> float:  # type: ignore[override]
        return self._agent.policy_epsilon

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._agent, name, value)

    def __getattr__(self, name: str) -> Any:
        if name == "_agent":  # `copy` and `pickle` look up attributes before they set this one
            raise AttributeError(name)
        return getattr(self._agent, name)

    def q_values(self, observations: Observations) -> np.ndarray:
        return self._agent.q_values(self._normalize_observations(observations))

    def return_distributions(self, observations: Observations) -> Distributions | None:
        return self._agent.return_distributions(self._normalize_observations(observations))

    def predict(
        self,
        observation: Observations,
        state: Any = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = False,
        action_masks: ArrayLike | None = None,
    ) -> tuple[Any, Any]:
        is_single = self.spaces.is_single_observation(observation)
        normalized = self._normalize_observations(observation, is_single)
        return self._agent.predict(normalized, state, episode_start, deterministic, action_masks)

    def get_exploration_parameters(self) -> tuple[float, float]:
        return self._agent.get_exploration_parameters()

    def state_dict(self) -> dict[str, np.ndarray]:
        return self._agent.state_dict()

    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        self._agent.load_state_dict(state)

    def _normalize_observations(
        self, observations: Observations, is_single: bool = False
    ) -> np.ndarray:
        # The validated batch is float32, which is too imprecise for float64 with a large mean.
        self.spaces.validate_observations(observations, is_single)
        return self._normalization.normalize_observations(np.asarray(observations))


def adapt_to_raw_observations(agent: Agent, wrapper_state: WrapperState) -> Agent:
    """Return the agent that users get: `agent` itself, unless a wrapper normalized its inputs."""
    normalization = wrapper_state.observation_normalization
    return agent if normalization is None else RawObservationAgent(agent, normalization)
