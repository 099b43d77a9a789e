"""The speed of sweeps and of comparison reports."""

import itertools
import json
import random
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import SeedSelector, read_policy_bytes, run_script, run_train_command
from benchmarks.output import print_comparison, print_row
from dqn.config.yaml_io import format_yaml, read_yaml
from dqn.storage.run_directory import CHECKPOINT_FILE, CONFIG_FILE, CURVES_FILE, SUMMARY_FILE
from dqn.storage.summary_file import read_summary

SWEEP_AGENTS = ("q_learning", "sarsa", "dqn", "rainbow")


class ReportSize(NamedTuple):
    env_count: int
    configs_per_env: int
    seeds_per_config: int


REPORT_SIZES = (
    ReportSize(env_count=1, configs_per_env=4, seeds_per_config=125),
    ReportSize(env_count=5, configs_per_env=10, seeds_per_config=10),
    ReportSize(env_count=1, configs_per_env=500, seeds_per_config=1),
    ReportSize(env_count=25, configs_per_env=10, seeds_per_config=2),
)


def benchmark_sweep(select_seeds: SeedSelector) -> None:
    """four agents on Taxi with five seeds as one sweep, against sequential commands"""
    seeds = select_seeds(5)
    grid = f"agent={','.join(SWEEP_AGENTS)} seed={','.join(map(str, seeds))}"
    sequential_seconds = 0.0
    identical_count = 0
    with tempfile.TemporaryDirectory() as output_directory:
        sweep_directory = Path(output_directory, "sweep")
        sweep_arguments = f"-m env=taxi {grid} progress=false run_dir={sweep_directory}"
        sweep_seconds = run_script("train.py", sweep_arguments).seconds
        for agent_name, seed in itertools.product(SWEEP_AGENTS, seeds):
            single_run = Path(output_directory, f"{agent_name}{seed}")
            result = run_train_command(f"agent={agent_name} env=taxi seed={seed}", single_run)
            sequential_seconds += result["command_seconds"]
            (swept_run,) = sweep_directory.glob(f"taxi_{agent_name}_seed{seed}_*")
            identical_count += read_policy_bytes(single_run) == read_policy_bytes(swept_run)
    print_comparison("wall time", sweep_seconds, sequential_seconds, "s", lower_is_better=True)
    print_row("bit-identical policies", f"{identical_count} of {len(SWEEP_AGENTS) * len(seeds)}")


def benchmark_report(select_seeds: SeedSelector) -> None:
    """wall time of dqn compare on 500 runs, which are noisy copies of a tabular and a DQN run"""
    generator = random.Random(0)
    with tempfile.TemporaryDirectory() as output_directory:
        source_runs = [Path(output_directory, agent_name) for agent_name in ("q_learning", "dqn")]
        for source_run in source_runs:
            run_train_command(f"agent={source_run.name} env=taxi pictures=false", source_run)
        runs_directory = Path(output_directory, "runs")
        report_path = Path(output_directory, "report.html")
        for size in REPORT_SIZES:
            _generate_runs(source_runs, runs_directory, size, generator)
            seconds = run_script("compare.py", f"{runs_directory} --out {report_path}").seconds
            print_row(
                f"{size.env_count} envs, {size.configs_per_env} configs, "
                f"{size.seeds_per_config} seeds",
                f"{seconds:.1f} s, {report_path.stat().st_size / 1e6:.1f} MB",
            )
            shutil.rmtree(runs_directory)


def _generate_runs(
    source_runs: list[Path], runs_directory: Path, size: ReportSize, generator: random.Random
) -> None:
    """Fill `runs_directory` with copies of `source_runs` that differ in config and results."""
    combinations = itertools.product(*(range(count) for count in size))
    for run_index, (env_index, config_index, seed) in enumerate(combinations):
        run_directory = runs_directory / str(run_index)
        shutil.copytree(
            source_runs[config_index % len(source_runs)],
            run_directory,
            ignore=shutil.ignore_patterns(CHECKPOINT_FILE, "events.*"),
        )
        config = read_yaml(run_directory / CONFIG_FILE)
        config["seed"] = seed
        config["eval"]["max_steps"] = 200 + env_index  # each protocol gets a section of the report
        config["agent"]["learning_rate"] = (1 + config_index) / 1000
        (run_directory / CONFIG_FILE).write_text(format_yaml(config))
        _randomize_results(run_directory, generator)


def _randomize_results(run_directory: Path, generator: random.Random) -> None:
    summary = read_summary(run_directory) | {"exact_return": generator.uniform(0, 7)}
    (run_directory / SUMMARY_FILE).write_text(json.dumps(summary))
    header, *rows = (run_directory / CURVES_FILE).read_text().splitlines()
    lines = [header]
    for row in rows:
        other_columns, _, value = row.rpartition(",")
        lines.append(f"{other_columns},{float(value) * generator.uniform(0.5, 1)}")
    (run_directory / CURVES_FILE).write_text("\n".join(lines) + "\n")
