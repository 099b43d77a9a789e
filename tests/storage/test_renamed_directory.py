"""A run follows its directory when that is renamed, and an incomplete one names what it has."""

import os
import sys
from pathlib import Path

import pytest

import dqn
from dqn.utils.files import write_atomically
from tests.helpers import have_equal_weights, interrupt_training, read_curve_rows

SHORT_RUN = {
    "total_steps": 64,
    "num_envs": 8,
    "log_interval": 16,
    "eval__episodes": 1,
    "eval__interval": 32,
}
requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="open files prevent renaming")


@requires_posix
@pytest.mark.parametrize(
    ("source", "destination", "expected_directory"),
    [("runs/a", "runs/b", "runs/b"), ("runs/a", "x/y/b", "x/y/b"), ("runs", "moved", "moved/a")],
)
def test_run_continues_in_renamed_directory(train, source, destination, expected_directory):
    def rename_directory(log_step):
        if log_step.steps == 16:
            os.renames(source, destination)
            Path("runs/a").mkdir(parents=True)  # as another run would

    run = train("sarsa", "frozenlake", run_dir="runs/a", callback=rename_directory, **SHORT_RUN)
    assert run.dir == Path(expected_directory).resolve()
    assert list(Path("runs/a").iterdir()) == []
    assert have_equal_weights(dqn.load(run.dir), run.agent)
    dqn.train(resume=run.dir, total_steps=80, progress=False)
    assert sorted({step for step, _, _ in read_curve_rows(run.dir)}) == [16, 32, 48, 64, 80]


@requires_posix
def test_interrupted_run_is_saved_and_locked_in_renamed_directory(train):
    def rename_directory(log_step):
        if log_step.steps == 16:
            Path("a").rename("b")
            with pytest.raises(dqn.UsageError, match="in use"):
                dqn.train(resume="b")

    with interrupt_training(at_step=40):
        train("sarsa", "frozenlake", run_dir="a", callback=rename_directory, **SHORT_RUN)
    assert dqn.load("b").steps == 40
    assert not Path("a").exists()


@requires_posix
def test_directory_may_be_renamed_during_a_write():
    Path("a").mkdir()
    with write_atomically(Path("a/file")) as file:
        Path("a").rename("b")
        file.write(b"content")
    assert {path.name: path.read_bytes() for path in Path("b").iterdir()} == {"file": b"content"}


def test_evaluate_names_the_best_policy_of_a_run_killed_before_its_first_save(train):
    train("sarsa", "frozenlake", run_dir="runs/a", **SHORT_RUN)
    for name in ("agent.safetensors", "checkpoint.zip", "summary.json"):
        Path("runs/a", name).unlink()
    with pytest.raises(dqn.UsageError, match=r"pass runs.a.best\.safetensors instead"):
        dqn.evaluate("runs/a")
    with pytest.raises(dqn.UsageError, match=r"Did you mean runs.a\?"):
        dqn.evaluate("runs")
    assert len(dqn.evaluate("runs/a/best.safetensors").returns) == 1
