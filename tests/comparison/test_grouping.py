"""Which runs are pooled, how rows are labeled, and which runs are excluded."""

import os
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import TransformReward

import dqn
from dqn.cli import main
from dqn.config import identity
from tests.comparison.helpers import write_fake_run


def test_only_seeds_of_one_config_are_pooled_and_labels_show_differences():
    base_config = {"agent__lr": 1, "agent__n": 1}
    write_fake_run("1", 1, **base_config)
    write_fake_run("2", 3, seed=1, pictures=False, log_interval=3, **base_config)
    variants = [
        {"agent__lr": 2},
        {"agent__n": 3},
        {"total_steps": 99},
        {"summary": {"device": "cuda:0"}},
        {"summary": {"extended_from": [5, None]}},
        {"agent": "b", "agent__lr": 7},
        {"env": "f"},
        {"env__kwargs": {"rain": True}},
        {"eval__epsilon": 0.1},
        {"eval__episodes": 3},
        {"summary": {"stopped_early": True}},
    ]
    for index, variant in enumerate(variants, start=3):
        write_fake_run(str(index), -index, seed=2, **base_config | variant)

    table = dqn.compare(["runs", "runs/1"])
    assert table[["environment", "label", "seeds", "mean"]].to_numpy().tolist() == [
        ["e", "a", 2, 2],
        ["e", "a lr=2", 1, -3],
        ["e", "a n=3", 1, -4],
        ["e", "a total_steps=99", 1, -5],
        ["e", "a device=cuda:0", 1, -6],
        ["e", "a extended_from=[5,null]", 1, -7],
        ["e", "b", 1, -8],
        ["e", "a eval.episodes=3", 1, -12],
        ["e", "a stopped_early=true", 1, -13],
        ["e eval.epsilon=0.1", "a", 1, -11],
        ["e rain=true", "a", 1, -10],
        ["f", "a", 1, -9],
    ]
    assert table["mean_low"].notna().tolist() == [True] + [False] * 11


def test_execution_settings_do_not_split_rows():
    write_fake_run("1", 1, agent__algorithm="dqn", agent__spare_cores=0, env__workers=0)
    write_fake_run("2", 3, seed=1, agent__algorithm="dqn", agent__spare_cores=2, env__workers=4)
    assert dqn.compare("runs")["seeds"].tolist() == [2]


@pytest.fixture
def treat_n_steps_as_new_setting(monkeypatch):
    """Remove agent.n_steps, whose default is 1, from the settings that every identity includes."""
    base_names = identity.BASE_SETTING_NAMES["DQNSettings"].replace("n_steps", "")
    monkeypatch.setitem(identity.BASE_SETTING_NAMES, "DQNSettings", base_names)
    monkeypatch.setattr(
        identity, "_get_scopes_and_defaults", identity._get_scopes_and_defaults.__wrapped__
    )


@pytest.mark.usefixtures("treat_n_steps_as_new_setting")
def test_run_without_a_new_setting_is_pooled_with_run_at_its_default():
    write_fake_run("1", 5, seed=0, agent__algorithm="dqn", agent__n_steps=1)
    write_fake_run("2", 3, seed=1, agent__algorithm="dqn")
    write_fake_run("3", 1, seed=2, agent__algorithm="dqn", agent__n_steps=3)
    rows = dqn.compare("runs")[["label", "seeds", "mean"]].to_numpy().tolist()
    assert rows == [["a n_steps=1", 2, 4], ["a n_steps=3", 1, 1]]


def test_factories_are_grouped_by_fingerprint_without_saving_env_attributes(train):
    # A factory named "make" is labeled with the id of its environment.
    def make(reward_scale, time_limit=5, is_slippery=True):
        env = gym.make("FrozenLake-v1", is_slippery=is_slippery, max_episode_steps=time_limit)
        env.action_space.seed(seed)
        env.reset(seed=seed)
        env.token = "secret"
        env.creation_time = time.perf_counter()
        return TransformReward(env, lambda reward: reward * reward_scale.value)

    scale_1, scale_2 = (SimpleNamespace(value=value) for value in np.arange(1, 3))
    factory_arguments = [[scale_1], [scale_1], [scale_2], [scale_1, 6], [scale_1, 5, False]]
    for seed, arguments in enumerate(factory_arguments):
        train("sarsa", partial(make, *arguments), total_steps=10, num_envs=1, seed=seed)

    table = dqn.compare("runs")
    assert sorted(table["seeds"]) == [1, 1, 1, 2]
    assert "FrozenLake-v1(6)" in set(table["environment"])
    assert not [path for path in Path("runs").glob("*/*") if b"secret" in path.read_bytes()]


def test_excluded_runs_are_listed_with_reasons(capsys):
    os.utime(write_fake_run("duplicate", 2) / "config.yaml", (0, 0))
    write_fake_run("complete", 1)
    write_fake_run("newer", 9, seed=9, summary={"format_version": 1000})
    for seed, file_name in enumerate(["summary.json", "config.yaml", "curves.csv"], start=1):
        (write_fake_run(f"no {file_name}", 9, seed) / file_name).unlink()
        path = write_fake_run(f"truncated {file_name}", 9, seed) / file_name
        path.write_bytes(path.read_bytes()[:-25])

    with pytest.warns(match="Excluded 8 runs"):
        table = dqn.compare("runs")
    assert table["mean"].tolist() == [1]
    assert {Path(path).name: reason for path, reason in table.attrs["left_out"].items()} == {
        "duplicate": "the same config and seed as runs/complete",
        "newer": "saved by a newer release",
        "no config.yaml": "Cannot read runs/no config.yaml/config.yaml: No such file or directory.",
        "no curves.csv": "curves.csv is missing",
        "no summary.json": "unfinished",
        "truncated config.yaml": "config.yaml is corrupted",
        "truncated curves.csv": "curves.csv is corrupted",
        "truncated summary.json": "summary.json is corrupted",
    }
    assert main(["compare", "runs", "--out", "table.md"]) == 0
    assert "no summary.json: unfinished" in capsys.readouterr().out
    assert "unfinished" in Path("table.md").read_text()
