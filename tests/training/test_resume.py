"""Resuming and extending runs. The reference is the same run without an interruption."""

import shutil
from itertools import pairwise
from pathlib import Path

import gymnasium as gym
import pytest
import yaml
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

import dqn
from dqn.config import catalog
from tabular.td import TDAgent
from tests.helpers import (
    edit_checkpoint,
    have_equal_weights,
    interrupt_training,
    read_curve,
    read_curve_rows,
    snapshot_directory,
)
from tests.training.helpers import SHORT_RUN, assert_runs_are_equal, get_short_run_overrides


@pytest.mark.parametrize(
    ("agent", "extra_overrides"),
    [
        *((agent, {}) for agent in catalog.list_names("agent")),
        ("value_iteration", {"agent__slow_sweeps": 80}),
        ("dyna_q", {"env__action_masks": True, "agent__visit_exponent": 0.5}),
        ("sarsa", {"agent__exploration": "persistent", "env__kwargs": {"is_rainy": True}}),
        ("rainbow", {"agent__v_min": None, "agent__v_max": None, "env__action_masks": True}),
        ("pqn", {"agent__noisy": True, "total_steps": None, "total_episodes": 10}),
    ],
    ids=str,
)
def test_every_agent_resumes_bit_for_bit_on_taxi(train, agent, extra_overrides):
    overrides = get_short_run_overrides(agent) | extra_overrides
    uninterrupted = train(agent, "taxi", **overrides)
    with interrupt_training(at_step=100):  # before the first update
        train(agent, "taxi", run_dir="a", **overrides)
    with interrupt_training(at_step=370):  # before the replay buffer is full
        dqn.train(resume="a")
    with interrupt_training(at_step=1400, checkpoint_step=900):
        dqn.train(resume="a")
    assert_runs_are_equal(dqn.train(resume="a"), uninterrupted)


@pytest.mark.parametrize(
    ("env", "extra_overrides"),
    [
        ("cartpole", {}),
        ("acrobot", {"env__workers": 2, "num_envs": 4}),
        (lambda: gym.wrappers.NormalizeReward(gym.make("CartPole-v1")), {"num_envs": 4}),
    ],
    ids=["cartpole", "workers", "wrapper"],
)
def test_run_on_env_of_plain_data_resumes_bit_for_bit(train, env, extra_overrides):
    overrides = get_short_run_overrides("dqn") | extra_overrides
    uninterrupted = train("dqn", env, **overrides | {"env__workers": 0})
    with interrupt_training(at_step=900):
        train("dqn", env, run_dir="a", **overrides)
    assert_runs_are_equal(dqn.train(env=env, resume="a"), uninterrupted)


def test_extension_continues_the_episode_that_evaluation_interrupted_on_a_shared_instance(train):
    overrides = {"agent__epsilon": 0.3, "agent__learning_rate_decay": 0, "eval__episodes": 2}
    long_run = train("q_learning", gym.make("Blackjack-v1"), total_steps=301, **overrides)
    short_run = train("q_learning", gym.make("Blackjack-v1"), total_steps=150, **overrides)
    extended = dqn.train(env=gym.make("Blackjack-v1"), resume=short_run.dir, total_steps=301)
    assert extended.summary["episodes_restarted_at"] == []
    assert have_equal_weights(extended.agent, long_run.agent)


@pytest.mark.parametrize(
    "missing_files", [["summary.json"], ["summary.json", "checkpoint.zip", "agent.safetensors"]]
)
def test_run_killed_before_summary_or_first_checkpoint_resumes_to_same_result(train, missing_files):
    uninterrupted = train("sarsa", "taxi", **SHORT_RUN)
    shutil.copytree(uninterrupted.dir, "a")
    for file_name in missing_files:
        Path("a", file_name).unlink()
    assert_runs_are_equal(dqn.train(resume="a"), uninterrupted)


def test_tensorboard_shows_each_step_once_after_crash_even_if_already_running(train):
    with interrupt_training(at_step=1400, checkpoint_step=500):
        train("q_learning", "taxi", run_dir="a", **SHORT_RUN)
    accumulator = EventAccumulator("a").Reload()
    assert accumulator.Scalars("exact/return")[-1].step == 1280
    dqn.train(resume="a")
    paths = sorted(Path("a").glob("events.*"))
    events = [event for path in paths for event in LegacyEventFileLoader(str(path)).Load()]
    expected_steps = list(range(160, 1601, 160))
    assert [event.step for event in events if len(event.summary.value) > 1] == expected_steps
    assert [event.step for event in accumulator.Reload().Scalars("exact/return")] == expected_steps


