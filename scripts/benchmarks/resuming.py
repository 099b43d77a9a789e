"""The correctness and the cost of checkpoints."""

import itertools
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

import dqn
from benchmarks.harness import (
    SeedSelector,
    read_curve_rows,
    read_policy_bytes,
    run_train_command,
    start_train_command,
)
from benchmarks.output import print_row
from dqn.config.resolve import resolve_config
from dqn.storage.run_directory import CHECKPOINT_FILE

KILL_TEST_STEPS = {"q_learning": 3e7, "dyna_q": 3e6, "dqn": 3e5, "rainbow": 3e4, "pqn": 3e5}
KILL_TEST_CHECKPOINT_SECONDS = 0.02  # so that many kills interrupt a save
MAX_KILLS_PER_RUN = 10
MAX_KILL_DELAY_SECONDS = 0.5


def benchmark_sigkill(select_seeds: SeedSelector) -> None:
    """100 SIGKILLs at random times; each resumed run must match an uninterrupted run"""
    generator = random.Random(0)
    total_kills = len(select_seeds(100))
    kill_count = interrupted_save_count = run_count = identical_count = 0
    agent_names = itertools.cycle(KILL_TEST_STEPS)
    with tempfile.TemporaryDirectory() as output_directory:
        while kill_count < total_kills:
            agent_name = next(agent_names)
            total_steps = int(KILL_TEST_STEPS[agent_name])
            arguments = f"agent={agent_name} env=taxi total_steps={total_steps} pictures=false"
            reference_directory = Path(output_directory, agent_name)
            if not reference_directory.exists():
                run_train_command(arguments, reference_directory)

            run_directory = Path(output_directory, str(run_count))
            arguments += (
                f" checkpoint_seconds={KILL_TEST_CHECKPOINT_SECONDS} run_dir={run_directory}"
            )
            for _ in range(min(MAX_KILLS_PER_RUN, total_kills - kill_count)):
                delay_seconds = generator.uniform(0, MAX_KILL_DELAY_SECONDS)
                if not _kill_during_training(arguments, run_directory, delay_seconds):
                    break
                kill_count += 1
                interrupted_save_count += any(run_directory.glob(".*.partial"))
                arguments = f"resume={run_directory}"
            run_train_command(f"resume={run_directory}", run_directory)
            run_count += 1
            identical_count += _read_outcome(run_directory) == _read_outcome(reference_directory)
    print_row("kills", f"{kill_count}, of which {interrupted_save_count} during a save")
    print_row("policy and curves match uninterrupted run", f"{identical_count} of {run_count} runs")


def benchmark_resumed_pong(select_seeds: SeedSelector) -> None:
    """stop Pong with SIGTERM at 90% of its budget, resume it, and then extend it"""
    config, _ = resolve_config({"agent": "fast_dqn", "env": "pong"})
    total_steps = config.run.total_steps
    assert total_steps is not None
    for seed in select_seeds(1):
        with tempfile.TemporaryDirectory() as path:
            run_directory = Path(path)
            arguments = f"agent=fast_dqn env=pong seed={seed} run_dir={run_directory}"
            exit_seconds = _terminate_at_step(arguments, run_directory, total_steps * 9 // 10)
            print_row("time from SIGTERM to exit", f"{exit_seconds:.2f} s")
            stop_step = dqn.load(run_directory).steps
            mean_return = dqn.evaluate(run_directory).mean_return
            print_row(f"greedy return at step {stop_step:,}", f"{mean_return:.1f}")

            for budget in (total_steps, total_steps * 7 // 6):
                arguments = f"resume={run_directory} total_steps={budget}"
                result = run_train_command(arguments, run_directory)
                print_row(f"greedy return, resumed to {budget:,}", f"{result['eval_return']:.1f}")

            rows = [
                row for row in read_curve_rows(run_directory) if row.tag == "rollout/ep_rew_mean"
            ]
            return_before = [row.value for row in rows if row.step <= stop_step][-1]
            min_return_after = min(row.value for row in rows if row.step > stop_step)
            text = f"{return_before:.1f} before SIGTERM, at least {min_return_after:.1f} after"
            print_row("training return", text)


def benchmark_large_checkpoint(select_seeds: SeedSelector) -> None:
    """saving and loading a full replay buffer of a million Atari frames, with few updates"""
    arguments = (
        "agent=dqn env=atari env.game=ms_pacman agent.buffer_size=1e6 agent.update_interval=256 "
        "num_envs=32 eval.interval=1e7 eval.episodes=1 total_steps=1.1e6"
    )
    with tempfile.TemporaryDirectory() as path:
        run_directory = Path(path)
        initial = run_train_command(arguments, run_directory)
        save_fraction = initial["save_seconds"] / initial["train_seconds"]
        print_row(
            "all saves",
            f"{initial['save_seconds']:.1f} s for {initial['train_seconds']:.0f} s of training: "
            f"{save_fraction:.1%}",
        )
        checkpoint_bytes = (run_directory / CHECKPOINT_FILE).stat().st_size
        print_row("checkpoint size", f"{checkpoint_bytes / 1e6:,.0f} MB")

        resumed = run_train_command(f"resume={run_directory} total_steps=1100032", run_directory)
        print_row("wall time to resume, step once and save", f"{resumed['command_seconds']:.1f} s")
        print_row(
            "peak memory",
            f"{initial['peak_rss_mb']:,.0f} MB; when resuming, {resumed['peak_rss_mb']:,.0f} MB",
        )

        arguments = f"resume={run_directory} total_steps=2e6"
        exit_seconds = _terminate_at_step(arguments, run_directory, step=1_110_000)
        print_row("time from SIGTERM to exit", f"{exit_seconds:.1f} s")


def _kill_during_training(arguments: str, run_directory: Path, delay_seconds: float) -> bool:
    """Send SIGKILL `delay_seconds` after training starts. Return False if the run ended first."""
    old_event_files = set(run_directory.glob("events.*"))
    with start_train_command(arguments) as process:
        # Each process creates a TensorBoard event file when it starts training.
        while process.poll() is None and set(run_directory.glob("events.*")) <= old_event_files:
            time.sleep(0.005)
        time.sleep(delay_seconds)
        process.kill()
    if process.returncode not in (0, -signal.SIGKILL):
        sys.exit(f"dqn train {arguments} exited with status {process.returncode}.")
    return process.returncode != 0


def _terminate_at_step(arguments: str, run_directory: Path, step: int) -> float:
    """Send SIGTERM once the run has logged `step`. Return the seconds that it then took to exit."""
    with start_train_command(arguments) as process:
        while process.poll() is None:
            if any(row.step >= step for row in read_curve_rows(run_directory)):
                break
            time.sleep(0.5)
        signal_time = time.perf_counter()
        process.terminate()
    return time.perf_counter() - signal_time


def _read_outcome(run_directory: Path) -> object:
    """Return a run's weights and curves without the timings, for an exact comparison."""
    rows = [row for row in read_curve_rows(run_directory) if row.tag != "time/fps"]
    return read_policy_bytes(run_directory), [(row.step, row.tag, repr(row.value)) for row in rows]
