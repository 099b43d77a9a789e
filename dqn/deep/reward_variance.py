"""Loss weights that keep noisy rewards from dominating a network on Discrete observations."""

import numpy as np
import torch
from numba import njit

from dqn.core.state import SavedState, State, Stateful
from dqn.deep.normalization import add_sample

# A pair's weight is (1 + variance / (REFERENCE_DEVIATION * value scale) ** 2) ** -WEIGHT_EXPONENT.
REFERENCE_DEVIATION = 0.3
WEIGHT_EXPONENT = 2
MIN_WEIGHT = 1e-3  # below this, the network does not learn the pair's value at all


class RewardVariance(Stateful):
    """The running variance of the reward of each state-action pair, and its loss weight.

    This is weighted least squares. All samples of a pair have the same weight, so its Q-value stays
    unbiased, while its noise has less effect on the network parameters that all pairs share.

    Attributes:
        weights: The loss weights [state, action] on the network's device. They are 1 for pairs with
            a deterministic reward.
    """

    def __init__(self, num_states: int, num_actions: int, device: torch.device) -> None:
        shape = (num_states, num_actions)
        self._counts = np.zeros(shape, np.int64)
        self._means = np.zeros(shape)
        self._squared_deviation_sums = np.zeros(shape)
        self._host_weights = torch.ones(shape)
        self._weight_array = self._host_weights.numpy()
        self.weights = self._host_weights.to(device)

    def add_rewards(
        self, states: np.ndarray, actions: np.ndarray, rewards: np.ndarray, value_scale: float
    ) -> None:
        """Add one reward per row, and update the weights of those rows' pairs."""
        has_changed = _add_rewards(
            self._counts,
            self._means,
            self._squared_deviation_sums,
            self._weight_array,
            states,
            actions,
            rewards,
            (REFERENCE_DEVIATION * value_scale) ** 2,
        )
        if has_changed and not self.weights.is_cpu:
            self.weights.copy_(self._host_weights)

    def get_state(self) -> State:
        return {
            "counts": self._counts,
            "means": self._means,
            "squared_deviation_sums": self._squared_deviation_sums,
            "weights": self._weight_array,
        }

    def set_state(self, state: SavedState) -> None:
        state.restore("counts", self._counts)
        state.restore("means", self._means)
        state.restore("squared_deviation_sums", self._squared_deviation_sums)
        state.restore("weights", self._weight_array)
        self.weights.copy_(self._host_weights)


@njit(cache=True, boundscheck=True)
def _add_rewards(
    counts: np.ndarray,
    means: np.ndarray,
    squared_deviation_sums: np.ndarray,
    weights: np.ndarray,
    states: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    reference_variance: float,
) -> bool:
    """Update the arrays in place, and return whether a weight has changed."""
    has_changed = False
    for row in range(len(rewards)):
        pair = (states[row], actions[row])
        counts[pair] += 1
        add_sample(means, squared_deviation_sums, pair, counts[pair], rewards[row])
        if squared_deviation_sums[pair] > 0:
            variance = squared_deviation_sums[pair] / counts[pair]
            weights[pair] = max((1 + variance / reference_variance) ** -WEIGHT_EXPONENT, MIN_WEIGHT)
            has_changed = True
    return has_changed
