"""How memory and speed scale with a run's length, its replay buffer and its worker processes."""

import itertools
from contextlib import ExitStack
from statistics import median

from benchmarks.harness import SeedSelector, run_train_command
from benchmarks.output import print_row
from benchmarks.training_loop import TrainingLoop, open_training_loop
from dqn.core.agent import Agent

BUFFER_SIZES = (10**5, 10**6)
RECORDED_ITERATIONS = 300
ROUND_COUNT = 60
ITERATIONS_PER_ROUND = 10


def benchmark_peak_memory(select_seeds: SeedSelector) -> None:
    """peak memory of a run that fills its replay buffer, and of a run that is ten times longer"""
    rainbow = "agent=rainbow env=cartpole agent.update_interval=256 num_envs=64 eval.episodes=1"
    pong = "agent=fast_dqn env=pong agent.update_interval=128 eval.episodes=1 eval.max_steps=9"
    workloads = (("rainbow, cartpole", rainbow, 100_000), ("fast_dqn, pong", pong, 50_000))
    for label, arguments, buffer_size in workloads:
        arguments += f" agent.buffer_size={buffer_size} checkpoint_seconds=2"
        short_run = run_train_command(f"{arguments} total_steps={1.2 * buffer_size}")
        long_run = run_train_command(f"{arguments} total_steps={12 * buffer_size}")
        print_row(
            f"peak memory, {label}",
            f"{short_run['peak_rss_mb']:,.0f} MB; "
            f"ten times longer, {long_run['peak_rss_mb']:,.0f} MB",
        )


def benchmark_buffer_size(select_seeds: SeedSelector) -> None:
    """time per step with a full replay buffer of 100,000 steps and of a million"""
    for agent_name, env_name in (("dqn", "taxi"), ("rainbow", "cartpole"), ("fast_dqn", "pong")):
        with ExitStack() as stack:
            loops = {}
            for buffer_size in BUFFER_SIZES:
                agent = {
                    "name": agent_name,
                    "buffer_size": buffer_size,
                    "learning_starts": max(BUFFER_SIZES),
                }
                overrides = {"agent": agent, "env": env_name, "total_steps": 10**8}
                loops[buffer_size] = stack.enter_context(open_training_loop(Agent, overrides))
                _fill_replay_buffer(loops[buffer_size])
            times: dict[int, list[float]] = {buffer_size: [] for buffer_size in BUFFER_SIZES}
            for _ in range(ROUND_COUNT):  # interleaved, since the machine's speed drifts
                for buffer_size, loop in loops.items():
                    times[buffer_size].append(loop.measure_seconds_per_step(ITERATIONS_PER_ROUND))
        texts = [f"{1e6 * median(times[size]):.1f} with {size:,}" for size in BUFFER_SIZES]
        print_row(f"microseconds per step, {agent_name}, {env_name}", "; ".join(texts))


def benchmark_env_workers(select_seeds: SeedSelector) -> None:
    """an environment that computes for 1 ms per step, without and with two worker processes"""
    arguments = (
        "agent=dqn env=benchmarks.slow_env:Slow-v0 total_steps=20000 eval.max_steps=5 "
        "eval.interval=1e6"
    )
    serial = run_train_command(f"{arguments} env.workers=0")
    parallel = run_train_command(f"{arguments} env.workers=2")
    for key in ("train_seconds", "command_seconds"):
        print_row(key, f"{serial[key]:.1f} without workers, {parallel[key]:.1f} with two")


def _fill_replay_buffer(loop: TrainingLoop[Agent]) -> None:
    """Repeat the loop's first steps until the largest buffer would be full and learning starts."""
    recorded_steps = itertools.cycle(loop.run_iterations(RECORDED_ITERATIONS))
    while loop.agent.steps < max(BUFFER_SIZES):
        loop.agent.observe(next(recorded_steps))
