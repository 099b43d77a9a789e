"""Value iteration and the random agent."""

import pytest


def test_each_slow_sweep_propagates_values_by_one_cell(train):
    table = train("value_iteration", "cliff", total_steps=2, agent__slow_sweeps=2).agent.q_table()
    assert table.max(axis=1)[[11, 10, 5, 0]].tolist() == [-1, -2, -2, -2]
    assert table[10, 2] == -101


def test_random_agent_acts_randomly_during_evaluation(train):
    summary = train("random", "frozenlake", total_steps=10, eval__episodes=100_000).summary
    assert summary["exact_return"] == pytest.approx(0.0139, abs=1e-4)
    assert summary["eval_return"] == pytest.approx(0.0139, abs=2e-3)
