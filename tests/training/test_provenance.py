"""Edits to the user's code, in sweeps, comparisons and resumed runs."""

import importlib
import json
import os
import random
import sys
import uuid
from functools import partial
from pathlib import Path

import gymnasium as gym
import pytest
from gymnasium.envs.toy_text import TaxiEnv

import dqn
from dqn.storage.run_directory import PROVENANCE_FILE
from dqn.sweeps.planning import plan_sweep
from tests.helpers import snapshot_directory

SOURCE = """
import gymnasium as gym
import dqn

class Bandit(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, scale=1):
        self.scale = scale

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.scale * REWARD, True, False, {}

gym.registry.pop("Bandit-v0", None)
gym.register("Bandit-v0", Bandit)
"""
SHORT_RUN = {"total_steps": 8, "num_envs": 2, "log_interval": 8, "eval.episodes": 1}


@pytest.fixture
def write_env(monkeypatch, tmp_path):
    """Return a function that writes the module my_env, and imports it again."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write_and_import(reward, comment=""):
        Path("my_env.py").write_text(SOURCE.replace("REWARD", f"{reward}") + comment)
        sys.modules.pop("my_env", None)
        importlib.invalidate_caches()
        return importlib.import_module("my_env")

    yield write_and_import
    sys.modules.pop("my_env", None)
    gym.registry.pop("Bandit-v0", None)


def run_sweep(train, env, seeds, **overrides):
    """Train a sweep's new runs in this process, and return their number."""
    values = {"agent": "random", "env": env, **SHORT_RUN, **overrides}
    runs, _ = plan_sweep({"seed": seeds}, values, Path("runs"))
    new_runs = [run for run in runs if not run.job.run_directory.exists()]
    for run in new_runs:
        train(**values, seed=run.config.run.seed, run_dir=run.job.run_directory)
    return len(new_runs)


def read_rows():
    """Return the mean return and the number of seeds of each row of the comparison."""
    frame = dqn.compare("runs")
    return sorted(zip(frame["mean"], frame["seeds"], strict=True))


def test_sweep_trains_edited_code_again_and_compare_separates_it(train, write_env):
    write_env(reward=1)
    assert run_sweep(train, "my_env:Bandit-v0", [0, 1]) == 2
    write_env(reward=100)
    assert run_sweep(train, "my_env:Bandit-v0", [0, 1, 2]) == 3
    write_env(reward=1, comment="# restored")
    assert run_sweep(train, "my_env:Bandit-v0", [0, 1]) == 0
    assert read_rows() == [(1, 2), (100, 3)]


@pytest.mark.parametrize(
    ("age_seconds", "expected_rows"), [(60, [(1, 2)]), (-60, [(1, 1), (1, 2)])]
)
def test_run_without_provenance_is_reused_unless_its_code_is_newer(
    train, write_env, age_seconds, expected_rows
):
    write_env(reward=1)
    run_sweep(train, "my_env:Bandit-v0", [0])
    next(Path("runs").glob(f"*/{PROVENANCE_FILE}")).unlink()
    modification_time = Path("my_env.py").stat().st_mtime - age_seconds
    os.utime("my_env.py", (modification_time, modification_time))
    run_sweep(train, "my_env:Bandit-v0", [0, 1])
    assert read_rows() == expected_rows


def test_edited_component_is_a_separate_row(train, write_env):
    for action in (0, 1):
        body = f"def act(self, observations, masks=None): return observations * 0 + {action}"
        module = write_env(
            1, f"from tabular.baselines import RandomAgent\nclass A(RandomAgent):\n {body}"
        )
        train(module.A, "frozenlake", **SHORT_RUN)
    labels = dqn.compare("runs")["label"]
    assert [label.startswith("my_env:A code=") for label in labels] == [True, True]


