"""Training speed on small environments, against baselines. Results are medians over seeds."""

import json
import math
import random
import tempfile
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.harness import (
    MINIMAL_EVALUATION,
    Result,
    SeedSelector,
    run_in_subprocess,
    run_interleaved,
    run_script,
    run_train_command,
)
from benchmarks.output import print_comparison, print_pass_count, print_row
from benchmarks.textbook import TABULAR_AGENTS

CARTPOLE_SOLVED_RETURN = 475


class SharedSettings(NamedTuple):
    """The settings that dqn and Stable-Baselines3 both use in the `gym` suite."""

    num_envs: int
    hidden_size: int  # of both hidden layers
    batch_size: int
    update_interval: int
    total_steps: int


SHARED_SETTINGS = {
    "SB3's defaults": SharedSettings(
        num_envs=1, hidden_size=64, batch_size=32, update_interval=4, total_steps=10_000
    ),
    "RL Zoo's network": SharedSettings(
        num_envs=1, hidden_size=256, batch_size=64, update_interval=2, total_steps=4000
    ),
    "dqn's defaults": SharedSettings(
        num_envs=16, hidden_size=128, batch_size=128, update_interval=16, total_steps=32_000
    ),
}


def benchmark_q_learning(select_seeds: SeedSelector) -> None:
    """a Q-table on Taxi, against the tutorial loop"""
    arguments = "agent=q_learning env=taxi"
    run_train_command(arguments)  # fills Numba's cache, as a user's first run does
    results, baseline_results = run_interleaved(
        arguments, _run_tutorial_baseline, select_seeds(20), select_seeds(10)
    )
    _print_optimal_count(results)
    _compare_speeds("steps per second", results, baseline_results)
    _compare_times("command wall time", "command_seconds", results, baseline_results)


def benchmark_tabular_agents(select_seeds: SeedSelector) -> None:
    """every tabular agent on Taxi, batched and with one environment, against the tutorial loop"""
    baseline_speed = _compute_median_speed(list(map(_run_tutorial_baseline, select_seeds(3))))

    def format_speed(results: list[Result]) -> str:
        speed = _compute_median_speed(results)
        return f"{speed:,.0f} steps/s ({speed / baseline_speed:.1f}x)"

    for agent_name in (*TABULAR_AGENTS, "random"):
        arguments = f"agent={agent_name} env=taxi"
        run_train_command(f"{arguments} total_steps=1000")
        batched = [run_train_command(f"{arguments} seed={seed}") for seed in select_seeds(1)]
        unbatched = [
            run_train_command(f"{arguments} num_envs=1 total_steps=2e5 seed={seed}")
            for seed in select_seeds(3)
        ]
        print_row(
            agent_name,
            f"exact return {batched[0]['exact_return']:.2f}; {format_speed(batched)}; "
            f"num_envs=1: {format_speed(unbatched)}",
        )


def benchmark_value_iteration(select_seeds: SeedSelector) -> None:
    """command wall time of value_iteration on random mazes with gamma 1"""
    run_train_command("agent=value_iteration env=cliff")
    with tempfile.TemporaryDirectory() as map_directory:
        map_path = Path(map_directory, "maze.txt")
        for size, slip in ((150, 0), (300, 0), (600, 0), (300, 0.2)):
            map_path.write_text(_generate_maze(size))
            result = run_train_command(
                f"agent=value_iteration env=grid env.map={map_path} env.slip={slip}"
            )
            print_row(
                f"{size}x{size}, slip {slip}",
                f"return {result['exact_return']:.2f} in {result['command_seconds']:.1f} s, "
                f"peak memory {result['peak_rss_mb']:.0f} MB",
            )


def benchmark_taxi(select_seeds: SeedSelector) -> None:
    """a one-hot MLP on Taxi, against tuned Stable-Baselines3"""
    from benchmarks import sb3_baselines

    run_train_command("agent=dqn env=taxi total_steps=10000")
    run_baseline = partial(run_in_subprocess, sb3_baselines.train_taxi)
    results, baseline_results = run_interleaved(
        "agent=dqn env=taxi", run_baseline, select_seeds(20), select_seeds(5)
    )
    _print_optimal_count(results)
    _compare_times("time to an optimal policy", "seconds_to_optimal", results, baseline_results)
    command_seconds = median(result["command_seconds"] for result in results)
    print_row("command wall time", f"dqn {command_seconds:.1f} s")


def benchmark_cartpole(select_seeds: SeedSelector) -> None:
    """an MLP on CartPole, against Stable-Baselines3 with the RL Zoo's settings"""
    from benchmarks import sb3_baselines

    run_train_command("agent=fast_dqn env=cartpole total_steps=2000")
    run_baseline = partial(run_in_subprocess, sb3_baselines.train_cartpole)
    results, baseline_results = run_interleaved(
        "agent=fast_dqn env=cartpole", run_baseline, select_seeds(20), select_seeds(3)
    )
    for name, seed_results in (("fast_dqn", results), ("baseline", baseline_results)):
        is_solved = [result["eval_return"] >= CARTPOLE_SOLVED_RETURN for result in seed_results]
        print_pass_count(f"{name}, final return >= {CARTPOLE_SOLVED_RETURN}", is_solved)
    _compare_times("training time", "train_seconds", results, baseline_results)
    _compare_times("command wall time", "command_seconds", results, baseline_results)


