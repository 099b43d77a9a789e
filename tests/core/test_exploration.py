"""Epsilon-greedy, softmax and persistent exploration."""

import numpy as np
import pytest
from gymnasium.spaces import Discrete

from dqn.core.action_selection import compute_expected_q, sample_actions
from dqn.core.agent import AgentContext
from dqn.core.rng import create_rng_state
from dqn.core.spaces import Spaces
from tabular.settings import TDSettings
from tabular.td import TDAgent
from tests.helpers import create_seed

NUM_ENVS = 4000


@pytest.mark.parametrize(
    ("q_values", "epsilon", "temperature", "probabilities"),
    [
        ([0, 0, 0, 0], 0.0, 0.0, [0.25, 0.25, 0.25, 0.25]),
        ([1, 3, -2, 3], 0.0, 0.0, [0, 0.5, 0, 0.5]),
        ([2, 2, 5, 1], 0.4, 0.0, [0.1, 0.1, 0.7, 0.1]),
        (5000 + 2 * np.log([1, 2, 3, 4]), 0.0, 2.0, [0.1, 0.2, 0.3, 0.4]),
    ],
)
def test_sampled_actions_and_expected_q_match_exact_probabilities(
    q_values, epsilon, temperature, probabilities
):
    table = np.array([q_values], float)
    rows = np.zeros(40_000, np.int64)
    actions = sample_actions(table, rows, epsilon, temperature, create_rng_state(create_seed()))
    assert np.bincount(actions, minlength=4) / len(rows) == pytest.approx(probabilities, abs=0.01)
    expected_q = compute_expected_q(table, 0, epsilon, temperature, None, 0)
    assert expected_q == pytest.approx(np.dot(probabilities, q_values), abs=1e-9)


def create_persistent_agent(num_actions, **settings):
    spaces = Spaces(Discrete(1), Discrete(num_actions))
    context = AgentContext(spaces, NUM_ENVS, total_steps=10**6)
    return TDAgent(TDSettings(exploration="persistent", **settings), context)


def test_persistent_exploration_repeats_random_actions_and_respects_masks():
    agent = create_persistent_agent(num_actions=1000, epsilon=0.5)
    agent.table[0, 0] = 1
    states = np.zeros(NUM_ENVS, np.int64)
    first, second, third = (agent.act(states) for _ in range(3))
    is_exploring = first > 0
    assert is_exploring.mean() == pytest.approx(0.5, abs=0.03)

    # Under a Zipf distribution with exponent 2, P(duration = n) is 6 / (pi * n) ** 2.
    longer_than_one = 1 - 6 / np.pi**2
    longer_than_two = longer_than_one - 6 / (2 * np.pi) ** 2
    assert (second == first)[is_exploring].mean() == pytest.approx(longer_than_one, abs=0.03)
    assert (third == first)[is_exploring].mean() == pytest.approx(longer_than_two, abs=0.03)

    masks = np.tile(np.arange(1000) < 2, (NUM_ENVS, 1))
    assert agent.act(states, masks).max() == 1


def test_persistent_exploration_preserves_softmax_policy():
    agent = create_persistent_agent(num_actions=2, temperature=1.0)
    agent.table[0, 1] = np.log(3)
    assert agent.act(np.zeros(NUM_ENVS, np.int64)).mean() == pytest.approx(0.75, abs=0.03)
