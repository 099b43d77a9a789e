"""The exact metrics that a run logs for an environment with a known model."""

import numpy as np
import pytest

from tests.helpers import read_curve


def test_exact_metrics_match_analytic_values(train):
    """After one sweep, each Q-value equals its reward. At S, Q* is 0.8 for right and else 0.7."""
    env = {"name": "grid", "layout": ["S.G#."], "step_cost": 0.1}
    run = train("value_iteration", env, total_steps=1, agent__slow_sweeps=1)
    errors = [-0.8, -0.9, -0.8, -0.8, -0.9, 0, -0.9, -0.8]  # up, right, down, left in two cells
    assert read_curve(run, "exact/q_error") == {1: pytest.approx(np.mean(errors))}
    assert read_curve(run, "exact/q_abs_error") == {1: pytest.approx(-np.mean(errors))}
    assert read_curve(run, "exact/optimal_action_share") == {1: 0.5}
    assert read_curve(run, "exact/return") == {1: pytest.approx(-100)}


def test_exact_metrics_on_masked_taxi_use_only_allowed_actions(train):
    run = train("q_learning", "taxi", env__action_masks=True, pictures=True)
    assert run.summary["exact_return"] == pytest.approx(7.93)
    assert list(read_curve(run, "exact/q_abs_error").values())[-1] < 0.01

    summary = train(
        "random", "taxi", env__action_masks=True, total_steps=16, eval__episodes=2000
    ).summary
    assert summary["exact_return"] > -200  # an illegal action would cost 10
    assert summary["eval_return"] == pytest.approx(summary["exact_return"], abs=3)
