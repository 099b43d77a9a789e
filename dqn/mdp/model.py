"""A finite Markov decision process (MDP), stored as arrays."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

type Outcome = tuple[float, int, float, bool]  # probability, next state, reward, terminated
type TransitionTable = Mapping[int, Mapping[int, Sequence[Outcome]]]  # Gymnasium's P[state][action]

_PADDING_OUTCOME = (0.0, 0, 0.0, False)


class FiniteMDP(NamedTuple):
    """The complete dynamics of an environment with finitely many states.

    All fields but the last are [state, action, outcome]. Unused outcomes have probability 0.
    """

    probabilities: np.ndarray
    next_states: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    start_probabilities: np.ndarray  # [state]

    @property
    def num_states(self) -> int:
        return self.rewards.shape[0]

    @property
    def num_actions(self) -> int:
        return self.rewards.shape[1]


def convert_table_to_model(table: TransitionTable, start_probabilities: np.ndarray) -> FiniteMDP:
    """Return the model whose outcomes are listed in `table[state][action]`."""
    shape = (len(table), len(table[0]))
    outcome_lists = [list(table[state][action]) for state, action in np.ndindex(shape)]
    max_outcome_count = max(map(len, outcome_lists))
    for outcomes in outcome_lists:
        outcomes += [_PADDING_OUTCOME] * (max_outcome_count - len(outcomes))
    array = np.array(outcome_lists, np.float64).reshape(*shape, max_outcome_count, -1)
    probabilities, next_states, rewards, terminated = np.moveaxis(array, -1, 0)
    return FiniteMDP(
        probabilities=probabilities.copy(),
        next_states=next_states.astype(np.int64),
        rewards=rewards.copy(),
        terminated=terminated.astype(np.bool_),
        start_probabilities=np.array(start_probabilities, np.float64),
    )


def convert_model_to_table(model: FiniteMDP) -> dict[int, dict[int, list[Outcome]]]:
    """Return the outcomes of `model` as lists in `table[state][action]`."""
    arrays = (model.probabilities, model.next_states, model.rewards, model.terminated)
    fields = [array.tolist() for array in arrays]
    return {
        state: {
            action: list(zip(*(field[state][action] for field in fields), strict=True))
            for action in range(model.num_actions)
        }
        for state in range(model.num_states)
    }


def restrict_actions(model: FiniteMDP, action_masks: np.ndarray) -> FiniteMDP:
    """Return a model in which every masked action is a copy of the state's first allowed action.

    Its optimal values are those of the masked task, so solvers need no support for masks.
    `action_masks` is [state, action].
    """
    first_allowed_actions = action_masks.argmax(axis=1, keepdims=True)
    source_actions = np.where(action_masks, np.arange(model.num_actions), first_allowed_actions)
    indices = source_actions[:, :, None]
    return model._replace(
        probabilities=np.take_along_axis(model.probabilities, indices, axis=1),
        next_states=np.take_along_axis(model.next_states, indices, axis=1),
        rewards=np.take_along_axis(model.rewards, indices, axis=1),
        terminated=np.take_along_axis(model.terminated, indices, axis=1),
    )
