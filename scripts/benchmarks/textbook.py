"""The results of Sutton and Barto's textbook, over many seeds.

These suites count outcomes, so they do not need an idle machine.
"""

import math
from collections import Counter
from functools import partial
from statistics import mean, median

import gymnasium as gym
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

from benchmarks.harness import Result, SeedSelector, train_in_process
from benchmarks.output import print_pass_count, print_row

TABULAR_AGENTS = (
    "q_learning",
    "sarsa",
    "expected_sarsa",
    "double_q",
    "q_lambda",
    "sarsa_lambda",
    "dyna_q",
)
TAXI_OPTIMAL_RETURN = 7.93
MAZE_OPTIMAL_RETURN = 0.64
MAX_CLIFF_PATH_LENGTH = 100  # a greedy policy with this cost or more never reaches the goal
FIRST_LAKE_SEED = 1000


def benchmark_textbook_taxi(select_seeds: SeedSelector) -> None:
    """Q-learning on Taxi with alpha 0.1, gamma 0.99 and epsilon 0.1, for 10,000 episodes"""
    settings = {"learning_rate": 0.1, "learning_rate_decay": 0, "gamma": 0.99, "epsilon": 0.1}
    results = train_in_process(
        select_seeds(100), "q_learning", "taxi", settings, num_envs=1, total_episodes=10_000
    )
    exact_returns = [result["exact_return"] for result in results]
    is_optimal = [math.isclose(value, TAXI_OPTIMAL_RETURN) for value in exact_returns]
    print_pass_count(f"final return is {TAXI_OPTIMAL_RETURN}", is_optimal)
    print_row("minimum return", f"{min(exact_returns):.3f}")


def benchmark_cliff(select_seeds: SeedSelector) -> None:
    """Q-learning learns the shortest path and SARSA a safer one (Sutton and Barto, Example 6.6)"""
    train = partial(train_in_process, select_seeds(100))
    textbook_settings = {"learning_rate": 0.5, "learning_rate_decay": 0, "gamma": 1, "epsilon": 0.1}
    variants = {
        "cliff": partial(train, env="cliff"),
        "cliff, epsilon 0": partial(train, env="cliff", agent_settings={"epsilon": 0}),
        "CliffWalking": partial(
            train,
            env="cliffwalking",
            agent_settings=textbook_settings,
            num_envs=1,
            total_episodes=500,
        ),
    }
    for label, train_variant in variants.items():
        for agent_name in ("q_learning", "sarsa"):
            results = train_variant(agent_name)
            training_return = mean(
                result["curves"]["rollout/ep_rew_mean"][-1] for result in results
            )
            text = f"{_format_path_lengths(results)}; training return {training_return:.1f}"
            print_row(f"{label}, {agent_name}", text)


def benchmark_maze(select_seeds: SeedSelector) -> None:
    """steps to solve the maze with epsilon-greedy, optimistic values, planning and a random walk"""
    steps_to_optimal = {}
    for agent_name in TABULAR_AGENTS:
        results = train_in_process(select_seeds(100), agent_name, "maze")
        steps = median(result["steps_to_optimal"] or math.inf for result in results)
        episodes = median(map(_count_episodes_to_optimal, results))
        optimal_count = sum(
            math.isclose(result["exact_return"], MAZE_OPTIMAL_RETURN) for result in results
        )
        print_row(
            f"{agent_name}, first optimal after",
            f"{episodes:g} episodes, {steps:g} steps; optimal at the end on {optimal_count} seeds",
        )
        steps_to_optimal[agent_name] = steps
    step_ratio = steps_to_optimal["q_learning"] / steps_to_optimal["dyna_q"]
    print_row("environment steps, q_learning / dyna_q", f"{step_ratio:.1f}x")

    optimistic_settings = {"epsilon": 0, "initial_value": 1}
    results = train_in_process(select_seeds(100), "q_learning", "maze", optimistic_settings)
    is_optimal = [math.isclose(result["exact_return"], MAZE_OPTIMAL_RETURN) for result in results]
    print_pass_count("optimistic values alone, optimal at the end", is_optimal)

    random_walk_settings = {"epsilon": 1, "learning_rate": 1, "visit_exponent": 0.6}
    for slip in (0, 0.2):
        env = {"name": "maze", "slip": slip}
        results = train_in_process(
            select_seeds(10), "q_learning", env, random_walk_settings, total_steps=10**6
        )
        texts = []
        for step_label, log_index in (("10k", 0), ("100k", 9), ("1M", 99)):
            max_error = max(result["curves"]["exact/q_abs_error"][log_index] for result in results)
            texts.append(f"{max_error:.1e} at {step_label} steps")
        print_row(f"random walk, worst |Q - Q*|, slip {slip}", ", ".join(texts))