def test_value_animation_includes_steps_before_resume(train):
    overrides = {"total_steps": 400, "pictures": True, "log_interval": 100}
    expected_path = train("q_learning", "maze", **overrides).dir / "values.gif"
    with interrupt_training(at_step=250):
        train("q_learning", "maze", run_dir="a", **overrides)
    resumed = dqn.train(resume="a")
    with Image.open(expected_path) as animation:
        assert animation.n_frames > 2
    assert (resumed.dir / "values.gif").read_bytes() == expected_path.read_bytes()


@pytest.mark.parametrize("agent", ["q_learning", "rainbow", "pqn"])
@pytest.mark.parametrize("budget", [{"total_steps": 4800}, {"total_episodes": 30}], ids=str)
def test_larger_budget_continues_learning_without_raising_epsilon(train, agent, budget):
    overrides = get_short_run_overrides(agent) | {
        "agent__exploration_initial_eps": 1,
        "agent__exploration_fraction": 0.9,
        "agent__learning_rate_decay": 1,
    }
    original = train(agent, "taxi", **overrides)
    original_rows = read_curve_rows(original.dir)
    extended = dqn.train(resume=original.dir, **budget)
    assert read_curve_rows(extended.dir)[: len(original_rows)] == original_rows
    epsilons = read_curve(extended, "rollout/exploration_rate")
    assert list(epsilons)[:20] == list(range(160, 3201, 160))
    assert all(earlier >= later for earlier, later in pairwise(epsilons.values()))
    assert not have_equal_weights(original.agent, extended.agent)
    assert extended.summary["train_seconds"] > original.summary["train_seconds"]
    assert yaml.safe_load((original.dir / "config.yaml").read_text()).items() >= budget.items()


def test_extended_run_saves_its_epsilon_and_budget(train):
    train("q_learning", "taxi", run_dir="a", **SHORT_RUN)
    with interrupt_training(at_step=1700):
        dqn.train(resume="a", total_steps=10**6)
    assert dqn.load("a").get_exploration_parameters() == (0.2, 0)
    with interrupt_training(at_step=1800):  # reached only under the larger budget
        dqn.train(resume="a")


def test_replay_buffer_grows_when_run_is_extended(train):
    """With constant schedules, an extended run equals a run with the larger budget."""
    overrides = get_short_run_overrides("rainbow") | {
        "agent__buffer_size": 100_000,
        "agent__epsilon": 0.3,
        "agent__learning_rate_decay": 0,
        "agent__importance_exponent": 1,
    }
    long_run = train("rainbow", "taxi", **overrides)
    short_run = train("rainbow", "taxi", **overrides | {"total_steps": 320})
    extended = dqn.train(resume=short_run.dir, total_steps=1600)
    assert have_equal_weights(extended.agent, long_run.agent)


def test_resuming_finished_run_modifies_no_file(train):
    overrides = get_short_run_overrides("dqn")
    run = train("dqn", "taxi", **overrides)
    files = snapshot_directory(run.dir)
    resumed = train("dqn", "Taxi-v4", resume=run.dir, **overrides)
    assert snapshot_directory(run.dir) == files
    assert (resumed.summary, resumed.dir) == (run.summary, run.dir)
    assert have_equal_weights(resumed.agent, run.agent)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"agent": "sarsa"}, "agent=sarsa conflicts with the saved value q_learning"),
        ({"env": "pong"}, "env=pong conflicts"),
        ({"env": lambda: gym.make("Taxi-v4")}, "with a factory or an instance"),
        ({"agent.gamma": 0.5}, "agent.gamma=0.5 conflicts with the saved value 0.99"),
        ({"env.kwargs.is_rainy": True}, "env.kwargs.is_rainy=True conflicts"),
        ({"seed": 1}, "seed=1 conflicts"),
        ({"num_envs": 2}, "num_envs=2 conflicts"),
        ({"eval.epsilon": 0.5}, "eval.epsilon=0.5 conflicts"),
        ({"total_steps": 100}, "total_steps=100 is already exhausted"),
        ({"total_step": 10**4}, "Did you mean 'total_steps'"),
        ({"run_dir": "b"}, "stays in its directory"),
    ],
)
def test_conflicting_override_is_rejected_and_modifies_no_file(train, overrides, message):
    with interrupt_training(at_step=500):
        train("q_learning", "taxi", run_dir="a", **SHORT_RUN)
    files = snapshot_directory("a")
    with pytest.raises(dqn.UsageError, match=message):
        dqn.train(resume="a", **overrides)
    assert snapshot_directory("a") == files


def test_edits_to_saved_config_are_treated_as_overrides(train):
    config_path = train("q_learning", "taxi", run_dir="a", **SHORT_RUN).dir / "config.yaml"
    text = config_path.read_text()
    config_path.write_text(text.replace("  gamma: 0.99", "  gamma: 0.5"))
    with pytest.raises(dqn.UsageError, match=r"agent.gamma=0.5 in a.config.yaml conflicts"):
        dqn.train(resume="a")
    config_path.write_text(text.replace("total_steps: 1600", "total_steps: 3.2e3"))
    assert dqn.train(resume="a").summary["steps"] == 3200


