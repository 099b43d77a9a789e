"""A circular buffer of rows in a preallocated tensor."""

import numpy as np
from torch import Tensor

from dqn.core.state import SavedState, State, Stateful
from dqn.deep.device import to_pinned_tensor


class RingBuffer(Stateful):
    """Stores the latest `capacity` of the `count` appended rows. Row i is at `i % capacity`."""

    def __init__(self, data: Tensor) -> None:
        self.data = data
        self.capacity = len(data)
        self.count = 0
        self._array = data.numpy() if data.is_cpu else None  # NumPy has less overhead per copy

    def append(self, rows: np.ndarray) -> None:
        """Append `rows`, overwriting the oldest ones if the buffer is full."""
        start = self.count % self.capacity
        rows_until_wrap = self.capacity - start
        if len(rows) > rows_until_wrap:
            self.append(rows[:rows_until_wrap])
            self.append(rows[rows_until_wrap:])
            return
        end = start + len(rows)
        if self._array is not None:
            self._array[start:end] = rows
        elif len(rows):
            self.data[start:end].copy_(to_pinned_tensor(rows, self.data.device), non_blocking=True)
        self.count += len(rows)

    def get_state(self) -> State:
        return {"count": self.count, "rows": self.data[: self.count]}

    def set_state(self, state: SavedState) -> None:
        # A resumed run may have a larger capacity, but only if the saved buffer never wrapped.
        self.count = state["count"]
        state.restore("rows", self.data[: self.count])
