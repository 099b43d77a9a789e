"""The dynamics of grid worlds, and the Gymnasium ids of `dqn.worlds`."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import dqn
from dqn.envs.builtin.grid import GridWorld
from dqn.mdp.model import convert_table_to_model

UP, RIGHT, DOWN, LEFT = range(4)


def test_start_without_path_to_exit_is_rejected():
    with pytest.raises(dqn.UsageError, match="start in row 1, column 4"):
        GridWorld(layout=["GS#S"])


def test_transition_table_matches_expected_outcomes():
    layout = ["S.#", ".CG", "..X"]
    table = GridWorld(layout=layout, step_cost=0.5, cliff_cost=7, exits={"x": -3}).P
    assert table[0][UP] == table[0][LEFT] == [(1, 0, -0.5, False)]
    assert table[1][RIGHT] == [(1, 1, -0.5, False)]  # blocked by a wall
    assert table[1][DOWN] == [(1, 4, -7.5, True)]
    assert table[7][RIGHT] == [(1, 8, -3.5, True)]
    slippery_table = GridWorld(layout=layout, slip=0.2, step_cost=0).P
    assert slippery_table[3][UP] == [(0.8, 0, 0, False), (0.1, 4, -4, True), (0.1, 3, 0, False)]


def test_sampled_transitions_follow_model():
    env = GridWorld(layout=["...", ".S.", "..G"], slip=0.3)
    env.reset(seed=0)
    next_states = []
    for _ in range(4000):
        env.reset()
        next_states.append(env.step(RIGHT)[0])
    frequencies = np.bincount(next_states, minlength=9) / 4000
    assert frequencies == pytest.approx([0, 0.15, 0, 0, 0, 0.7, 0, 0.15, 0], abs=0.025)
    np.testing.assert_equal(convert_table_to_model(env.P, env.initial_state_distrib), env.model)


@pytest.mark.parametrize(
    ("slip", "expected_states"),
    [
        (0, [4, 3, 4, 0, 1, 4, 3, 4, 3, 4, 3, 4, 0, 1, 0, 1]),
        (0.5, [4, 3, 4, 0, 0, 3, 3, 3, 0, 0, 1, 1, 4, 4, 0, 3]),
    ],
)
def test_seeded_trajectories_are_pinned(slip, expected_states):
    env = GridWorld(layout=["SSG", "SSG"], slip=slip)
    states = [env.reset(seed=0)[0]]
    while len(states) < 16:
        state, _, terminated, _, _ = env.step(RIGHT)
        states.append(env.reset()[0] if terminated else state)
    assert states == expected_states


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "kwargs"),
    [
        ("Maze", {}),
        ("Cliff", {"slip": 0.1}),
        ("Grid", {"layout": ["S.", "SG"]}),
        ("MaximizationBias", {}),
    ],
)
def test_registered_envs_pass_gymnasium_env_checker(name, kwargs):
    env = gym.make(f"dqn.worlds:dqn/{name}-v0", **kwargs)
    check_env(env.unwrapped)
    assert env.spec.namespace == "dqn"


def test_catalog_grids_have_expected_optimal_returns(train):
    maze_summary = train("value_iteration", "maze").summary
    assert maze_summary["exact_return"] == pytest.approx(1 - 9 * 0.04)
    assert maze_summary["optimal_return"] == pytest.approx(1 - 9 * 0.04)
    cliff_summary = train("value_iteration", "cliff").summary
    assert cliff_summary["exact_return"] == cliff_summary["eval_return"] == -7
    corridor_summary = train("value_iteration", "maze", env__layout=f"S{'.' * 48}G").summary
    assert corridor_summary["exact_return"] == pytest.approx(1 - 49 * 0.04)
    assert gym.make("dqn.worlds:dqn/Maze-v0").observation_space.n == 30
