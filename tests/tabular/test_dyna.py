"""Dyna's learned model."""

import numpy as np
import pytest

from dqn.core.rng import create_rng_state
from tabular.dyna import LearnedModel
from tests.helpers import create_seed, create_step


def test_model_samples_pairs_uniformly_and_outcomes_by_frequency():
    transitions = [(4, 2, 1, 5, False, False), (4, 2, 3, 5, False, True), (4, 2, 7, 5, True, False)]
    step = create_step(*transitions * 40, (0, 1, -1, 6, False, False))
    model = LearnedModel(num_states=7, num_actions=3)
    model.add_transitions(step[:6])
    samples = model.sample_transitions(30_000, create_rng_state(create_seed()))
    rows, counts = np.unique(np.column_stack(samples).round(6), axis=0, return_counts=True)
    # The columns are state, action, mean reward, terminated, truncated and next state.
    assert rows.tolist() == [[0, 1, -1, 0, 0, 6], [4, 2, 2, 0, 0, 5], [4, 2, 7, 1, 0, 5]]
    assert counts / 30_000 == pytest.approx([1 / 2, 1 / 3, 1 / 6], abs=0.01)


def test_dyna_plans_only_with_visited_pairs(train):
    agent = train("dyna_q", "maze", total_steps=5).agent
    assert np.count_nonzero(agent.q_table()) <= 5
