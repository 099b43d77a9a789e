"""Atari: steps per second against Stable-Baselines3, and the returns reached in a given time."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from benchmarks.harness import (
    MINIMAL_EVALUATION,
    SCRIPT_DIRECTORY,
    Result,
    SeedSelector,
    run_in_subprocess,
    run_train_command,
)
from benchmarks.output import print_comparison, print_pass_count, print_row

WARM_UP_STEPS = 1280
# Training returns of DQN with Adam after 2.5M steps, from Dopamine (Castro et al., 2018).
DOPAMINE_RETURNS = {"pong": 6.3, "breakout": 46.9, "freeway": 6.7}
FIRST_PONG_SEED = 20  # the preset was tuned on lower seeds
PONG_SOLVED_RETURN = 18
FLOAT32_ARGUMENT = "agent.precision=float32"


@dataclass(frozen=True)
class Workload:
    """The settings of a throughput comparison between dqn and Stable-Baselines3."""

    game: str = "pong"
    device: str = "cpu"
    batch_size: int = 32
    use_quantiles: bool = False
    timed_steps: int = 3840
    baseline_timed_steps: int = 1280
    baseline_num_envs: Sequence[int] = (1, 8, 32)  # the baseline uses the fastest of these


def benchmark_nature_cnn(select_seeds: SeedSelector) -> None:
    """the Nature CNN on the CPU, with Stable-Baselines3's batch size and updates per step"""
    variants = {"precision auto": "", "float32": FLOAT32_ARGUMENT}
    for game in ("pong", "qbert"):
        baseline_result = _compare_throughput(Workload(game), variants, len(select_seeds(3)))
    print_comparison(
        "replay memory per step",
        _measure_replay_bytes_per_step(),
        baseline_result["bytes_per_step"],
        "bytes",
        lower_is_better=True,
    )


def benchmark_qr_dqn(select_seeds: SeedSelector) -> None:
    """QR-DQN with 200 quantiles on Pong, against sb3-contrib's"""
    arguments = "agent.head=qr agent.num_quantiles=200 agent.max_grad_norm=null"
    variants = {"precision auto": arguments, "float32": f"{arguments} {FLOAT32_ARGUMENT}"}
    _compare_throughput(Workload(use_quantiles=True), variants)


def benchmark_pong(select_seeds: SeedSelector) -> None:
    """return and command wall time of fast_dqn on Pong from pixels (minutes per seed)"""
    _train_pong("device=cpu", select_seeds(5))


def benchmark_pong_float32(select_seeds: SeedSelector) -> None:
    """one seed of the pong suite in float32, as on a CPU without bf16"""
    _train_pong(f"device=cpu {FLOAT32_ARGUMENT}", select_seeds(1))


def benchmark_games(select_seeds: SeedSelector) -> None:
    """fast_dqn on three games with sticky actions, against Dopamine's DQN (an hour per game)"""
    for game, dopamine_return in DOPAMINE_RETURNS.items():
        for seed in select_seeds(1):
            result = run_train_command(f"agent=fast_dqn env=atari env.game={game} seed={seed}")
            training_return = result["curves"]["rollout/ep_rew_mean"][-1]
            print_row(
                game,
                f"greedy return {result['eval_return']:.1f} after {result['steps']:,} steps and "
                f"{result['command_seconds']:.0f} s; training return {training_return:.1f}; "
                f"Dopamine {dopamine_return}",
            )


def benchmark_gpu(select_seeds: SeedSelector) -> None:
    """the GPU tests, then Atari on CUDA against Stable-Baselines3, then one seed of Pong"""
    run_train_command("agent=dqn env=taxi total_steps=10000 device=cuda")  # exits without a GPU
    tests_passed = _run_gpu_tests()
    small_batch = Workload(
        device="cuda", timed_steps=51_200, baseline_timed_steps=3200, baseline_num_envs=(16, 32)
    )
    _compare_throughput(small_batch, {"batch 32": ""})
    # The same number of samples per step, in the larger batches that suit a GPU.
    large_batch = Workload(
        device="cuda",
        batch_size=256,
        timed_steps=64_000,
        baseline_timed_steps=6400,
        baseline_num_envs=(32,),
    )
    _compare_throughput(large_batch, {"batch 256": "agent.batch_size=256 agent.update_interval=32"})
    _train_pong("device=cuda", select_seeds(1))
    if not tests_passed:
        sys.exit("Some GPU tests failed, so the runs above may have computed wrong results.")


def find_gpu_test_files() -> list[str]:
    """Return the test files that use the `gpu` marker."""
    test_paths = (SCRIPT_DIRECTORY.parent / "tests").rglob("test_*.py")
    return sorted(str(path) for path in test_paths if "mark.gpu" in path.read_text("utf-8"))