def benchmark_maximization_bias(select_seeds: SeedSelector) -> None:
    """maximization bias (Sutton and Barto, Example 6.7); exploration alone accounts for 5%"""
    for agent_name in ("q_learning", "double_q"):
        results = train_in_process(select_seeds(200), agent_name, "bias")
        length_curves = [result["curves"]["rollout/ep_len_mean"] for result in results]
        # An episode has two steps after the suboptimal action, and one otherwise.
        early_fraction = mean(curve[32] for curve in length_curves) - 1
        final_fraction = mean(curve[-1] for curve in length_curves) - 1
        print_row(
            agent_name,
            f"suboptimal action in {early_fraction:.0%} of the first 100 episodes, "
            f"{final_fraction:.0%} of the last 100",
        )


def benchmark_stochastic_envs(select_seeds: SeedSelector) -> None:
    """q_learning with its defaults on environments with stochastic transitions"""
    envs: dict[str, str | dict[str, object]] = {
        "FrozenLake": "frozenlake",
        "FrozenLake 8x8": "FrozenLake8x8-v1",
        "rainy Taxi": {"name": "taxi", "kwargs": {"is_rainy": True}},
        "slippery CliffWalking": "CliffWalkingSlippery-v1",
    }
    for label, env in envs.items():
        results = train_in_process(select_seeds(10), "q_learning", env)
        near_optimal_count = 0
        for result in results:
            regret = result["optimal_return"] - result["exact_return"]
            near_optimal_count += regret <= 0.02 * abs(result["optimal_return"])
        seconds = median(result["train_seconds"] for result in results)
        print_row(
            label,
            f"within 2% of the optimum on {near_optimal_count} of {len(results)} seeds, "
            f"in {seconds:.1f} s",
        )


def benchmark_random_lakes(select_seeds: SeedSelector) -> None:
    """each agent's defaults on random slippery FrozenLake maps from 4x4 to 6x6"""
    for agent_name in (*TABULAR_AGENTS, "dqn", "fast_dqn"):
        results = []
        for seed in select_seeds(12):
            lake_map = generate_random_map(size=4 + seed % 3, seed=FIRST_LAKE_SEED + seed)
            env_factory = partial(gym.make, "FrozenLake-v1", desc=lake_map)
            results += train_in_process([seed], agent_name, env_factory)
        fractions = [result["exact_return"] / result["optimal_return"] for result in results]
        near_optimal_count = sum(fraction >= 0.9 for fraction in fractions)
        seconds = median(result["train_seconds"] for result in results)
        print_row(
            agent_name,
            f"90% of the optimum on {near_optimal_count} of {len(results)} maps, "
            f"minimum {min(fractions):.0%}, in {seconds:.1f} s",
        )


def benchmark_binned_observations(select_seeds: SeedSelector) -> None:
    """q_learning on continuous observations that are discretized into bins"""
    final_evaluation = {"episodes": 100, "interval": 10**9}
    for env_name in ("cartpole", "mountaincar"):
        results = train_in_process(select_seeds(5), "q_learning", env_name, eval=final_evaluation)
        print_row(env_name, " ".join(f"{result['eval_return']:.0f}" for result in results))


def _format_path_lengths(results: list[Result]) -> str:
    """Return the number of seeds for each length of the greedy path. Every step costs 1."""
    seed_counts = Counter(round(-result["exact_return"]) for result in results)
    texts = []
    failure_count = 0
    for length, seed_count in sorted(seed_counts.items()):
        if length < MAX_CLIFF_PATH_LENGTH:
            texts.append(f"{length} steps on {seed_count} seeds")
        else:
            failure_count += seed_count
    return ", ".join([*texts, f"no path on {failure_count}"])


def _count_episodes_to_optimal(result: Result) -> float:
    """Return the first episode after which the policy is optimal. The maze preset logs each one."""
    for episode, exact_return in enumerate(result["curves"]["exact/return"], start=1):
        if math.isclose(exact_return, result["optimal_return"]):
            return episode
    return math.inf
