"""Mapping observations to the row indices of a table."""

import math
from collections.abc import Sequence

import numpy as np

from dqn.core.array_ops import NUMPY_OPS, Array, ArrayOps, flatten_rows


class Discretizer:
    """A uniform grid over the scalars of an observation. A state index identifies one cell.

    The arguments have one entry per scalar. The first scalar is the most significant digit of the
    index, and a value outside the grid belongs to the nearest bin.
    """

    def __init__(self, lows: np.ndarray, bins_per_unit: np.ndarray, bin_counts: np.ndarray) -> None:
        self.num_states = math.prod(map(int, bin_counts))
        self._lows = lows
        self._bins_per_unit = bins_per_unit
        self._first_bins = np.zeros(len(bin_counts))
        self._last_bins = bin_counts - 1.0
        # If a bin count overflows int64, the table is rejected later as too large.
        with np.errstate(invalid="ignore"):
            self._bin_counts = bin_counts.astype(np.int64)
        self._strides = np.append(np.cumprod(self._bin_counts[:0:-1])[::-1], 1)

    def compute_states(self, leaves: Sequence[Array], ops: ArrayOps = NUMPY_OPS) -> Array:
        """Return the state indices [batch] of observations from `Spaces.split_observations`."""
        constant = ops.convert_constant
        # In float32, rounding could move a value into the neighboring bin.
        columns = [ops.cast(flatten_rows(leaf), np.float64) for leaf in leaves]
        offsets = ops.concatenate_columns(columns) - constant(self._lows)
        positions = offsets * constant(self._bins_per_unit)
        positions = ops.clip(positions, constant(self._first_bins), constant(self._last_bins))
        return (ops.cast(positions, np.int64) * constant(self._strides)).sum(1)

    def compute_bin_centers(self, states: np.ndarray) -> np.ndarray:
        """Return the center [state, scalar] of the cell of each of `states`."""
        bins = states[:, None] // self._strides % self._bin_counts
        return self._lows + (bins + 0.5) / self._bins_per_unit
