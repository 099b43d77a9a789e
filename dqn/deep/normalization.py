"""The running statistics that make learning independent of the environment's units."""

from typing import Any, Protocol

import numpy as np
import torch
from numba import njit

from dqn.core.spaces import Observations, Spaces
from dqn.core.state import SavedState, State, Stateful
from dqn.deep.networks.layers import InputNormalizer
from dqn.deep.networks.q_network import QNetwork

# Centered features are divided by this many standard deviations, so nearly all are in [-1, 1].
DEVIATIONS_PER_SPREAD = 3
REFRESH_GROWTH_FACTOR = 1.01  # the normalizers are updated when the sample count grows by this
MAX_VALUE_SCALE_RATIO = 1.5  # between the value scale and its estimate, in either direction
MAX_NORMALIZED_REWARD = 30.0  # the upper bound on E[r ** 2] / E[|r|], divided by the value scale
FLOAT32_EPSILON = float(np.finfo(np.float32).eps)


class _Statistics(Protocol):
    def add_batch(self, batch: np.ndarray) -> None: ...
    def compute_offsets_and_spreads(self) -> tuple[np.ndarray, np.ndarray]: ...


class FeatureMoments(Stateful):
    """The running mean and standard deviation of features [batch, feature], by Welford's method.

    Features outside `is_numeric` are one-hot, and keep the offset 0 and the spread 1.
    """

    def __init__(self, is_numeric: np.ndarray) -> None:
        self._is_numeric = is_numeric
        self._count = 0
        self._means = np.zeros(len(is_numeric))
        self._squared_deviation_sums = np.zeros(len(is_numeric))

    def add_batch(self, batch: np.ndarray) -> None:
        _update_moments(self._means, self._squared_deviation_sums, self._count, batch)
        self._count += len(batch)

    def compute_offsets_and_spreads(self) -> tuple[np.ndarray, np.ndarray]:
        deviations = np.sqrt(self._squared_deviation_sums / self._count)
        deviations[deviations <= FLOAT32_EPSILON * np.abs(self._means)] = 0  # only rounding errors
        spreads = np.where(self._is_numeric, DEVIATIONS_PER_SPREAD * deviations, 1)
        return np.where(self._is_numeric, self._means, 0), spreads

    def get_state(self) -> State:
        return {
            "count": self._count,
            "means": self._means,
            "squared_deviation_sums": self._squared_deviation_sums,
        }

    def set_state(self, state: SavedState) -> None:
        self._count = state["count"]
        state.restore("means", self._means)
        state.restore("squared_deviation_sums", self._squared_deviation_sums)


class ChannelRanges(Stateful):
    """The running minimum and maximum of each channel of images [batch, channel, height, width].

    Unlike a standard deviation, the range leaves binary masks and full-range pixels in [0, 1].
    """

    def __init__(self, channel_count: int) -> None:
        self._minima = np.full(channel_count, np.inf)
        self._maxima = np.full(channel_count, -np.inf)

    def add_batch(self, batch: np.ndarray) -> None:
        _update_ranges(self._minima, self._maxima, batch)

    def compute_offsets_and_spreads(self) -> tuple[np.ndarray, np.ndarray]:
        return self._minima, self._maxima - self._minima

    def get_state(self) -> State:
        return {"minima": self._minima, "maxima": self._maxima}

    def set_state(self, state: SavedState) -> None:
        state.restore("minima", self._minima)
        state.restore("maxima", self._maxima)


class ObservationStatistics(Stateful):
    """Tracks the training observations, and updates the `InputNormalizer` layers of `network`."""

    def __init__(self, spaces: Spaces, network: QNetwork) -> None:
        self._spaces = spaces
        self._network = network
        self._normalizers = [
            module for module in network.modules() if isinstance(module, InputNormalizer)
        ]
        # Images come before features, as in the network.
        self._statistics: list[_Statistics] = [
            ChannelRanges(spec.shape[0]) for spec in spaces.image_specs if spec
        ]
        self._has_images = bool(self._statistics)
        self._has_numeric_features = spaces.numeric_feature_mask.any()
        if self._has_numeric_features:
            self._statistics.append(FeatureMoments(spaces.numeric_feature_mask))
        self._count = 0
        self._next_refresh_count = 0.0

    def add_observations(self, observations: Observations, has_learned: bool = False) -> None:
        """Add a batch of the environment's observations.

        If `has_learned` and the first layer is frozen, the normalizers are not updated.
        """
        leaves = self._spaces.split_observations(observations)
        batches = self._spaces.encode_images(leaves) if self._has_images else []
        if self._has_numeric_features:
            batches.append(self._spaces.encode_features(leaves))
        for statistics, batch in zip(self._statistics, batches, strict=True):
            statistics.add_batch(batch)

        self._count += len(leaves[0])
        if self._count >= self._next_refresh_count:
            self._next_refresh_count = self._count * REFRESH_GROWTH_FACTOR
            if has_learned and not next(self._network.parameters()).requires_grad:
                return
            for statistics, normalizer in zip(self._statistics, self._normalizers, strict=True):
                normalizer.set_statistics(*statistics.compute_offsets_and_spreads())

    def get_state(self) -> State:
        return {
            "statistics": self._statistics,
            "count": self._count,
            "next_refresh_count": self._next_refresh_count,
        }

    def set_state(self, state: SavedState) -> None:
        state.restore("statistics", self._statistics)
        self._count = state["count"]
        self._next_refresh_count = state["next_refresh_count"]


