"""The rollout buffer of PQN."""

import numpy as np

from dqn.core.state import SavedState, State, Stateful


class RolloutBuffer(Stateful):
    """The steps since the last updates, without their observations. Arrays are [step, env].

    Attributes:
        length: The number of rows that are filled.
        next_values: The maximum Q-value of each step's next observation.
        stops_bootstrap: Whether the step's next observation has the value 0.
        episode_ended: Whether the step was terminated or truncated.
    """

    def __init__(self, capacity: int, num_envs: int) -> None:
        shape = (capacity, num_envs)
        self.capacity = capacity
        self.length = 0
        self.actions = np.zeros(shape, np.int64)
        self.rewards = np.zeros(shape)
        self.next_values = np.zeros(shape)
        self.stops_bootstrap = np.zeros(shape, np.bool_)
        self.episode_ended = np.zeros(shape, np.bool_)

    def compute_lambda_returns(
        self, gamma: float, trace_decay: float, value_scale: float = 1.0
    ) -> np.ndarray:
        """Return the targets [length, env] of Peng's Q(lambda) (Peng and Williams, 1996).

        Unlike in Watkins's Q(lambda), an exploratory action does not cut the trace. The targets are
        in units of `value_scale`, as `next_values` are.
        """
        returns = np.empty_like(self.rewards[: self.length])
        next_returns = self.next_values[self.length - 1]
        for index in reversed(range(self.length)):
            next_values = self.next_values[index]
            correction = trace_decay * (next_returns - next_values) * ~self.episode_ended[index]
            bootstrap = gamma * (next_values + correction) * ~self.stops_bootstrap[index]
            returns[index] = self.rewards[index] / value_scale + bootstrap
            next_returns = returns[index]
        return returns

    def get_state(self) -> State:
        return {"length": self.length, "arrays": self._get_filled_arrays()}

    def set_state(self, state: SavedState) -> None:
        self.length = state["length"]
        state.restore("arrays", self._get_filled_arrays())

    def _get_filled_arrays(self) -> list[np.ndarray]:
        return [
            self.actions[: self.length],
            self.rewards[: self.length],
            self.next_values[: self.length],
            self.stops_bootstrap[: self.length],
            self.episode_ended[: self.length],
        ]
