"""Breadth-first searches over the transition graph of a finite MDP."""

import numpy as np
from numba import njit

from dqn.core.spaces import Masks
from dqn.mdp.model import FiniteMDP


def find_reachable_states(model: FiniteMDP) -> np.ndarray:
    """Return the states in which an agent may have to act, in ascending order."""
    states, actions, outcomes = np.nonzero((model.probabilities > 0) & ~model.terminated)
    reachable_states, _ = _search_breadth_first(
        sources=states,
        targets=model.next_states[states, actions, outcomes],
        roots=np.flatnonzero(model.start_probabilities),
        node_count=model.num_states,
    )
    return np.sort(reachable_states)


def find_paths_to_termination(
    model: FiniteMDP, action_masks: Masks = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the states from which an episode can terminate, and an action for each of them.

    The states are sorted by their distance to termination, and each action is the first of a
    shortest path. Paths use only the actions that `action_masks` [state, action] allows.
    """
    is_edge = model.probabilities > 0
    if action_masks is not None:
        is_edge &= action_masks[:, :, None]
    edges = np.nonzero(is_edge)
    states, actions, _ = edges
    terminal_node = model.num_states  # an additional node that every termination leads to
    next_nodes = np.where(model.terminated[edges], terminal_node, model.next_states[edges])
    nodes, parent_edges = _search_breadth_first(
        sources=next_nodes,
        targets=states,
        roots=np.array([terminal_node]),
        node_count=model.num_states + 1,
    )
    return nodes[1:], actions[parent_edges[1:]]


def _search_breadth_first(
    sources: np.ndarray, targets: np.ndarray, roots: np.ndarray, node_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the visited nodes in order, and the index of the edge that led to each of them.

    Edge i leads from `sources[i]` to `targets[i]`.
    """
    edges_by_source = np.argsort(sources, kind="stable")
    edge_offsets = np.searchsorted(sources[edges_by_source], np.arange(node_count + 1))
    queue = np.empty(node_count, np.int64)
    queue[: len(roots)] = roots
    is_visited = np.zeros(node_count, np.bool_)
    is_visited[roots] = True
    parent_edges = np.zeros(node_count, np.int64)
    visited_count = _expand_queue(
        edge_offsets,
        edges_by_source,
        np.ascontiguousarray(targets),
        is_visited,
        queue,
        parent_edges,
        len(roots),
    )
    return queue[:visited_count], parent_edges[:visited_count]


@njit(cache=True)
def _expand_queue(
    edge_offsets: np.ndarray,
    edges_by_source: np.ndarray,
    targets: np.ndarray,
    is_visited: np.ndarray,
    queue: np.ndarray,
    parent_edges: np.ndarray,
    queue_length: int,
) -> int:
    """Append the unvisited successors of every node in `queue`, and return its final length."""
    queue_index = 0
    while queue_index < queue_length:
        node = queue[queue_index]
        for position in range(edge_offsets[node], edge_offsets[node + 1]):
            edge = edges_by_source[position]
            if not is_visited[targets[edge]]:
                is_visited[targets[edge]] = True
                queue[queue_length] = targets[edge]
                parent_edges[queue_length] = edge
                queue_length += 1
        queue_index += 1
    return queue_length
