"""Validating a sweep, and assigning its runs to directories."""

from pathlib import Path

import pytest

import dqn
from dqn.cli import main
from tests.helpers import snapshot_directory
from tests.sweeps.helpers import MINIMAL_OUTPUT


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("seed=0,1 gamma=0.9", "Did you mean 'agent.gamma'"),
        ("seed=range(0,100000000000)", "the limit is 10,000"),
        ("seed=range(0,5,0)", "Cannot parse the value of seed"),
        ("seed=0,x", "seed must be a number"),
        ("seed=0,1 sweep.launcher=rey", "Did you mean 'ray'"),
        ("seed=0,1 sweep.gpus=1", "apply only to a cluster"),
        ("seed=0,1 sweep.launcher=slurm", "needs sbatch"),
        ("sweep.jobs=1,2", "cannot be swept"),
        ("seed=0,1 resume=a", "run the same command again"),
    ],
)
def test_invalid_sweep_creates_no_directory(capsys, monkeypatch, arguments, expected_message):
    monkeypatch.setenv("PATH", "")
    assert main(["train", "-m", *arguments.split()]) == 2
    assert expected_message in capsys.readouterr().err
    assert not list(Path().iterdir())


def test_sweep_reuses_existing_runs_unless_their_budget_was_extended():
    overrides = {"agent": "sarsa", "env": "cliff", "total_steps": 200, "sweep": {"jobs": 1}}
    overrides |= MINIMAL_OUTPUT
    first_sweep = dqn.sweep(
        {"seed": range(3)}, callback=lambda log_step: log_step.stop(), **overrides
    )
    completed_run, extended_run, stopped_run = first_sweep.finished
    dqn.train(resume=completed_run, total_steps=200)
    dqn.train(resume=extended_run, total_steps=900)
    completed_run_files = snapshot_directory(completed_run)

    # gamma=1 is the preset's value, so sweeping it changes only the directories' labels.
    second_sweep = dqn.sweep({"seed": range(3), "agent.gamma": [1]}, **overrides)
    assert second_sweep.finished[0] == completed_run
    assert second_sweep.finished[1] != extended_run
    assert second_sweep.finished[2] == stopped_run
    assert [dqn.load(path).steps for path in second_sweep.finished] == [200, 200, 200]
    assert dqn.load(extended_run).steps == 900
    assert snapshot_directory(completed_run) == completed_run_files


def test_distinct_classes_with_same_name_are_rejected():
    agent_classes = [type("BonusDQN", (dqn.DQN,), {"bonus": bonus}) for bonus in (0, 1)]
    with pytest.raises(dqn.UsageError, match="have the same run id"):
        dqn.sweep({"agent": agent_classes})
