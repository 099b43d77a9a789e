"""Value iteration and expected returns, against analytic and published values."""

import numpy as np
import pytest

from dqn import UsageError
from dqn.envs.builtin.grid import GridWorld
from dqn.envs.gymnasium_spec import create_grid_spec, create_gymnasium_spec
from dqn.envs.settings import GridSettings, GymSettings
from dqn.mdp.graph import find_reachable_states
from dqn.mdp.model import convert_table_to_model
from dqn.mdp.solvers import compute_backup, compute_expected_return, compute_optimal_q_values

# Action 0 terminates with reward 1. Action 1 loops with reward 0.5, or with probability 0.2
# terminates with reward 0.
ONE_STATE_MODEL = convert_table_to_model(
    {0: {0: [(1.0, 0, 1.0, True)], 1: [(0.8, 0, 0.5, False), (0.2, 0, 0.0, True)]}}, np.ones(1)
)


def test_optimal_q_values_match_analytic_solution():
    assert compute_optimal_q_values(ONE_STATE_MODEL, 0.5)[0] == pytest.approx([1, 0.4 + 0.4 * 1])
    assert compute_optimal_q_values(ONE_STATE_MODEL, 1.0)[0] == pytest.approx([1, 0.4 / 0.2])


def test_expected_return_is_truncated_at_horizon():
    expected_return = compute_expected_return(ONE_STATE_MODEL, np.array([1]), horizon=3)
    assert expected_return == pytest.approx(0.4 * (1 + 0.8 + 0.64))


def test_unbounded_values_raise_usage_error():
    model = convert_table_to_model({0: {0: [(1.0, 0, 1.0, False)]}}, np.ones(1))
    with pytest.raises(UsageError, match="does not converge"):
        compute_optimal_q_values(model, gamma=1.0)


@pytest.mark.parametrize(
    ("env_id", "kwargs", "expected_return", "expected_start_value"),
    [
        ("Taxi-v4", {}, 7.93, 6.3275),
        ("Taxi-v4", {"is_rainy": True}, 3.9546, 2.2476),
        ("FrozenLake-v1", {}, 0.7402, 0.5420),
        ("FrozenLake8x8-v1", {}, 0.8630, 0.4146),
        ("CliffWalking-v1", {}, -13, -12.2479),
        ("CliffWalkingSlippery-v1", {}, -64.7092, -46.3527),
    ],
)
def test_toy_text_solutions_match_reference_values(
    env_id, kwargs, expected_return, expected_start_value
):
    spec = create_gymnasium_spec(GymSettings(env_id, kwargs))
    q_values = compute_optimal_q_values(spec.model, gamma=0.99)
    start_value = spec.model.start_probabilities @ q_values.max(axis=1)
    assert start_value == pytest.approx(expected_start_value, abs=5e-5)
    actual_return = compute_expected_return(spec.model, q_values.argmax(axis=1), spec.horizon)
    assert actual_return == pytest.approx(expected_return, abs=5e-5)


def test_four_by_three_grid_matches_russell_and_norvig():
    model = GridWorld(layout=["...G", ".#.X", "S..."], slip=0.2).model
    values = compute_optimal_q_values(model, gamma=1.0).max(axis=1)[find_reachable_states(model)]
    published_values = [0.812, 0.868, 0.918, 0.762, 0.660, 0.705, 0.655, 0.611, 0.388]
    assert values == pytest.approx(published_values, abs=6e-4)


@pytest.mark.parametrize("seed", range(12))
def test_solver_matches_synchronous_sweeps_on_random_grids(seed):
    generator = np.random.default_rng(seed)
    cells = generator.choice(list("......#XC"), (5, 6))
    cells[0, :3] = "S", ".", "G"
    slip = generator.choice([0, 0.3])
    gamma = generator.choice([0.9, 1])
    step_cost = generator.choice([0, 0.04])
    model = GridWorld(layout=list(map("".join, cells)), slip=slip, step_cost=step_cost).model
    expected_q = np.zeros((30, 4))
    for _ in range(5000):
        expected_q = compute_backup(model, expected_q.max(axis=1), gamma)
    assert compute_optimal_q_values(model, gamma) == pytest.approx(expected_q, abs=1e-6)


def test_optimal_policy_terminates_without_step_cost_or_discount():
    model = GridWorld(layout=["S..", "...", "..G"], step_cost=0).model
    policy = compute_optimal_q_values(model, gamma=1.0).argmax(axis=1)
    assert compute_expected_return(model, policy, horizon=100) == 1


def test_300_by_300_single_path_maze_is_solved_exactly():
    rows = ["." * 300, "#" * 299 + ".", "." * 300, "." + "#" * 299] * 75
    rows[0] = "S" + rows[0][1:]
    rows[-1] = "G" + rows[-1][1:]
    spec = create_grid_spec(GridSettings(layout=tuple(rows)))
    policy = compute_optimal_q_values(spec.model, gamma=1.0).argmax(axis=1)
    path_length = 150 * 299 + 299
    actual_return = compute_expected_return(spec.model, policy, spec.horizon)
    assert actual_return == pytest.approx(1 - 0.04 * path_length)
    assert sum(array.nbytes for array in spec.model) < 120 * 300 * 300
