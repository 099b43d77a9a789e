"""Computing the Q-table of a tabular agent, or of any agent with a finite observation space."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Tuple

from dqn.core.agent import Agent
from dqn.core.array_ops import flatten_rows
from dqn.core.capabilities import Tabular
from dqn.core.discretizer import Discretizer
from dqn.core.spaces import Observations
from dqn.core.wrapper_state import ObservationNormalization
from dqn.utils.errors import UsageError

if TYPE_CHECKING:
    import pandas as pd

MAX_TABLE_SIZE = 10**8
STATES_PER_BATCH = 4096


def get_discretizer(agent: Agent) -> Discretizer:
    """Return the mapping from observations to the rows of `compute_q_table(agent)`."""
    if isinstance(agent, Tabular):
        return agent.get_discretizer()
    if agent.spaces.observation_kind != "discrete":
        raise UsageError(
            f"This agent has no Q-table, since its observations are {agent.spaces.observation}. "
            "A built-in network can be exported as .onnx."
        )
    return agent.spaces.discretizer


def compute_q_table(agent: Agent) -> np.ndarray:
    """Return the Q-values [state, action], in the state order of `get_discretizer(agent)`."""
    discretizer = get_discretizer(agent)
    table_size = discretizer.num_states * agent.spaces.num_actions
    if table_size > MAX_TABLE_SIZE:
        raise UsageError(
            f"This Q-table has {table_size:,} values, more than the limit of {MAX_TABLE_SIZE:,}."
        )
    if agent.spaces.observation_kind != "discrete":
        return agent.state_dict()["table"]  # a bin center may not be a valid observation

    q_value_batches = []
    for start in range(0, discretizer.num_states, STATES_PER_BATCH):
        states = np.arange(start, min(start + STATES_PER_BATCH, discretizer.num_states))
        scalars = discretizer.compute_bin_centers(states).astype(np.int64)
        observations = _assemble_observations(agent.spaces.observation, iter(scalars.T))
        q_value_batches.append(agent.q_values(observations))
    return np.concatenate(q_value_batches)


def build_q_table_frame(
    agent: Agent, normalization: ObservationNormalization | None
) -> "pd.DataFrame":
    """Return a row for each state: its observation or bin center, then each action's Q-value."""
    import pandas as pd  # slow to import

    q_table = compute_q_table(agent)
    spaces = agent.spaces
    bin_centers = get_discretizer(agent).compute_bin_centers(np.arange(len(q_table)))
    if normalization is not None:  # the table's bins are over normalized observations
        observations = bin_centers.reshape(-1, *(spaces.observation.shape or ()))
        bin_centers = flatten_rows(observations * normalization.std + normalization.mean)
    scalar_spaces = [
        leaf for leaf in spaces.leaf_spaces for _ in range(math.prod(leaf.shape or ()))
    ]

    columns = {}
    for index, (space, values) in enumerate(zip(scalar_spaces, bin_centers.T, strict=True)):
        name = f"observation_{index}" if len(scalar_spaces) > 1 else "observation"
        columns[name] = values if isinstance(space, Box) else values.astype(np.int64)
    actions = spaces.decode_actions(np.arange(spaces.num_actions))
    for action, q_values in zip(actions, q_table.T, strict=True):
        columns["q_" + "_".join(map(str, action.ravel()))] = q_values
    return pd.DataFrame(columns)


def _assemble_observations(space: Space[Any], columns: Iterator[np.ndarray]) -> Observations:
    """Return a batch of `space`, consuming one of `columns` for each scalar of an observation."""
    if isinstance(space, Dict):
        return {key: _assemble_observations(subspace, columns) for key, subspace in space.items()}
    if isinstance(space, Tuple):
        return tuple(_assemble_observations(subspace, columns) for subspace in space)
    shape = space.shape or ()
    leaf_columns = [next(columns) for _ in range(math.prod(shape))]
    return np.stack(leaf_columns, axis=1).reshape(-1, *shape)
