"""The returns that the general defaults reach on environments in their own units."""

import math
import tempfile
from collections.abc import Callable
from functools import partial
from statistics import mean, pstdev, variance
from typing import Any

import gymnasium as gym
import numpy as np

import dqn
from benchmarks.extensions import FINAL_EVALUATION_ONLY
from benchmarks.harness import SeedSelector, train_in_process
from benchmarks.output import print_pass_count, print_row
from benchmarks.user_envs import INVENTORY_OPTIMAL_RETURN, BsuiteEnv, ChangeUnits, InventoryEnv

UNIT_AGENTS = ("dqn", "fast_dqn", "rainbow", "iqn", "munchausen_dqn", "pqn")
UNIT_TASKS: dict[str, Callable[[], gym.Env[Any, Any]]] = {
    "CartPole": partial(gym.make, "CartPole-v1"),
    "Inventory": InventoryEnv,
    "Catch": partial(BsuiteEnv, "catch/0"),
}
UNIT_STEPS = 30_000
REWARD_SCALES = np.geomspace(1e-4, 1e4, 10).tolist()  # by seed
BSUITE_SETTINGS_PER_SCALE = 4
BSUITE_SCALES = (0.001, 0.03, 1.0, 30.0, 1000.0)
CLIFF_MAPS = {
    "the manual's map": ["...#.G", ".#...X", "S..C.."],
    "a cliff of four cells": ["......", "......", "SCCCCG"],
}
CARTPOLE_SOLVED_RETURN = 475


def benchmark_units(select_seeds: SeedSelector) -> None:
    """mean returns in the original units, and with scaled rewards and affine observations"""
    evaluation = {"episodes": 20, "interval": 10**9}
    train = partial(train_in_process, total_steps=UNIT_STEPS, eval=evaluation, checkpoints=False)
    for task_name, create_env in UNIT_TASKS.items():
        for agent_name in UNIT_AGENTS:
            seeds = select_seeds(len(REWARD_SCALES))
            original = [result["eval_return"] for result in train(seeds, agent_name, create_env)]
            changed = []
            for seed in seeds:
                factory = partial(_create_env_in_other_units, create_env, seed)
                [result] = train([seed], agent_name, factory)
                changed.append(result["eval_return"] / REWARD_SCALES[seed])
            error = _compute_difference_error(original, changed)
            print_row(
                f"{agent_name}, {task_name}",
                f"{mean(original):.4g} original, {mean(changed):.4g} in other units; "
                f"standard error of the difference {error:.2g}",
            )


def _compute_difference_error(first: list[float], second: list[float]) -> float:
    """Return the standard error of the difference of two means, or 0 for a single seed."""
    if len(first) < 2:
        return 0.0
    return math.sqrt(variance(first) / len(first) + variance(second) / len(second))


def benchmark_bsuite_scale(select_seeds: SeedSelector) -> None:
    """fast_dqn's score on bsuite's catch and cartpole, and on their reward scale experiments"""
    seeds = select_seeds(BSUITE_SETTINGS_PER_SCALE)
    for task_name in ("catch", "cartpole"):
        scores = []
        for index, scale in enumerate(BSUITE_SCALES):
            bsuite_id = f"{task_name}_scale/{index * BSUITE_SETTINGS_PER_SCALE}"
            scores.append(mean(_score_bsuite_run(bsuite_id, scale, seed) for seed in seeds))
        # bsuite penalizes the spread between the scales. At the scale 1 the task is the plain one.
        scale_score = mean(scores) - pstdev(scores) / 2
        texts = ", ".join(f"{score:.3f}" for score in scores)
        plain_score = scores[BSUITE_SCALES.index(1)]
        print_row(task_name, f"plain {plain_score:.3f}, scaled {scale_score:.3f} ({texts})")


def benchmark_inventory(select_seeds: SeedSelector) -> None:
    """inventory control in units and euros, as a fraction of the optimal return"""
    evaluation = {"episodes": 500, "interval": 10**9}
    for agent_name in ("dqn", "fast_dqn", "rainbow", "pqn"):
        results = train_in_process(select_seeds(5), agent_name, InventoryEnv, eval=evaluation)
        fractions = [result["eval_return"] / INVENTORY_OPTIMAL_RETURN for result in results]
        print_row(agent_name, ", ".join(f"{fraction:.1%}" for fraction in fractions))


def benchmark_costly_cliff(select_seeds: SeedSelector) -> None:
    """dqn on slippery grids whose cliff costs 2,500 times as much as a step"""
    for label, layout in CLIFF_MAPS.items():
        env = {"name": "grid", "layout": layout, "slip": 0.2, "cliff_cost": 100}
        results = train_in_process(select_seeds(10), "dqn", env)
        regrets = [result["optimal_return"] - result["exact_return"] for result in results]
        print_pass_count(f"optimal on {label}", [regret < 1e-6 for regret in regrets])


def benchmark_minigrid(select_seeds: SeedSelector) -> None:
    """final returns on two MiniGrid tasks (minutes per seed)"""
    for agent_name, task_name in (("fast_dqn", "Empty"), ("fast_dqn", "DoorKey"), ("dqn", "Empty")):
        env = {"name": f"minigrid:MiniGrid-{task_name}-5x5-v0", "observation_keys": ["image"]}
        results = train_in_process(select_seeds(5), agent_name, env, eval=FINAL_EVALUATION_ONLY)
        returns_text = ", ".join(f"{result['eval_return']:.3f}" for result in results)
        print_row(f"{agent_name}, {task_name}-5x5", returns_text)


def benchmark_extended_cartpole(select_seeds: SeedSelector) -> None:
    """default CartPole runs, extended to 400,000 steps"""
    for agent_name in ("fast_dqn", "dqn"):
        first_returns = []
        final_returns = []
        for seed in select_seeds(20):
            with tempfile.TemporaryDirectory() as directory:
                train = partial(dqn.train, progress=False, eval=FINAL_EVALUATION_ONLY)
                run = train(agent_name, "cartpole", seed=seed, run_dir=directory)
                first_returns.append(run.summary["eval_return"])
                run = train(resume=directory, total_steps=400_000)
                final_returns.append(run.summary["eval_return"])
        for stage, returns in (("default budget", first_returns), ("extended", final_returns)):
            is_solved = [value >= CARTPOLE_SOLVED_RETURN for value in returns]
            print_pass_count(f"{agent_name}, {stage} (lowest {min(returns):.0f})", is_solved)


def _create_env_in_other_units(
    create_env: Callable[[], gym.Env[Any, Any]], seed: int
) -> gym.Env[Any, Any]:
    return ChangeUnits(create_env(), REWARD_SCALES[seed], seed)


def _score_bsuite_run(bsuite_id: str, reward_scale: float, seed: int) -> float:
    """Return bsuite's score of one run, which measures the regret of all training episodes."""
    is_catch = bsuite_id.startswith("catch")
    episode_count = 10_000 if is_catch else 1000
    scaled_returns: list[float] = []
    factory = partial(BsuiteEnv, bsuite_id, scaled_returns)
    train_in_process([seed], "fast_dqn", factory, total_episodes=episode_count)
    returns = np.array(scaled_returns[:episode_count]) / reward_scale
    if is_catch:  # a random policy has a regret of 1.6 per episode
        return float(np.clip(1 - (1 - returns.mean()) / 1.6, 0, 1))
    return float(returns.mean() / 1000 + (returns.max() > 500)) / 2
