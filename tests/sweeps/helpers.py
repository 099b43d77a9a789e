"""Helpers for the tests that run a sweep in a subprocess and compare it with single runs."""

import json
import sys
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

import dqn
from dqn.config.yaml_io import read_yaml
from dqn.sweeps.planning import plan_sweep
from tests.helpers import REPOSITORY_ROOT, have_equal_weights, read_curve_rows

SWEEP_COMMAND = [sys.executable, REPOSITORY_ROOT / "scripts" / "train.py", "-m"]
# About two seconds of training, with frequent checkpoints.
LONG_RUN_STEPS = 20_000_000
LONG_RUN_ARGUMENTS = [
    "agent=q_learning",
    f"total_steps={LONG_RUN_STEPS}",
    "pictures=false",
    "checkpoint_seconds=0.05",
]
MINIMAL_OUTPUT = {"pictures": False, "progress": False, "eval.episodes": 2, "eval.max_steps": 5}
POLL_SECONDS = 0.01


def plan_runs(grid, **fixed_values):
    """Return the planned runs of a sweep in runs/."""
    return plan_sweep(grid, fixed_values, Path("runs")).runs


def assert_sweep_matches_single_runs(expected_run_count):
    """Assert that each finished run in runs/ has the weights and curves of a `dqn.train` call."""
    run_directories = [path.parent for path in Path("runs").glob("*/summary.json")]
    assert len(run_directories) == expected_run_count
    for run_directory in run_directories:
        config = read_yaml(run_directory / "config.yaml")
        overrides = {key: config[key] for key in ("seed", "total_steps", "eval", "pictures")}
        expected_agent, expected_rows = _train_once(config["agent"]["name"], json.dumps(overrides))
        assert have_equal_weights(dqn.load(run_directory), expected_agent)
        assert read_curve_rows(run_directory) == expected_rows


@cache
def _train_once(agent_name, overrides_json):
    """Return the agent and the curve rows of a single run. Several tests compare with each one."""
    with tempfile.TemporaryDirectory() as run_directory:
        run = dqn.train(agent_name, run_dir=run_directory, **json.loads(overrides_json))
        return run.agent, read_curve_rows(run_directory)


def wait_for_run_file(sweep_process, file_name):
    """Wait until a run in runs/ has written `file_name`, and return the run's directory."""
    while not (paths := list(Path("runs").glob(f"*/{file_name}"))):
        assert sweep_process.poll() is None
        time.sleep(POLL_SECONDS)
    return paths[0].parent


def find_training_processes(ancestor_pid):
    """Return a dict from each run directory in runs/ to the descendant process that locks it."""
    processes = {}
    for process in psutil.Process(ancestor_pid).children(recursive=True):
        with suppress(psutil.Error):  # the process has just exited
            for open_file in process.open_files():
                path = Path(open_file.path)
                if path.match("runs/*/.lock"):
                    processes[path.parent] = process
    return processes


def count_training_sessions(run_directory):
    """Return how often the run was started or resumed. Each time, it creates an event file."""
    return len(list(run_directory.glob("events.*.dqn")))
