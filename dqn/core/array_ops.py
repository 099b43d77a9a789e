"""The array operations that observation encodings use, independent of the array library.

Training runs an encoding with the NumPy implementation here. The ONNX export traces the same code
with a torch subclass, so that the exported policy cannot differ from the trained one.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

type Array = Any  # a NumPy array, or a torch tensor during the ONNX export


class ArrayOps:
    """The operations whose names or arguments differ between NumPy and torch."""

    def convert_constant(self, constant: np.ndarray) -> Array:
        """Return a NumPy constant as the array type that this `ArrayOps` operates on."""
        return constant

    def cast(self, values: Array, dtype: type[np.generic]) -> Array:
        """Return `values` with the element type `dtype`, without a copy if they have it."""
        return values.astype(dtype, copy=False)

    def clip(self, values: Array, low: Array, high: Array) -> Array:
        """Return `values` limited to the elementwise bounds `low` and `high`."""
        return np.minimum(np.maximum(values, low), high)

    def concatenate_columns(self, blocks: Sequence[Array]) -> Array:
        """Return a new array that joins the [batch, column] `blocks` along their second axis."""
        return np.concatenate(blocks, axis=1)

    def move_axis(self, values: Array, source: int, destination: int) -> Array:
        """Return a view of `values` with the axis `source` moved to `destination`."""
        return np.moveaxis(values, source, destination)


NUMPY_OPS = ArrayOps()


def flatten_rows(values: Array) -> Array:
    """Return a batch [batch, ...] as [batch, column]."""
    return values.reshape(values.shape[0], -1)