class ValueScale(Stateful):
    """The reward that corresponds to a value of 1 in the network and in the loss.

    Its estimate is the mean magnitude of the nonzero rewards, so a sparse reward of 1 has the scale
    1 however rare it is. Tiny shaping rewards would lower that mean and inflate the normalized
    sparse reward, so the estimate is at least E[r ** 2] / E[|r|] / `MAX_NORMALIZED_REWARD`.

    Attributes:
        value: The scale in use. It is 1 until the first nonzero reward.
        tensor: `value` on the network's device, so that a CUDA graph reads its current value.
    """

    def __init__(self, device: torch.device) -> None:
        self.value = 1.0
        self.tensor = torch.ones((), device=device)
        self._absolute_sum = 0.0
        self._squared_sum = 0.0
        self._nonzero_count = 0

    @property
    def has_estimate(self) -> bool:
        """Whether any reward has been nonzero."""
        return self._squared_sum > 0

    def set_value(self, value: float) -> None:
        self.value = value
        self.tensor.fill_(value)

    def add_rewards(self, rewards: np.ndarray) -> None:
        nonzero_count, absolute_sum, squared_sum = _sum_powers(rewards)
        self._nonzero_count += nonzero_count
        self._absolute_sum += absolute_sum
        self._squared_sum += squared_sum

    def compute_estimate(self) -> float:
        """Return the scale of all rewards so far. It requires `has_estimate`."""
        mean_magnitude = self._absolute_sum / self._nonzero_count
        weighted_mean_magnitude = self._squared_sum / self._absolute_sum
        return max(mean_magnitude, weighted_mean_magnitude / MAX_NORMALIZED_REWARD)

    def is_outdated(self) -> bool:
        """Return whether `value` is far from the estimate. It requires `has_estimate`."""
        ratio = self.compute_estimate() / self.value
        return max(ratio, 1 / ratio) > MAX_VALUE_SCALE_RATIO

    def get_state(self) -> State:
        return {
            "nonzero_count": self._nonzero_count,
            "absolute_sum": self._absolute_sum,
            "squared_sum": self._squared_sum,
        }

    def set_state(self, state: SavedState) -> None:
        self._nonzero_count = state["nonzero_count"]
        self._absolute_sum = state["absolute_sum"]
        self._squared_sum = state["squared_sum"]


@njit(cache=True, inline="always")
def add_sample(
    means: np.ndarray, squared_deviation_sums: np.ndarray, index: Any, count: int, value: float
) -> None:
    """Update both arrays at `index` by Welford's method. `count` includes the new `value`."""
    weight = 1 / count
    deviation = value - means[index]
    means[index] += weight * deviation
    squared_deviation_sums[index] += (1 - weight) * deviation**2


@njit(cache=True)
def _update_moments(
    means: np.ndarray, squared_deviation_sums: np.ndarray, count: int, batch: np.ndarray
) -> None:
    for row in range(len(batch)):
        for column in range(len(means)):
            add_sample(means, squared_deviation_sums, column, count + row + 1, batch[row, column])


@njit(cache=True)
def _update_ranges(minima: np.ndarray, maxima: np.ndarray, images: np.ndarray) -> None:
    for image in images:
        for channel in range(len(minima)):
            minima[channel] = min(minima[channel], image[channel].min())
            maxima[channel] = max(maxima[channel], image[channel].max())


@njit(cache=True)
def _sum_powers(rewards: np.ndarray) -> tuple[int, float, float]:
    """Return the number of nonzero `rewards`, the sum of |r| and the sum of r ** 2."""
    nonzero_count = 0
    absolute_sum = squared_sum = 0.0
    for reward in rewards:
        nonzero_count += reward != 0
        absolute_sum += abs(reward)
        squared_sum += reward**2
    return nonzero_count, absolute_sum, squared_sum