def benchmark_gymnasium_envs(select_seeds: SeedSelector) -> None:
    """dqn on unmodified Gymnasium environments, against Stable-Baselines3 with equal settings"""
    from benchmarks import sb3_baselines

    run_train_command("agent=dqn env=cartpole total_steps=2000")
    for label, settings in SHARED_SETTINGS.items():
        arguments = (
            f"agent=dqn env=gym num_envs={settings.num_envs} total_steps={settings.total_steps} "
            f"agent.hidden_sizes=[{settings.hidden_size},{settings.hidden_size}] "
            f"agent.batch_size={settings.batch_size} "
            f"agent.update_interval={settings.update_interval} "
            "agent.learning_starts=100 agent.learning_rate=1e-4 agent.learning_rate_decay=0 "
            "agent.loss=huber agent.target_update_interval=1000 agent.exploration_fraction=0.1 "
            f"agent.exploration_final_eps=0.05 {MINIMAL_EVALUATION}"
        )
        for env_id in ("CartPole-v1", "Acrobot-v1"):
            run_baseline = partial(
                run_in_subprocess, sb3_baselines.train_mlp, env_id=env_id, **settings._asdict()
            )
            results, baseline_results = run_interleaved(
                f"{arguments} env.id={env_id}", run_baseline, select_seeds(2), select_seeds(2)
            )
            _compare_speeds(f"{env_id}, {label}", results, baseline_results)


def benchmark_qr_dqn(select_seeds: SeedSelector) -> None:
    """QR-DQN on CartPole, against sb3-contrib's, both with the RL Zoo's settings"""
    from benchmarks import sb3_baselines

    arguments = (
        "agent=dqn env=cartpole total_steps=50000 agent.head=qr agent.num_quantiles=10 "
        "agent.hidden_sizes=[256,256] agent.learning_rate=2.3e-3 agent.learning_rate_decay=0 "
        "agent.batch_size=64 agent.update_interval=2 agent.target_update_interval=256 "
        "agent.max_grad_norm=null agent.exploration_fraction=0.16 agent.exploration_final_eps=0.04"
    )
    run_baseline = partial(run_in_subprocess, sb3_baselines.train_cartpole, use_quantiles=True)
    results, baseline_results = run_interleaved(
        arguments, run_baseline, select_seeds(1), select_seeds(1)
    )
    _compare_times("training time", "train_seconds", results, baseline_results)


def _run_tutorial_baseline(seed: int) -> Result:
    script_result = run_script("benchmarks/tutorial_baseline.py", str(seed))
    return json.loads(script_result.stdout) | {"command_seconds": script_result.seconds}


def _generate_maze(size: int) -> str:
    """Return the map of a corner-to-corner maze. Depth-first search gives it long paths."""
    generator = random.Random(0)
    cells = [["#"] * size for _ in range(size)]
    cells[0][0] = "S"
    stack = [(0, 0)]
    while stack:
        row, column = stack[-1]
        neighbors = ((row - 2, column), (row + 2, column), (row, column - 2), (row, column + 2))
        unvisited = [
            (next_row, next_column)
            for next_row, next_column in neighbors
            if 0 <= next_row < size
            and 0 <= next_column < size
            and cells[next_row][next_column] == "#"
        ]
        if not unvisited:
            stack.pop()
            continue
        next_row, next_column = generator.choice(unvisited)
        cells[next_row][next_column] = "."
        cells[(row + next_row) // 2][(column + next_column) // 2] = "."
        stack.append((next_row, next_column))
    cells[size - 2][size - 2] = "G"
    return "\n".join(map("".join, cells))


def _compute_median_speed(results: list[Result]) -> float:
    return median(result["steps"] / result["train_seconds"] for result in results)


def _compute_median_time(results: list[Result], key: str) -> float:
    """Return the median of the times `key`. None, for a goal that was not reached, is infinite."""
    return median(result[key] or math.inf for result in results)


def _compare_speeds(label: str, results: list[Result], baseline_results: list[Result]) -> None:
    speed = _compute_median_speed(results)
    baseline_speed = _compute_median_speed(baseline_results)
    print_comparison(label, speed, baseline_speed, "steps/s")


def _compare_times(
    label: str, key: str, results: list[Result], baseline_results: list[Result]
) -> None:
    seconds = _compute_median_time(results, key)
    baseline_seconds = _compute_median_time(baseline_results, key)
    print_comparison(label, seconds, baseline_seconds, "s", lower_is_better=True)


def _print_optimal_count(results: list[Result]) -> None:
    optimal_return = results[0]["optimal_return"]
    is_optimal = [math.isclose(result["exact_return"], optimal_return) for result in results]
    print_pass_count(f"final policy is optimal (return {optimal_return:.2f})", is_optimal)
