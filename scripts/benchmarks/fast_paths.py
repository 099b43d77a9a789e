"""The speedup from each fast path of `dqn.deep.acceleration`, over the complete training loop."""

import math
from collections.abc import Mapping
from contextlib import ExitStack
from statistics import median, quantiles
from typing import TYPE_CHECKING, NamedTuple
from unittest.mock import patch

from benchmarks.harness import SeedSelector
from benchmarks.output import print_row
from benchmarks.training_loop import TrainingLoop, open_training_loop
from dqn.core.agent import Agent

if TYPE_CHECKING:
    from dqn.deep.acceleration.learners import FastPath

ROUND_COUNT = 30
SECONDS_PER_ROUND = 0.15  # for each variant; short, so that the machine's speed barely drifts
WARM_UP_UPDATES = 32  # loads the Numba kernels and captures the CUDA graphs
COMMON_OVERRIDES = {
    "total_steps": 10**7,
    "agent.learning_starts": 256,
    "agent.buffer_size": 20_000,
    "agent.spare_cores": 0,  # or each agent would lower torch's thread count further
}


class Workload(NamedTuple):
    """A run whose fast paths are timed."""

    agent_name: str
    env_name: str
    precision: str = "float32"
    device: str = "cpu"


WORKLOADS = (
    Workload("dqn", "taxi"),
    Workload("dqn", "cartpole"),
    Workload("dqn", "atari"),
    Workload("rainbow", "atari"),
    Workload("fast_dqn", "atari", precision="bf16"),
    Workload("rainbow", "atari", precision="bf16"),
    Workload("dqn", "atari", precision="auto", device="cuda"),
)


def benchmark_fast_paths(select_seeds: SeedSelector) -> None:
    """the speedup from each fast path, measured by disabling only that one"""
    import torch

    from dqn.deep.device import supports_bf16

    for workload in WORKLOADS:
        label = ", ".join(workload)
        if workload.device == "cuda" and not torch.cuda.is_available():
            print_row(label, "skipped: no CUDA device")
        elif workload.precision == "bf16" and not supports_bf16(torch.device(workload.device)):
            print_row(label, "skipped: no bf16 instructions")
        else:
            _benchmark_workload(label, workload)


def _benchmark_workload(label: str, workload: Workload) -> None:
    """Print the speedup from each fast path that is selected for `workload` on this machine.

    Disabling `adam_kernel` also disables `bf16_copies`, which depends on it.
    """
    with ExitStack() as stack:
        default_loop = _start_training_loop(stack, workload, disabled_path=None)
        fast_paths = _list_selected_fast_paths(default_loop.agent)
        loops: dict[FastPath | None, TrainingLoop[Agent]] = {None: default_loop}
        for fast_path in fast_paths:
            loops[fast_path] = _start_training_loop(stack, workload, disabled_path=fast_path)
        times = _measure_interleaved(loops)
    print_row(label, f"{1 / median(times[None]):,.0f} steps/s with all fast paths")
    for fast_path in fast_paths:
        paired_times = zip(times[fast_path], times[None], strict=True)
        speedups = [disabled_time / enabled_time for disabled_time, enabled_time in paired_times]
        lower_quartile, median_speedup, upper_quartile = quantiles(speedups, n=4)
        quartiles_text = f"quartiles {lower_quartile:.2f} and {upper_quartile:.2f}"
        print_row(f"  {fast_path}", f"{median_speedup:.2f}x ({quartiles_text})")


def _list_selected_fast_paths(agent: Agent) -> list["FastPath"]:
    from dqn.deep.acceleration.learners import FastLearner
    from dqn.deep.dqn import DQN

    assert isinstance(agent, DQN) and isinstance(agent._selected_learner, FastLearner)
    return sorted(agent._selected_learner.fast_paths)


def _start_training_loop(
    stack: ExitStack, workload: Workload, disabled_path: "FastPath | None"
) -> TrainingLoop[Agent]:
    """Return a warmed-up loop whose agent uses every fast path except `disabled_path`."""
    from dqn.deep.acceleration import selection

    overrides = {
        "agent": workload.agent_name,
        "env": workload.env_name,
        "agent.precision": workload.precision,
        **COMMON_OVERRIDES,
    }
    enabled_paths = tuple(path for path in selection.ENABLED_FAST_PATHS if path != disabled_path)
    with patch.object(selection, "ENABLED_FAST_PATHS", enabled_paths):
        loop = stack.enter_context(open_training_loop(Agent, overrides, workload.device))
        while loop.agent.updates < WARM_UP_UPDATES:
            loop.run_iterations(1)
    return loop


def _measure_interleaved[Key](loops: Mapping[Key, TrainingLoop[Agent]]) -> dict[Key, list[float]]:
    """Return each loop's seconds per step in every round. All loops run the same iterations."""
    first_loop = next(iter(loops.values()))
    seconds_per_step = first_loop.measure_seconds_per_step(iteration_count=4)
    seconds_per_iteration = seconds_per_step * first_loop.agent.context.num_envs
    iteration_count = math.ceil(SECONDS_PER_ROUND / seconds_per_iteration)
    times: dict[Key, list[float]] = {key: [] for key in loops}
    for _ in range(ROUND_COUNT):
        for key, loop in loops.items():
            times[key].append(loop.measure_seconds_per_step(iteration_count))
    return times