def _run_gpu_tests() -> bool:
    """Run the GPU tests, and return whether they passed.

    Only their files are collected, so the other tests' dependencies need not be installed.
    """
    worker_count = min(10, os.cpu_count() or 1)
    command = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", f"-n{worker_count}"]
    process = subprocess.run([*command, *find_gpu_test_files()], cwd=SCRIPT_DIRECTORY.parent)
    return process.returncode == 0


def _train_pong(arguments: str, seed_offsets: range) -> None:
    results = []
    for seed_offset in seed_offsets:
        seed = FIRST_PONG_SEED + seed_offset
        result = run_train_command(f"agent=fast_dqn env=pong seed={seed} {arguments}")
        print_row(
            f"Pong, seed {seed}",
            f"return {result['eval_return']:.2f} in {result['command_seconds']:.0f} s "
            f"({result['train_seconds']:.0f} s of training) on {result['device']}",
        )
        results.append(result)
    is_solved = [result["eval_return"] >= PONG_SOLVED_RETURN for result in results]
    print_pass_count(f"return >= {PONG_SOLVED_RETURN}", is_solved)
    print_row(
        "median wall time", f"{median(result['command_seconds'] for result in results):.0f} s"
    )


def _compare_throughput(
    workload: Workload, variants: Mapping[str, str], round_count: int = 1
) -> Result:
    """Print the steps per second of each of dqn's `variants`, interleaved with the baseline's.

    `variants` maps labels to additional arguments. The baseline's fastest result is returned.
    """
    trials = {
        num_envs: _run_baseline(workload, num_envs) for num_envs in workload.baseline_num_envs
    }
    trial_speeds = {num_envs: trial["steps_per_second"] for num_envs, trial in trials.items()}
    texts = [f"{speed:,.0f} with {num_envs}" for num_envs, speed in trial_speeds.items()]
    print_row(f"{workload.game}, baseline steps/s by num_envs", ", ".join(texts))
    best_num_envs = max(trial_speeds, key=lambda num_envs: trial_speeds[num_envs])

    baseline_speeds = [trial_speeds[best_num_envs]]
    speeds: dict[str, list[float]] = {label: [] for label in variants}
    for round_index in range(round_count):
        if round_index > 0:
            baseline_speeds.append(_run_baseline(workload, best_num_envs)["steps_per_second"])
        for label, arguments in variants.items():
            speeds[label].append(_measure_steps_per_second(workload, arguments))
    for label in variants:
        print_comparison(
            f"{workload.game}, {label}", median(speeds[label]), median(baseline_speeds), "steps/s"
        )
    return trials[best_num_envs]


def _run_baseline(workload: Workload, num_envs: int) -> Result:
    from benchmarks import sb3_baselines

    return run_in_subprocess(
        sb3_baselines.train_atari,
        game=workload.game,
        num_envs=num_envs,
        warm_up_steps=WARM_UP_STEPS,
        timed_steps=workload.baseline_timed_steps,
        device=workload.device,
        use_quantiles=workload.use_quantiles,
        batch_size=workload.batch_size,
    )


def _measure_steps_per_second(workload: Workload, arguments: str) -> float:
    """Return dqn's speed between its first log step, which ends the warm-up, and its last."""
    result = run_train_command(
        f"agent=dqn env=atari env.game={workload.game} device={workload.device} "
        f"log_interval={WARM_UP_STEPS} total_steps={WARM_UP_STEPS + workload.timed_steps} "
        f"agent.learning_starts={WARM_UP_STEPS // 2} agent.exploration_fraction=0 "
        f"{MINIMAL_EVALUATION} {arguments}"
    )
    train_seconds = result["train_seconds_by_step"]
    first_step, last_step = min(train_seconds), max(train_seconds)
    return (last_step - first_step) / (train_seconds[last_step] - train_seconds[first_step])


def _measure_replay_bytes_per_step() -> float:
    """Return the size of one Atari transition in a replay buffer with the default settings."""
    from dqn.config.builders import create_env_spec
    from dqn.core.agent import AgentContext
    from dqn.deep.dqn import DQN
    from dqn.deep.settings import DQNSettings
    from dqn.envs.settings import AtariSettings

    spaces = create_env_spec(AtariSettings()).spaces
    context = AgentContext(spaces, num_envs=8, total_steps=10**6, device="cpu")
    agent = DQN(DQNSettings(), context)
    with agent.allocate_training_resources():
        return agent.replay.nbytes / agent.replay.capacity
