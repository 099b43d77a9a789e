"""Running dqn and the baselines, and reading the results of runs."""

import csv
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

import dqn
from dqn.storage.run_directory import CURVES_FILE
from dqn.storage.summary_file import read_summary

SCRIPT_DIRECTORY = Path(__file__).parent.parent
MINIMAL_EVALUATION = "eval.episodes=1 eval.max_steps=1 eval.interval=1000000000"
BYTES_PER_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024

# The measurements of one run, by name. For dqn, these are the keys of summary.json and
#   curves:                the logged values, by tag
#   train_seconds_by_step: the training time at each log step
# A run in its own process also has `command_seconds`, and `run_train_command` adds `peak_rss_mb`.
type Result = dict[str, Any]
# Takes a suite's default number of seeds, and returns the seeds to run under `--seeds`.
type SeedSelector = Callable[[int], range]


class ScriptResult(NamedTuple):
    seconds: float
    stdout: str


class CurveRow(NamedTuple):
    """One row of curves.csv."""

    step: int
    tag: str
    value: float
    train_seconds: float


def start_train_command(arguments: str) -> subprocess.Popen[bytes]:
    """Start `dqn train` with the space-separated `arguments`, without a progress bar."""
    command = [sys.executable, str(SCRIPT_DIRECTORY / "train.py"), "progress=false"]
    return subprocess.Popen([*command, *arguments.split()])


def run_train_command(arguments: str, run_directory: Path | None = None) -> Result:
    """Run `dqn train` and return its result. Without `run_directory`, its files are deleted."""
    with nullcontext(run_directory) if run_directory else tempfile.TemporaryDirectory() as path:
        start_time = perf_counter()
        with start_train_command(f"run_dir={path} {arguments}") as process:
            _, wait_status, resource_usage = os.wait4(process.pid, 0)
        command_seconds = perf_counter() - start_time
        if wait_status:
            sys.exit(f"The command failed: dqn train {arguments}")
        return read_result(Path(path)) | {
            "command_seconds": command_seconds,
            "peak_rss_mb": resource_usage.ru_maxrss * BYTES_PER_MAXRSS_UNIT / 1e6,
        }


def run_script(name: str, arguments: str, expected_status: int = 0) -> ScriptResult:
    """Run and time the script `name` in scripts/, with the space-separated `arguments`."""
    command = [sys.executable, str(SCRIPT_DIRECTORY / name), *arguments.split()]
    start_time = perf_counter()
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode != expected_status:
        sys.exit(f"{name} {arguments} exited with status {process.returncode}:\n{process.stderr}")
    return ScriptResult(perf_counter() - start_time, process.stdout)


def run_in_subprocess(function: Callable[..., Result], *args: object, **kwargs: object) -> Result:
    """Run a baseline in a new process, so that its `command_seconds` include its imports too."""
    start_time = perf_counter()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        result = executor.submit(function, *args, **kwargs).result()
    return result | {"command_seconds": perf_counter() - start_time}


def run_interleaved(
    arguments: str, run_baseline: Callable[[int], Result], seeds: range, baseline_seeds: range
) -> tuple[list[Result], list[Result]]:
    """Return the results of `dqn train arguments` and of `run_baseline`, for each of their seeds.

    The baseline's runs are spread among dqn's, so that drift in the machine's speed affects both.
    """
    results = []
    baseline_results = []
    seed_groups = np.array_split(seeds, len(baseline_seeds))
    for seed_group, baseline_seed in zip(seed_groups, baseline_seeds, strict=True):
        baseline_results.append(run_baseline(baseline_seed))
        for seed in seed_group:
            results.append(run_train_command(f"{arguments} seed={seed}"))
    return results, baseline_results


def train_in_process(
    seeds: Iterable[int],
    agent_name: str,
    env: str | Mapping[str, object] | Callable[[], Any],
    agent_settings: Mapping[str, object] | None = None,
    **overrides: object,
) -> list[Result]:
    """Call `dqn.train` for each seed. Evaluation is minimal unless `overrides` contains `eval`."""
    agent = {"name": agent_name, **(agent_settings or {})}
    defaults = {"progress": False, "pictures": False, "eval": {"episodes": 1, "max_steps": 1}}
    arguments: dict[str, Any] = defaults | overrides
    results = []
    for seed in seeds:
        with tempfile.TemporaryDirectory() as run_directory:
            dqn.train(agent, env, seed=seed, run_dir=run_directory, **arguments)
            results.append(read_result(Path(run_directory)))
    return results


def read_result(run_directory: Path) -> Result:
    """Return the summary and the curves of a finished run."""
    train_seconds_by_step = {}
    curves: dict[str, list[float]] = {}
    for row in read_curve_rows(run_directory):
        train_seconds_by_step[row.step] = row.train_seconds
        curves.setdefault(row.tag, []).append(row.value)
    summary = read_summary(run_directory)
    return summary | {"train_seconds_by_step": train_seconds_by_step, "curves": curves}


def read_curve_rows(run_directory: Path) -> list[CurveRow]:
    """Return the complete rows that a run has logged so far. It may still be training."""
    path = run_directory / CURVES_FILE
    if not path.exists():
        return []
    *complete_lines, _ = path.read_text().split("\n")
    return [
        CurveRow(int(row["step"]), row["tag"], float(row["value"]), float(row["train_seconds"]))
        for row in csv.DictReader(complete_lines)
    ]


def read_policy_bytes(run_directory: Path) -> dict[str, bytes]:
    """Return a run's weights in a form that compares bit for bit."""
    return {name: array.tobytes() for name, array in dqn.load(run_directory).state_dict().items()}
