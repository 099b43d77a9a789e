"""The state of an environment's wrappers, such as running statistics, saved with the policy."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from dqn.core.array_ops import NUMPY_OPS, Array, ArrayOps


class ObservationNormalization(NamedTuple):
    """The map from raw observations to the output of a `NormalizeObservation` wrapper.

    Each field is a float64 array that broadcasts to the shape of an observation. `low` and `high`
    are the bounds of a clipping wrapper around it, and are infinite without one.
    """

    mean: np.ndarray
    std: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def from_json(cls, data: Mapping[str, object]) -> Self:
        """Invert `to_json`."""
        return cls(*(np.array(data[name], np.float64) for name in cls._fields))

    def to_json(self) -> dict[str, object]:
        """Return a dict from each field name to its array as nested lists."""
        return {name: array.tolist() for name, array in self._asdict().items()}

    def normalize_observations(self, observations: Array, ops: ArrayOps = NUMPY_OPS) -> Array:
        """Return raw `observations` as the wrappers would return them, in float32."""
        mean, std, low, high = map(ops.convert_constant, self)
        return ops.cast(ops.clip((observations - mean) / std, low, high), np.float32)


class WrapperState(NamedTuple):
    """The state of the wrappers of one environment.

    Attributes:
        normalization_statistics: [mean, variance, count] of each Normalize wrapper, as JSON values.
        attributes: For each custom wrapper, the attributes that training changed, as JSON values.
        observation_normalization: The normalization that a loaded policy applies, or None.
    """

    normalization_statistics: Sequence[Sequence[Any]] = ()
    attributes: Mapping[str, Mapping[str, Any]] = {}
    observation_normalization: ObservationNormalization | None = None
