"""Proportional sampling: with a sum tree on the CPU, and with prefix sums on a GPU."""

import numpy as np
import torch
from numba import njit
from torch import Tensor


class SumTree:
    """A binary tree in which node i is the sum of nodes 2i and 2i + 1. The leaves are `priorities`.

    A parent is always recomputed from its children, in float64, so no rounding error accumulates.
    """

    def __init__(self, capacity: int) -> None:
        leaf_count = 1 << (capacity - 1).bit_length()
        self._nodes = np.zeros(2 * leaf_count)
        self.priorities = torch.from_numpy(self._nodes[leaf_count:])

    def set_priorities(self, slots: Tensor, priorities: Tensor) -> None:
        """Set the priorities of `slots`. A repeated slot gets the maximum of its priorities."""
        _set_leaves(self._nodes, slots.numpy(), priorities.numpy())

    def find_slots(self, fractions: Tensor) -> Tensor:
        """Return the slots at which the cumulative priority exceeds `fractions` of the total."""
        return torch.from_numpy(_find_leaves(self._nodes, fractions.numpy()))


class PrefixSumIndex:
    """The interface of `SumTree` in a few large GPU kernels, where a tree would launch dozens."""

    def __init__(self, capacity: int, device: torch.device) -> None:
        self.priorities = torch.zeros(capacity, dtype=torch.float64, device=device)

    def set_priorities(self, slots: Tensor, priorities: Tensor) -> None:
        self.priorities.scatter_reduce_(0, slots, priorities, "amax", include_self=False)

    def find_slots(self, fractions: Tensor) -> Tensor:
        # A GPU adds in a nondeterministic order, so only integer sums are reproducible.
        scale = 2**61 / len(self.priorities) / self.priorities.max()
        prefix_sums = (self.priorities * scale).ceil_().long().cumsum(0)
        total = prefix_sums[-1]
        thresholds = (fractions * total).long().minimum(total - 1)
        return torch.searchsorted(prefix_sums, thresholds, right=True)


@njit(cache=True, boundscheck=True)
def _set_leaves(nodes: np.ndarray, slots: np.ndarray, priorities: np.ndarray) -> None:
    first_leaf = len(nodes) // 2
    for slot in slots:
        nodes[first_leaf + slot] = 0
    for i in range(len(slots)):
        node = first_leaf + slots[i]
        nodes[node] = max(nodes[node], priorities[i])
        while node > 1:
            node //= 2
            nodes[node] = nodes[2 * node] + nodes[2 * node + 1]


@njit(cache=True)
def _find_leaves(nodes: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    first_leaf = len(nodes) // 2
    slots = np.empty(len(fractions), np.int64)
    for i in range(len(fractions)):
        node = 1
        remainder = fractions[i] * nodes[1]
        while node < first_leaf:
            node *= 2
            # The second condition keeps a rounding error from selecting an empty slot.
            if remainder >= nodes[node] and nodes[node + 1] > 0:
                remainder -= nodes[node]
                node += 1
        slots[i] = node - first_leaf
    return slots
