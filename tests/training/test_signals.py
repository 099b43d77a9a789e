"""Runs that a signal stops or kills."""

import random
import shlex
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import dqn
from dqn.cli import main
from dqn.evaluation.evaluator import Evaluator
from dqn.training import signals
from tests.helpers import REPOSITORY_ROOT, have_equal_weights, read_curve_rows
from tests.training.helpers import (
    SHORT_RUN,
    SINGLE_ENV_DQN_RUN,
    assert_runs_are_equal,
    create_faulty_factory,
    read_checkpoint_steps,
)
from tests.utils.helpers import install_signal_handler

TRAIN_COMMAND = [sys.executable, REPOSITORY_ROOT / "scripts" / "train.py"]


def read_last_logged_step(run_directory):
    path = Path(run_directory, "curves.csv")
    complete_rows = path.read_bytes().split(b"\n")[1:-1] if path.exists() else []
    return int(complete_rows[-1].split(b",")[0]) if complete_rows else 0


def start_training_process(arguments, run_directory):
    """Start the train command, and return its process once it has logged a new step."""
    previous_step = read_last_logged_step(run_directory)
    process = subprocess.Popen([*TRAIN_COMMAND, *arguments], stderr=subprocess.PIPE, text=True)
    while read_last_logged_step(run_directory) <= previous_step:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    return process


@pytest.mark.parametrize(
    ("signal_number", "exit_status"), [(signal.SIGINT, 130), (signal.SIGTERM, -15)]
)
def test_signal_saves_run_and_prints_resume_command(capsys, signal_number, exit_status):
    run_directory = "mes essais/é 1"
    arguments = ["agent=q_learning", "total_steps=1e12", "log_interval=1e5", "pictures=false"]
    process = start_training_process([*arguments, f"run_dir={run_directory}"], run_directory)
    try:
        with pytest.raises(dqn.UsageError, match="in use by a run"):
            dqn.train(resume=run_directory)
        process.send_signal(signal_number)
        process.send_signal(signal_number)  # `make` and `timeout` deliver it twice
        _, stderr = process.communicate(timeout=5)
    finally:
        process.kill()
    steps = read_checkpoint_steps(run_directory)
    assert process.returncode == exit_status
    assert f"Stopped at step {steps:,}." in stderr
    _, *resume_arguments = shlex.split(stderr.splitlines()[-1])
    assert main([*resume_arguments, f"total_steps={steps + 256}"]) == 0
    assert f"from step {steps:,}" in capsys.readouterr().out


def test_resume_after_sigkill_matches_uninterrupted_run(train):
    overrides = {"total_steps": 4e6, "log_interval": 5e4, "eval.interval": 2e6, "pictures": False}
    uninterrupted = train("sarsa", "taxi", **overrides)
    rng = random.Random(0)
    arguments = ["agent=sarsa", "run_dir=a", "checkpoint_seconds=0.001"]
    arguments += [f"{key}={value}" for key, value in overrides.items()]
    for _ in range(3):
        with start_training_process(arguments, "a") as process:
            time.sleep(rng.uniform(0, 0.03))
            process.kill()
        assert process.returncode == -signal.SIGKILL
        arguments = ["resume=a"]
    resumed = dqn.train(resume="a", checkpoint_seconds=None)
    assert have_equal_weights(resumed.agent, uninterrupted.agent)
    assert read_curve_rows("a") == read_curve_rows(uninterrupted.dir)


def test_second_sigint_aborts_blocked_step(train, monkeypatch):
    monkeypatch.setattr(signals, "DEBOUNCE_SECONDS", 0)

    def send_two_signals():
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
        pytest.fail("the step was not aborted")

    factory = create_faulty_factory(150, get_reward=send_two_signals)
    with pytest.raises(KeyboardInterrupt):
        train("dqn", factory, run_dir="a", **SINGLE_ENV_DQN_RUN)
    assert read_checkpoint_steps("a") == 150
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


def test_later_sigterm_or_sigusr2_does_not_abort_a_save(monkeypatch):
    monkeypatch.setattr(signals, "DEBOUNCE_SECONDS", 0)
    delivered_signals = []
    with (
        install_signal_handler(signal.SIGTERM, lambda number, _: delivered_signals.append(number)),
        signals.SignalHandler() as handler,
    ):
        handler.is_deferring = True
        try:
            for number in (signal.SIGTERM, signal.SIGUSR2, signal.SIGTERM):
                signal.raise_signal(number)
        except KeyboardInterrupt:
            pytest.fail("the save was aborted")
    assert delivered_signals == [signal.SIGTERM]


def test_sigint_aborts_evaluation_and_resumed_run_repeats_it(train, monkeypatch):
    uninterrupted = train("sarsa", "taxi", **SHORT_RUN)

    def send_signal(evaluator, *arguments):
        signal.raise_signal(signal.SIGINT)
        pytest.fail("the evaluation was not aborted")

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match="from step 800"):
        patch.setattr(Evaluator, "evaluate", send_signal)
        train("sarsa", "taxi", run_dir="a", **SHORT_RUN)
    assert_runs_are_equal(dqn.train(resume="a"), uninterrupted)


def test_train_works_outside_main_thread(train):
    overrides = {"total_steps": 10, "run_dir": "a"}
    thread = threading.Thread(target=train, args=("random", "taxi"), kwargs=overrides)
    thread.start()
    thread.join()
    assert read_checkpoint_steps("a") >= 10