def test_compare_keeps_the_newest_repeat(train):
    for name in ("a", "c", "b"):
        train("random", "frozenlake", run_dir=f"runs/{name}", **SHORT_RUN)
    with pytest.warns(UserWarning, match="Excluded 2 runs"):
        excluded = dqn.compare("runs").attrs["left_out"]
    assert sorted(Path(path).name for path in excluded) == ["a", "c"]


@pytest.mark.parametrize("num_envs", [1, 2])
def test_resume_refuses_another_factory_and_changes_no_file(train, write_env, num_envs):
    bandit = write_env(reward=1).Bandit
    run = train("random", lambda: bandit(1), **SHORT_RUN | {"num_envs": num_envs})
    files = snapshot_directory(run.dir)
    resume = partial(dqn.train, resume=run.dir, progress=False)
    with pytest.raises(dqn.UsageError, match="allow_env_change"):
        resume(env=lambda: bandit(50), total_steps=16)
    assert snapshot_directory(run.dir) == files
    assert resume(env=lambda: bandit(scale=1), total_steps=16).summary["code_changed_at"] == []
    summary = resume(env=lambda: bandit(50), total_steps=24, allow_env_change=True).summary
    assert (summary["eval_return"], summary["code_changed_at"]) == (50, [16])
    assert summary["factory_digest"] == run.summary["factory_digest"]


def test_resume_after_an_edit_continues_and_records_it(train, write_env, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["script.py", "--fast"])
    run = train("random", write_env(reward=1).Bandit, **SHORT_RUN)
    edited = write_env(reward=100, comment="Bandit.extra = 1").Bandit
    summary = dqn.train(env=edited, resume=run.dir, total_steps=16, progress=False).summary
    assert (summary["eval_return"], summary["code_changed_at"]) == (100, [8])
    assert summary["episodes_restarted_at"] == [8]
    first, second = json.loads((run.dir / PROVENANCE_FILE).read_text())
    assert (first["step"], second["step"], second["command"]) == (0, 8, sys.argv)
    assert first["env_code"] != second["env_code"]


@pytest.mark.parametrize("create_id", [lambda: uuid.uuid4().hex, lambda: random.randrange(2)])
def test_single_instances_with_own_ids_are_pooled_and_reused(train, write_env, create_id):
    bandit = write_env(reward=1).Bandit

    def create_env(scale):
        env = bandit(scale)
        env.session_id = create_id()
        return env

    for expected_count in (3, 0):
        assert run_sweep(train, partial(create_env, 1), [0, 1, 2], num_envs=1) == expected_count
    run_sweep(train, partial(create_env, 5), [3], num_envs=1)
    assert read_rows() == [(1, 3), (5, 1)]


def test_single_instances_with_other_data_are_separate_rows(train, write_env):
    bandit = write_env(reward=1).Bandit
    for seed, scale in enumerate("17"):
        Path("data.txt").write_text(scale)
        overrides = SHORT_RUN | {"num_envs": 1, "seed": seed}
        train("random", lambda: bandit(int(Path("data.txt").read_text())), **overrides)
    assert read_rows() == [(1, 1), (7, 1)]


def test_single_instance_is_constructed_with_the_seed_of_the_run(train, write_env):
    bandit = write_env(reward=1).Bandit

    def create_env():
        return bandit(random.random())

    runs = [train("random", create_env, **SHORT_RUN | {"num_envs": 1}, seed=s) for s in (0, 1, 1)]
    first, second, repeated = (run.summary["eval_return"] for run in runs)
    assert first != second == repeated
    assert dqn.evaluate(runs[1].dir, factory=create_env, seed=7).mean_return == pytest.approx(
        second
    )


def test_patched_env_class_is_stepped_and_has_no_exact_results(train, monkeypatch):
    monkeypatch.setattr(TaxiEnv, "step", lambda self, action: (0, 1000.0, True, False, {}))
    run = train("random", "taxi", **SHORT_RUN)
    assert (run.summary["eval_return"], run.summary["exact_return"]) == (1000, None)
    assert json.loads((run.dir / PROVENANCE_FILE).read_text())[0]["env_code"] is not None
