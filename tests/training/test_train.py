"""`dqn.train`: reproducibility, budgets, logged results and supported spaces."""

import json

import gymnasium as gym
import numpy as np
import pytest
import yaml
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.wrappers import TimeLimit
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import dqn
from dqn.training.hooks.plots import MAX_HISTORY_LENGTH, PlotWriter
from tests.helpers import (
    ContextualBanditEnv,
    CorridorEnv,
    StepCounterEnv,
    have_equal_weights,
    read_curve,
)

AGENTS_AND_ENVS = [("q_learning", "frozenlake"), ("dqn", "taxi"), ("fast_dqn", "cartpole")]


@pytest.mark.parametrize(("agent", "env"), AGENTS_AND_ENVS)
def test_same_seed_reproduces_run(train, agent, env):
    overrides = {"total_steps": 8000, "log_interval": 800, "eval__interval": 4000}
    first, repeated, other = (train(agent, env, seed=seed, **overrides) for seed in (0, 0, 1))
    assert have_equal_weights(first.agent, repeated.agent)
    for tag in ("rollout/ep_rew_mean", "eval/mean_reward", "train/loss"):
        assert read_curve(first, tag) == read_curve(repeated, tag)
    assert not have_equal_weights(first.agent, other.agent)


@pytest.mark.parametrize(("agent", "env"), AGENTS_AND_ENVS)
def test_evaluation_does_not_change_weights(train, agent, env):
    evaluated_once = train(agent, env, total_steps=8000, eval__interval=10**6, log_interval=10**6)
    evaluated_often = train(agent, env, total_steps=8000, eval={"interval": 700, "epsilon": 0.3})
    assert len(read_curve(evaluated_once, "eval/mean_reward")) == 1
    assert len(read_curve(evaluated_often, "eval/mean_reward")) == 12
    assert have_equal_weights(evaluated_once.agent, evaluated_often.agent)


def test_logging_does_not_change_weights_of_noisy_agent(train):
    logged_often = train("btr", "taxi", total_steps=7000, log_interval=500, eval__interval=7000)
    logged_once = train("btr", "taxi", total_steps=7000, log_interval=7000, eval__interval=7000)
    assert have_equal_weights(logged_often.agent, logged_once.agent)


@pytest.mark.parametrize("agent", ["q_learning", "dqn"])
def test_run_directory_contains_config_curves_and_summary(train, agent):
    run = train(agent, "taxi", total_steps=51_200, num_envs=128, agent__gamma=0.95)
    assert json.loads((run.dir / "summary.json").read_text()) == run.summary
    assert run.summary["steps"] == 51_200
    config = yaml.safe_load((run.dir / "config.yaml").read_text())
    assert (config["agent"]["name"], config["agent"]["gamma"]) == (agent, 0.95)

    events = EventAccumulator(str(run.dir)).Reload()
    assert set(events.Tags()["scalars"]) >= {
        "eval/mean_reward",
        "exact/return",
        "rollout/ep_len_mean",
        "rollout/ep_rew_mean",
        "rollout/exploration_rate",
        "time/fps",
        "train/learning_rate",
        "train/loss",
        "train/q_mean",
    }
    exact_returns = {event.step: event.value for event in events.Scalars("exact/return")}
    assert exact_returns == pytest.approx(read_curve(run, "exact/return"))
    assert len(exact_returns) == 100
    assert exact_returns[51_200] == pytest.approx(run.summary["exact_return"])


@pytest.mark.parametrize("agent", ["sarsa", "dqn"])
def test_episode_budget_replaces_step_budget_of_preset(train, agent):
    run = train(agent, "frozenlake", total_episodes=1000, num_envs=1, agent__exploration_fraction=1)
    assert run.summary["episodes"] == run.agent.episodes == 1000
    epsilons = list(read_curve(run, "rollout/exploration_rate").values())
    assert len(epsilons) == 100
    assert epsilons[49] == pytest.approx((1 + run.agent.settings.exploration_final_eps) / 2)


def test_run_ends_at_first_of_two_budgets(train):
    assert train("sarsa", "cliff", total_steps=300).summary["steps"] == 300
    assert train("sarsa", "cliff", total_steps=300, total_episodes=2).summary["episodes"] == 2
    assert train("sarsa", "cliff", total_steps=30, total_episodes=200).summary["steps"] == 30


def test_small_episode_budget_lowers_num_envs(train):
    assert train("q_learning", "taxi", total_episodes=100).summary["episodes"] == 100
    with pytest.raises(dqn.UsageError, match="before the first update"):
        train("dqn", "cartpole", total_episodes=3)


