"""Evaluation runs episodes to completion, and reports those that reach its step limit."""

from pathlib import Path

import pytest

import dqn
from tests.helpers import FINAL_LOG_ONLY, CorridorEnv, StepCounterEnv

ONE_EPISODE = {"eval__episodes": 1, **FINAL_LOG_ONLY}


@pytest.mark.parametrize(
    ("length", "total_steps"),
    [(1500, 10), (12_000, 12_000)],
    ids=["no training episode ended", "longer than the probe episode"],
)
def test_long_episode_is_played_to_its_end(train, length, total_steps):
    env = StepCounterEnv(length)
    run = train("random", env, total_steps=total_steps, **ONE_EPISODE)
    assert (run.summary["eval_return"], run.summary["eval_unfinished"]) == (length, 0)
    assert dqn.evaluate(run.dir, factory=env).mean_return == length


def test_endless_episode_is_stopped_and_reported(train, capsys):
    run = train("random", StepCounterEnv, total_steps=10, num_envs=2, progress=True, **ONE_EPISODE)
    keys = ("eval_return", "eval_unfinished", "eval_max_steps")
    assert [run.summary[key] for key in keys] == [1000, 1, 1000]
    assert "1 of 1 episode had not ended after 1,000 steps" in capsys.readouterr().out
    dqn.compare(run.dir, "table.md")
    assert "Stopped at eval.max_steps" in Path("table.md").read_text()


def test_truncation_by_the_environment_is_not_reported_as_unfinished(train):
    class NonterminatingEnv(CorridorEnv):
        def step(self, action):
            return super().step(0)

    run = train("random", NonterminatingEnv, total_steps=20, num_envs=1)
    assert (run.summary["eval_capped"], run.summary["eval_unfinished"]) == (20, 0)
    dqn.compare(run.dir, "table.md")
    assert "eval.max_steps" not in Path("table.md").read_text()
