"""The learned model with which Dyna (Sutton, 1990) plans."""

import numpy as np
from numba import njit

from dqn.core.rng import draw_uniform
from dqn.core.state import SavedState, State, Stateful
from tabular.update import Transitions

# The outcomes of a state-action pair form a linked list, in which "link" is the index of the next
# outcome. Index 0 is unused, so that a link of 0 ends a list.
_PAIR_DTYPE = np.dtype([("link", "i8"), ("count", "i8")])
_OUTCOME_DTYPE = np.dtype(
    [("link", "i8"), ("state", "i8"), ("terminated", "i8"), ("count", "i8"), ("reward", "f8")]
)
_INITIAL_OUTCOME_CAPACITY = 64
MODEL_ELEMENTS_PER_PAIR = 4  # two in `_pairs` and two in `_visited_pairs`


class LearnedModel(Stateful):
    """The empirical distribution of the outcomes of each state-action pair.

    Sutton and Barto's Dyna-Q stores only the last outcome. That is equivalent in a deterministic
    environment, and wrong in a stochastic one such as FrozenLake.
    """

    def __init__(self, num_states: int, num_actions: int) -> None:
        self._pairs = np.zeros((num_states, num_actions), _PAIR_DTYPE)
        self._visited_pairs = np.zeros((num_states * num_actions, 2), np.int64)
        self._outcomes = np.zeros(_INITIAL_OUTCOME_CAPACITY, _OUTCOME_DTYPE)
        self._visited_pair_count = 0
        self._outcome_count = 1

    @property
    def memory_bytes(self) -> int:
        return self._pairs.nbytes + self._visited_pairs.nbytes + self._outcomes.nbytes

    def add_transitions(self, transitions: Transitions) -> None:
        """Count the outcomes of real `transitions`."""
        states, actions, rewards, terminated, _, next_states = transitions
        while self._outcome_count + len(states) > len(self._outcomes):
            self._outcomes = np.concatenate([self._outcomes, np.zeros_like(self._outcomes)])
        self._visited_pair_count, self._outcome_count = _count_outcomes(
            self._pairs,
            self._visited_pairs,
            self._outcomes,
            self._visited_pair_count,
            self._outcome_count,
            states,
            actions,
            rewards,
            terminated,
            next_states,
        )

    def sample_transitions(self, count: int, rng_state: np.ndarray) -> Transitions:
        """Return `count` simulated transitions from uniformly drawn visited pairs."""
        return _sample_transitions(
            self._pairs,
            self._visited_pairs,
            self._outcomes,
            self._visited_pair_count,
            count,
            rng_state,
        )

    def get_state(self) -> State:
        return {
            "pairs": self._pairs,
            "visited_pairs": self._visited_pairs,
            "outcomes": self._outcomes,
            "visited_pair_count": self._visited_pair_count,
            "outcome_count": self._outcome_count,
        }

    def set_state(self, state: SavedState) -> None:
        state.restore("pairs", self._pairs)
        state.restore("visited_pairs", self._visited_pairs)
        self._outcomes = state["outcomes"]  # its length grows during training
        self._visited_pair_count = state["visited_pair_count"]
        self._outcome_count = state["outcome_count"]


@njit(cache=True, boundscheck=True)
def _count_outcomes(
    pairs: np.ndarray,
    visited_pairs: np.ndarray,
    outcomes: np.ndarray,
    visited_pair_count: int,
    outcome_count: int,
    states: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    next_states: np.ndarray,
) -> tuple[int, int]:
    """Update the counts and mean rewards. Return the new `visited_pair_count, outcome_count`."""
    for row in range(len(states)):
        pair = pairs[states[row], actions[row]]
        if pair["count"] == 0:
            visited_pairs[visited_pair_count, 0] = states[row]
            visited_pairs[visited_pair_count, 1] = actions[row]
            visited_pair_count += 1
        pair["count"] += 1

        index = pair["link"]
        while index and not (
            outcomes[index]["state"] == next_states[row]
            and outcomes[index]["terminated"] == terminated[row]
        ):
            index = outcomes[index]["link"]
        if index == 0:  # a new outcome becomes the head of the list
            index = outcome_count
            outcome_count += 1
            outcomes[index]["state"] = next_states[row]
            outcomes[index]["terminated"] = terminated[row]
            outcomes[index]["link"] = pair["link"]
            pair["link"] = index
        outcome = outcomes[index]
        outcome["count"] += 1
        outcome["reward"] += (rewards[row] - outcome["reward"]) / outcome["count"]
    return visited_pair_count, outcome_count


@njit(cache=True, boundscheck=True)
def _sample_transitions(
    pairs: np.ndarray,
    visited_pairs: np.ndarray,
    outcomes: np.ndarray,
    visited_pair_count: int,
    count: int,
    rng_state: np.ndarray,
) -> Transitions:
    states = np.empty(count, np.int64)
    actions = np.empty(count, np.int64)
    rewards = np.empty(count, np.float64)
    terminated = np.empty(count, np.bool_)
    truncated = np.zeros(count, np.bool_)
    next_states = np.empty(count, np.int64)
    for row in range(count):
        pair_index = int(draw_uniform(rng_state) * visited_pair_count)
        states[row] = visited_pairs[pair_index, 0]
        actions[row] = visited_pairs[pair_index, 1]
        pair = pairs[states[row], actions[row]]
        visit_index = int(draw_uniform(rng_state) * pair["count"])
        outcome = outcomes[pair["link"]]
        while visit_index >= outcome["count"]:
            visit_index -= outcome["count"]
            outcome = outcomes[outcome["link"]]
        rewards[row] = outcome["reward"]
        terminated[row] = outcome["terminated"]
        next_states[row] = outcome["state"]
    return states, actions, rewards, terminated, truncated, next_states