def test_episode_statistics_include_only_finished_episodes(train):
    run = train("dqn", lambda: StepCounterEnv(length=5), total_steps=2000, num_envs=4)
    assert run.summary["episodes"] == 400
    assert set(read_curve(run, "rollout/ep_rew_mean").values()) == {5}
    assert set(read_curve(run, "rollout/ep_len_mean").values()) == {5}
    assert run.summary["exact_return"] is run.summary["steps_to_optimal"] is None


def test_episode_budget_ignores_terminations_that_agent_adds(train):
    class OneStepTargetDQN(dqn.DQN):
        def observe(self, step):
            super().observe(step._replace(terminated=np.ones_like(step.terminated)))

    log_steps = []
    run = train(
        {"name": OneStepTargetDQN, "learning_starts": 0, "update_interval": 1},
        lambda: StepCounterEnv(length=5),
        total_episodes=4,
        callback=log_steps.append,
    )
    assert (run.summary["steps"], run.summary["episodes"]) == (20, 4)
    assert [log_step.episodes for log_step in log_steps] == [1, 2, 3, 4]


def test_info_arrays_of_varying_shape_are_ignored(train):
    class RaggedInfoEnv(StepCounterEnv):
        def step(self, action):
            return *super().step(action)[:4], {"path": np.zeros(1 + action)}

    assert train("random", RaggedInfoEnv, total_steps=64).summary["steps"] == 64


def test_infinite_optimal_q_values_omit_only_error_curves(train):
    kwargs = {"reward_schedule": (1, -1, 0.01), "success_rate": np.float64(0.5)}
    run = train("q_learning", "frozenlake", total_steps=256, agent__gamma=1, env__kwargs=kwargs)
    assert read_curve(run, "exact/return")
    assert not read_curve(run, "exact/q_error")


def test_optimal_return_accounts_for_user_time_limit(train):
    run = train("q_learning", lambda: TimeLimit(gym.make("Taxi-v4"), 3), total_steps=1000)
    assert run.summary["optimal_return"] == pytest.approx(-3)


def test_value_animation_history_is_bounded(train, monkeypatch):
    history_lengths = []

    def record_history_length(plot_writer, trainer):
        history_lengths.append(len(plot_writer.get_state()["history"]))

    monkeypatch.setattr(PlotWriter, "on_results_saved", record_history_length)
    train("q_learning", "maze", total_steps=500, log_interval=1, pictures=True, eval__interval=500)
    assert MAX_HISTORY_LENGTH / 2 < history_lengths[0] <= MAX_HISTORY_LENGTH


FINITE_SPACES = [
    (Discrete(4, start=5), Discrete(3, start=-1)),
    (Tuple([Discrete(3), Discrete(2, start=1)]), MultiDiscrete([2, 2], start=[3, 0])),
    (Dict(b=MultiBinary(2), a=MultiDiscrete([2, 3])), MultiBinary(2)),
]
BOX_SPACES = [(Box(-1, 1, (2, 2), np.float64), Discrete(2)), (Box(-1, 1, ()), Discrete(2))]
IMAGE_SPACES = [(Box(0, 255, (36, 40, 3), np.uint8), Discrete(2))]


@pytest.mark.parametrize(
    ("agent", "spaces"),
    [
        *(("q_learning", spaces) for spaces in FINITE_SPACES + BOX_SPACES),
        *(("dqn", spaces) for spaces in FINITE_SPACES + BOX_SPACES + IMAGE_SPACES),
    ],
    ids=str,
)
def test_agent_learns_saves_and_predicts_in_environment_spaces(train, agent, spaces):
    settings = {"name": agent}
    if agent == "dqn":
        settings |= {"learning_starts": 100, "update_interval": 8, "learning_rate": 2e-3}
    if spaces in IMAGE_SPACES:
        settings |= {"update_interval": 24, "batch_size": 16}
    overrides = {"total_steps": 1000, "num_envs": 8, "eval__interval": 1000, "log_interval": 1000}
    run = train(settings, lambda: ContextualBanditEnv(*spaces), **overrides)
    assert run.summary["eval_return"] == 1
    loaded = dqn.load(run.dir)
    assert (loaded.spaces.observation, loaded.spaces.action) == spaces
    for observation, correct_action in ContextualBanditEnv(*spaces).cases:
        action, _ = loaded.predict(observation, deterministic=True)
        assert np.array_equal(action, correct_action)


@pytest.mark.parametrize("is_corrupted", [False, True])
def test_summary_reports_when_final_policy_is_clearly_worse_than_best(train, capsys, is_corrupted):
    def corrupt_table(log_step):
        if is_corrupted and log_step.steps == 1900:
            log_step.agent.table[:, 0] = 1000

    overrides = {"total_steps": 2000, "num_envs": 4, "log_interval": 100, "progress": True}
    run = train("q_learning", CorridorEnv, callback=corrupt_table, **overrides)
    assert run.summary["final_below_best"] is is_corrupted
    assert ("clearly worse than the best one" in capsys.readouterr().out) is is_corrupted
