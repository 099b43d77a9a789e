"""Comparing the policies of the best Q-table and the best Q-network."""

import sys
from pathlib import Path

import numpy as np
import pytest

import dqn
from dqn.comparison.policy_comparison import compute_disagreement, compute_q_errors
from dqn.config.resolve import resolve_config
from dqn.mdp.exact_evaluation import ExactEvaluator

UP, RIGHT, DOWN, LEFT = range(4)
GRID_LAYOUT = ["S.", ".G"]


def test_disagreement_matches_computed_regrets(train):
    _, env_spec = resolve_config({"env": "grid", "env.layout": GRID_LAYOUT})
    policies = {"first": [RIGHT, DOWN, RIGHT, UP], "second": [DOWN, LEFT, RIGHT, RIGHT]}
    evaluators = {}
    for label, actions in policies.items():
        agent = train("sarsa", "grid", env__layout=GRID_LAYOUT, total_steps=1).agent
        agent.table[:] = np.eye(4)[actions]
        evaluators[label] = ExactEvaluator(agent, env_spec.model, env_spec.horizon, 1.0, None)

    result = compute_disagreement(evaluators, env_spec.layout)
    assert (result.reachable_count, result.differing_count, result.tie_count) == (3, 2, 1)
    worst_state = result.states[0]
    assert worst_state.description == "row 1, column 2"
    assert worst_state.action_names == ["down", "left"]
    # Returning to the start cell adds two steps that cost 0.04 each.
    assert worst_state.regrets == [0, pytest.approx(0.08)]
    assert [state.is_tie for state in result.states] == [False, True]


def test_q_errors_separate_greedy_actions_from_the_others(train):
    _, env_spec = resolve_config({"env": "grid", "env.layout": GRID_LAYOUT})
    agent = train("sarsa", "grid", env__layout=GRID_LAYOUT, total_steps=1).agent
    evaluator = ExactEvaluator(agent, env_spec.model, env_spec.horizon, 1.0, None)
    q_star = evaluator.fixed_point_q_values
    agent.table[:] = q_star - 5
    agent.table[np.arange(4), q_star.argmax(axis=1)] += 4
    assert compute_q_errors(evaluator) == pytest.approx((1, 5))


def test_custom_tabular_agent_is_compared_with_network_only_if_allowed(train, monkeypatch):
    Path("my_table.py").write_text("from tabular.td import TDAgent\nclass MyTable(TDAgent): ...\n")
    monkeypatch.setattr("dqn.core.registry._registered_classes", {})
    overrides = {"env__layout": GRID_LAYOUT, "total_steps": 256, "eval__episodes": 1}
    train("my_table:MyTable", "grid", **overrides)
    train("dqn", "grid", agent__learning_starts=128, log_interval=256, **overrides)
    monkeypatch.setattr("dqn.core.registry._registered_classes", {})
    del sys.modules["my_table"]

    dqn.compare("runs", "report.html")
    assert "my_table" not in sys.modules
    assert "allow=my_table" in Path("report.html").read_text()
    assert "the table and the network disagree" not in Path("report.html").read_text()

    dqn.compare("runs", "report.html", allow="my_table")
    assert "the table and the network disagree" in Path("report.html").read_text()
    del sys.modules["my_table"]