def test_run_without_checkpoint_cannot_be_extended(train):
    run = train("q_learning", "taxi", checkpoints=False, **SHORT_RUN)
    assert not (run.dir / "checkpoint.zip").exists()
    with pytest.raises(dqn.UsageError, match="a policy alone cannot be resumed"):
        dqn.train(resume=run.dir, total_steps=5000)


def test_checkpoint_older_than_policy_is_not_resumed(train):
    train("q_learning", "taxi", run_dir="a", **SHORT_RUN)
    dqn.train(resume="a", total_steps=4800, checkpoints=False)
    files = snapshot_directory("a")
    assert dqn.train(resume="a").summary["steps"] == 4800
    for total_steps, message in (
        (3200, "is already exhausted"),
        (6400, "no checkpoint of step 4,800"),
    ):
        with pytest.raises(dqn.UsageError, match=message):
            dqn.train(resume="a", total_steps=total_steps)
    assert snapshot_directory("a") == files


def test_changed_map_is_rejected(train):
    def create_lake_factory(row):
        return lambda: gym.make("FrozenLake-v1", desc=[row])

    Path("map.txt").write_text("S.G")
    train("sarsa", "grid", env__map="map.txt", run_dir="a", total_steps=9)
    train("sarsa", create_lake_factory("SFG"), run_dir="b", total_steps=9)
    Path("map.txt").write_text("G.S")
    with pytest.raises(dqn.UsageError, match=r"env.layout=\['G.S'\] conflicts"):
        train("sarsa", "grid", env__map="map.txt", resume="a", total_steps=999)
    with pytest.raises(dqn.UsageError, match="has other attributes"):
        train("sarsa", create_lake_factory("GFS"), resume="b", total_steps=999)
    for file_name in ("provenance.json", "summary.json"):  # as in an unfinished run of format 1
        Path("b", file_name).unlink()
    with pytest.raises(dqn.UsageError, match=r"transitions or rewards .* differ"):
        train("sarsa", create_lake_factory("GFS"), resume="b", total_steps=999)


def test_best_policy_is_preserved_across_resume(train):
    class CollapsingAgent(TDAgent):
        def learn(self):
            if self.steps > 30_000:
                self.table[:] = 0

    with interrupt_training(at_step=35_000):
        train(CollapsingAgent, "frozenlake", run_dir="a", total_steps=40_000, num_envs=100)
    run = dqn.train(resume="a")
    returns = read_curve(run, "eval/mean_reward")
    best_step = max(returns, key=lambda step: (returns[step], step))
    best_return = returns[best_step]
    assert best_step < 30_000
    assert best_return > run.summary["eval_return"]
    assert (run.summary["best_steps"], run.summary["best_eval_return"]) == (best_step, best_return)
    assert dqn.evaluate(run.dir / "best.safetensors").mean_return == best_return


def test_gpu_checkpoint_resumes_on_cpu(train):
    def convert_to_gpu_checkpoint(node):
        """Mark the tensors as on a device, and give the generators CUDA's 16 bytes of state."""
        for child in node.values() if isinstance(node, dict) else node:
            if isinstance(child, dict | list):
                convert_to_gpu_checkpoint(child)
        if isinstance(node, dict) and node.get("kind") == "tensor":
            node["on_host"] = False
        if isinstance(node, list) and node[:1] == ["cpu"]:
            node[0] = "cuda"
            node[1] |= {"shape": [16], "base64": "A" * 22 + "=="}

    with interrupt_training(at_step=800):
        train("rainbow", "taxi", run_dir="a", **get_short_run_overrides("rainbow"))
    edit_checkpoint("a", "state.json", convert_to_gpu_checkpoint)
    edit_checkpoint("a", "about.json", lambda metadata: metadata["config"].update(device="cuda:63"))
    Path("a/config.yaml").unlink()
    with pytest.raises(dqn.UsageError, match="Use device=cpu"):
        dqn.train(resume="a")
    assert dqn.train(resume="a", device="cpu").summary["steps"] == 1600


def test_resume_and_evaluate_refuse_a_new_value_without_effect(train):
    run = train("q_learning", "taxi", **SHORT_RUN)
    with pytest.raises(dqn.UsageError, match=r"env\.workers=2 has no effect"):
        dqn.train(resume=run.dir, total_steps=3200, env={"workers": 2})
    with pytest.raises(dqn.UsageError, match=r"env\.workers=2 has no effect"):
        dqn.evaluate(run.dir, env={"workers": 2})
