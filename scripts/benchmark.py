"""Benchmark dqn against its baselines. The jobs run sequentially, and need an idle machine."""

import argparse
import os
from collections.abc import Callable
from importlib.util import find_spec
from typing import NamedTuple

from benchmarks import (
    atari,
    commands,
    defaults,
    experiments,
    extensions,
    fast_paths,
    resuming,
    scaling,
    speed,
    textbook,
    unseen,
    updates,
)
from benchmarks.harness import SeedSelector
from benchmarks.output import describe_machine


class Suite(NamedTuple):
    function: Callable[[SeedSelector], None]
    required_module: str | None = None  # from the `benchmark` extra


SUITES = {
    "table": Suite(speed.benchmark_q_learning),
    "taxi": Suite(speed.benchmark_taxi, "stable_baselines3"),
    "cartpole": Suite(speed.benchmark_cartpole, "stable_baselines3"),
    "gym": Suite(speed.benchmark_gymnasium_envs, "stable_baselines3"),
    "answers": Suite(commands.benchmark_help_and_errors),
    "atari": Suite(atari.benchmark_nature_cnn, "stable_baselines3"),
    "pong": Suite(atari.benchmark_pong),
    "pong_float32": Suite(atari.benchmark_pong_float32),
    "games": Suite(atari.benchmark_games),
    "gpu": Suite(atari.benchmark_gpu, "stable_baselines3"),
    "commands": Suite(commands.benchmark_commands, "onnxscript"),
    "tables": Suite(speed.benchmark_tabular_agents),
    "solver": Suite(speed.benchmark_value_iteration),
    "textbook": Suite(textbook.benchmark_textbook_taxi),
    "cliff": Suite(textbook.benchmark_cliff),
    "maze": Suite(textbook.benchmark_maze),
    "bias": Suite(textbook.benchmark_maximization_bias),
    "slippery": Suite(textbook.benchmark_stochastic_envs),
    "lakes": Suite(textbook.benchmark_random_lakes),
    "binned": Suite(textbook.benchmark_binned_observations),
    "units": Suite(defaults.benchmark_units, "bsuite"),
    "bsuite_scale": Suite(defaults.benchmark_bsuite_scale, "bsuite"),
    "inventory": Suite(defaults.benchmark_inventory),
    "costly_cliff": Suite(defaults.benchmark_costly_cliff),
    "minigrid": Suite(defaults.benchmark_minigrid, "minigrid"),
    "extended": Suite(defaults.benchmark_extended_cartpole),
    "unseen": Suite(unseen.benchmark_unseen_tasks, "popgym"),
    "papers": Suite(extensions.benchmark_paper_agents),
    "control": Suite(extensions.benchmark_control, "Box2D"),
    "overestimation": Suite(extensions.benchmark_overestimation),
    "updates": Suite(updates.benchmark_agent_updates),
    "priorities": Suite(updates.benchmark_prioritized_replay),
    "fast_paths": Suite(fast_paths.benchmark_fast_paths),
    "quantiles": Suite(speed.benchmark_qr_dqn, "sb3_contrib"),
    "quantiles_pong": Suite(atari.benchmark_qr_dqn, "sb3_contrib"),
    "rainbow": Suite(extensions.benchmark_rainbow),
    "minatar": Suite(extensions.benchmark_minatar_fast_dqn, "minatar"),
    "minatar_dqn": Suite(extensions.benchmark_minatar_dqn, "minatar"),
    "kills": Suite(resuming.benchmark_sigkill),
    "pong_resumed": Suite(resuming.benchmark_resumed_pong),
    "checkpoint": Suite(resuming.benchmark_large_checkpoint),
    "memory": Suite(scaling.benchmark_peak_memory),
    "buffer": Suite(scaling.benchmark_buffer_size),
    "workers": Suite(scaling.benchmark_env_workers),
    "sweep": Suite(experiments.benchmark_sweep),
    "report": Suite(experiments.benchmark_report),
}
DEFAULT_SUITE_NAMES = ["table", "taxi", "cartpole", "gym", "answers", "atari"]


def main() -> None:
    options = parse_options()

    def select_seeds(default_count: int) -> range:
        return range(min(default_count, options.seeds or default_count))

    # An installed package has cached bytecode, so the timed commands must be able to write it.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print(describe_machine())
    for name in options.suites:
        suite_function = SUITES[name].function
        print(f"\n{name}: {suite_function.__doc__}", flush=True)
        suite_function(select_seeds)


def parse_options() -> argparse.Namespace:
    """Return the command-line options, or exit if one is invalid or a dependency is missing."""
    suite_list = "\n".join(
        f"  {name:<16}{suite.function.__doc__}" for name, suite in SUITES.items()
    )
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"suites:\n{suite_list}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "suites",
        nargs="*",
        default=DEFAULT_SUITE_NAMES,
        help=f"default: {' '.join(DEFAULT_SUITE_NAMES)}",
    )
    parser.add_argument("--seeds", type=int, help="maximum number of seeds per suite")
    options = parser.parse_args()
    if options.seeds is not None and options.seeds < 1:
        parser.error(f"--seeds must be at least 1, not {options.seeds}")
    for name in options.suites:
        if name not in SUITES:
            parser.error(f"unknown suite {name!r}; choose from {', '.join(SUITES)}")
        module_name = SUITES[name].required_module
        if module_name and not find_spec(module_name):
            parser.error(f'the suite {name} needs {module_name}: pip install -e ".[benchmark]"')
    return options


if __name__ == "__main__":
    main()
