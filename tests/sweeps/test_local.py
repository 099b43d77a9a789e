"""Sweeps with the local launcher."""

import os
import signal
import subprocess
import time
from pathlib import Path

import gymnasium as gym
import psutil
import pytest
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.plugins.hparams import metadata

import dqn
from dqn.cli import main
from dqn.storage.checkpoint import read_checkpoint_metadata
from tests.helpers import snapshot_directory
from tests.sweeps.helpers import (
    LONG_RUN_ARGUMENTS,
    LONG_RUN_STEPS,
    MINIMAL_OUTPUT,
    POLL_SECONDS,
    SWEEP_COMMAND,
    assert_sweep_matches_single_runs,
    count_training_sessions,
    wait_for_run_file,
)


def read_hparams(event_path):
    """Return the hyperparameters that TensorBoard's HParams tab reads from an event file."""
    events = LegacyEventFileLoader(str(event_path)).Load()
    values = [value for event in events for value in event.summary.value]
    (session_start,) = [value for value in values if value.tag == metadata.SESSION_START_INFO_TAG]
    content = session_start.metadata.plugin_data.content
    return metadata.parse_session_start_info_plugin_data(content).hparams


def is_process_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_sweep_matches_single_runs_and_skips_invalid_and_finished_runs(capsys):
    overrides = ["total_steps=5500", "pictures=false", "eval.episodes=2"]
    assert main(["train", "-m", "agent=sarsa,dqn,oops", "seed=0,1,1", *overrides]) == 1
    assert "agent=oops failed: Unknown agent" in capsys.readouterr().err
    assert_sweep_matches_single_runs(expected_run_count=4)

    snapshots = {path: snapshot_directory(path) for path in Path("runs").iterdir()}
    assert main(["train", "-m", "seed=0,1,2", "agent=sarsa", *overrides]) == 0
    assert "3 runs in runs; 2 already finished" in capsys.readouterr().out
    assert {path: snapshot_directory(path) for path in snapshots} == snapshots

    logged_runs = []
    for event_path in Path("runs").glob("*sarsa*/events.*"):
        hparams = read_hparams(event_path)
        logged_runs.append((hparams["agent.name"].string_value, hparams["seed"].number_value))
    assert sorted(logged_runs) == [("sarsa", 0), ("sarsa", 1), ("sarsa", 2)]


def test_exception_or_worker_crash_fails_only_its_run_and_cpus_sets_thread_count():
    def fail_depending_on_gamma(log_step):
        Path(f"threads{os.environ['OMP_NUM_THREADS']}").touch()
        if log_step.agent.settings.gamma == 0.1:
            raise ZeroDivisionError
        if log_step.agent.settings.gamma == 0.2:
            os._exit(7)

    other_children = set(psutil.Process().children())
    result = dqn.sweep(
        {"agent.gamma": [0.1, 0.2, 0.3], "env": [lambda: gym.make("FrozenLake-v1")]},
        agent="sarsa",
        total_steps=300,
        callback=fail_depending_on_gamma,
        sweep={"jobs": 1, "cpus": 3},
        **MINIMAL_OUTPUT,
    )
    messages = {directory.split("_")[2]: message for directory, message in result.failed.items()}
    assert "ZeroDivisionError" in messages["gamma=0.1"]
    assert "exit status 7" in messages["gamma=0.2"]
    assert [dqn.load(path).settings.gamma for path in result.finished] == [0.3]
    assert [path.name for path in Path().glob("threads*")] == ["threads3"]
    assert set(psutil.Process().children()) <= other_children


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGKILL], ids=lambda s: s.name)
def test_interrupted_sweep_saves_active_run_and_resumes_it(stop_signal):
    command = [*SWEEP_COMMAND, *LONG_RUN_ARGUMENTS, "seed=0,1", "sweep.jobs=1"]
    # Without periodic saves, only the stop writes a checkpoint.
    with subprocess.Popen([*command, "checkpoint_seconds=1000"]) as sweep_process:
        checkpoint_path = wait_for_run_file(sweep_process, "best.safetensors") / "checkpoint.zip"
        workers = psutil.Process(sweep_process.pid).children()
        sweep_process.send_signal(stop_signal)
    while any(map(is_process_alive, workers)):
        time.sleep(POLL_SECONDS)
    assert 0 < read_checkpoint_metadata(checkpoint_path, allow=()).steps < LONG_RUN_STEPS
    assert len(list(Path("runs").iterdir())) == 1

    assert main(["train", "-m", "seed=0", *LONG_RUN_ARGUMENTS]) == 0
    assert count_training_sessions(checkpoint_path.parent) == 2
    assert_sweep_matches_single_runs(expected_run_count=1)
