"""Third-party environments that no default was tuned on, against Stable-Baselines3.

The list was fixed before its first run. Never tune on these tasks, or replace one by its result.
"""

from collections.abc import Callable
from functools import partial
from statistics import mean
from time import perf_counter
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import FilterObservation

from benchmarks.harness import SeedSelector, run_in_subprocess, train_in_process
from benchmarks.output import print_row
from benchmarks.user_envs import BsuiteEnv

TOTAL_STEPS = 100_000
EVALUATION_EPISODES = 30
ENV_TIMING_STEPS = 3000
MATCH_TOLERANCE = 0.05  # the fraction by which dqn's mean may be below the baseline's


def create_minigrid(task_name: str) -> gym.Env[Any, Any]:
    return FilterObservation(gym.make(f"minigrid:MiniGrid-{task_name}-v0"), ["image"])


TASKS: dict[str, Callable[[], gym.Env[Any, Any]]] = {
    "bsuite catch": partial(BsuiteEnv, "catch/0"),
    "bsuite cartpole_swingup": partial(BsuiteEnv, "cartpole_swingup/0"),
    "bsuite umbrella_distract": partial(BsuiteEnv, "umbrella_distract/10"),
    "MiniGrid LavaGapS5": partial(create_minigrid, "LavaGapS5"),
    "MiniGrid Dynamic-Obstacles-5x5": partial(create_minigrid, "Dynamic-Obstacles-5x5"),
    "POPGym HigherLowerEasy": partial(gym.make, "popgym:popgym-HigherLowerEasy-v0"),
    "Flappy Bird": partial(
        gym.make, "flappy_bird_gymnasium:FlappyBird-v0", max_episode_steps=2000, use_lidar=False
    ),
    "AnyTrading stocks": partial(gym.make, "gym_anytrading:stocks-v0"),
    "MinAtar SpaceInvaders": partial(
        gym.make, "benchmarks.minatar_games:MinAtar/SpaceInvaders-v1", max_episode_steps=5000
    ),
    "2048": partial(
        gym.make, "gymnasium_2048:gymnasium_2048/TwentyFortyEight-v0", max_episode_steps=1000
    ),
}


def benchmark_unseen_tasks(select_seeds: SeedSelector) -> None:
    """fast_dqn's defaults against those of Stable-Baselines3's DQN with VecNormalize"""
    match_count = 0
    for task_name in TASKS:
        match_count += compare_on_task(task_name, select_seeds(3))
    print_row("matches or beats the baseline", f"{match_count} of {len(TASKS)} tasks")


def compare_on_task(task_name: str, seeds: range) -> bool:
    """Print both libraries' returns and times, and return whether dqn matches the baseline."""
    from benchmarks import sb3_baselines

    create_env = TASKS[task_name]
    evaluation = {"episodes": EVALUATION_EPISODES, "interval": 10**9}
    results = []
    baseline_results = []
    for seed in seeds:
        results += train_in_process(
            [seed], "fast_dqn", create_env, total_steps=TOTAL_STEPS, eval=evaluation
        )
        baseline_results.append(
            run_in_subprocess(
                sb3_baselines.train_normalized, create_env, seed, TOTAL_STEPS, EVALUATION_EPISODES
            )
        )
    returns, baseline_returns = (
        [result["eval_return"] for result in group] for group in (results, baseline_results)
    )
    seconds, baseline_seconds = (
        mean(result["train_seconds"] for result in group) for group in (results, baseline_results)
    )
    print_row(
        task_name,
        f"return {_format_returns(returns)} against {_format_returns(baseline_returns)}; "
        f"{seconds:.0f} s against {baseline_seconds:.0f} s, "
        f"of which the environment takes {_measure_env_seconds(create_env):.0f} s",
    )
    tolerance = MATCH_TOLERANCE * abs(mean(baseline_returns))
    return mean(returns) >= mean(baseline_returns) - tolerance


def _format_returns(returns: list[float]) -> str:
    return f"{mean(returns):.4g} ({', '.join(f'{value:.4g}' for value in returns)})"


def _measure_env_seconds(create_env: Callable[[], gym.Env[Any, Any]]) -> float:
    """Return the time that `TOTAL_STEPS` random steps take in the environment alone."""
    env = create_env()
    env.reset(seed=0)
    actions = [env.action_space.sample() for _ in range(ENV_TIMING_STEPS)]
    start_time = perf_counter()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    return (perf_counter() - start_time) * TOTAL_STEPS / ENV_TIMING_STEPS
