"""The DQN agent, end to end."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import TimeLimit, TransformObservation, TransformReward

import dqn
from dqn.deep import device
from dqn.deep.acceleration.learners import FastLearner
from dqn.deep.dqn import DQN
from dqn.deep.learning.learner import DQNLearner
from dqn.deep.replay import samplers
from tests.deep.helpers import record_calls
from tests.helpers import (
    SHORT_ATARI_RUN,
    ContextualBanditEnv,
    StepCounterEnv,
    have_equal_weights,
    interrupt_training,
    read_curve,
)


def test_learns_the_optimal_policy_on_taxi(train):
    assert train("dqn", "taxi").summary["exact_return"] == pytest.approx(7.93)


@pytest.mark.parametrize("num_envs", [1, 7, 64])
def test_update_intervals_do_not_depend_on_num_envs(train, monkeypatch, num_envs):
    gradient_steps = record_calls(monkeypatch, FastLearner, "fit_target")
    target_updates = []
    monkeypatch.setattr(
        DQNLearner,
        "update_target_network",
        lambda self, tau: target_updates.append((len(gradient_steps), tau)),
    )
    run = train(
        "dqn",
        "taxi",
        num_envs=num_envs,
        total_steps=500,
        agent__learning_starts=100,
        agent__update_interval=10,
        agent__target_update_interval=50,
        agent__tau=0.5,
    )
    assert target_updates == [(count, 0.5) for count in range(5, 41, 5)]
    assert run.summary["updates"] == len(gradient_steps) == 40


def test_target_interval_below_update_interval_compounds_tau(train, monkeypatch):
    calls = record_calls(monkeypatch, DQNLearner, "update_target_network")
    train("dqn", "taxi", total_steps=5256, agent__tau=0.005, agent__target_update_interval=1)
    assert [tau for _, tau in calls] == [1 - (1 - 0.005) ** 128] * 2


def make_observation_constant(env):
    return TransformObservation(env, np.ones_like, env.observation_space)


@pytest.mark.parametrize(
    ("factory", "overrides", "expected"),
    [
        (lambda: TimeLimit(make_observation_constant(StepCounterEnv()), 2), {}, 2),  # 1/(1 - gamma)
        (lambda: TimeLimit(make_observation_constant(StepCounterEnv()), 2), {"n_steps": 3}, 2),
        (lambda: TimeLimit(make_observation_constant(StepCounterEnv(length=1)), 1), {}, 1),
        (lambda: TransformReward(StepCounterEnv(1), lambda _: 3.0), {}, 3),
        (lambda: TransformReward(StepCounterEnv(1), lambda _: 3.0), {"clip_rewards": True}, 1),
    ],
    ids=["truncated", "short n-step window", "terminated and truncated", "unclipped", "clipped"],
)
def test_learns_analytic_q_values(train, factory, overrides, expected):
    agent = {"name": "dqn", "gamma": 0.5, "target_update_interval": 100, "learning_starts": 100}
    run = train(agent | overrides, factory, total_steps=4000, agent__update_interval=16)
    observation, _ = factory().reset()
    assert run.agent.q_values(observation[None])[0] == pytest.approx([expected] * 2, abs=0.02)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_life_loss_stops_the_bootstrap_only_if_configured(train, monkeypatch, is_terminal):
    calls = record_calls(monkeypatch, DQNLearner, "compute_target")
    # Within 100 steps a random policy loses a life, but not all five.
    overrides = SHORT_ATARI_RUN | {"total_steps": 400, "agent__batch_size": 128}
    overrides |= {"env__frame_size": 36, "agent__terminal_on_life_loss": is_terminal}
    train("dqn", "ALE/Breakout-v5", device="cpu", **overrides)
    assert calls
    assert any((batch.discounts == 0).any() for _, batch in calls) == is_terminal


def test_seed_reproduces_a_run_on_images(train):
    first, second = (train("dqn", "atari", device="cpu", **SHORT_ATARI_RUN) for _ in range(2))
    assert first.summary["updates"] == 7
    assert read_curve(first, "train/loss") == read_curve(second, "train/loss")
    assert have_equal_weights(first.agent, second.agent)


def test_acting_from_the_replay_buffer_gives_equal_weights(train, monkeypatch):
    """This runs the GPU's code path on the CPU."""
    expected = train("fast_dqn", "pong", device="cpu", **SHORT_ATARI_RUN).agent
    monkeypatch.setattr(DQN, "_can_act_from_replay", lambda self: True)
    calls = record_calls(monkeypatch, DQNLearner, "compute_q_values_from_replay")
    actual = train("fast_dqn", "pong", device="cpu", **SHORT_ATARI_RUN).agent
    assert have_equal_weights(expected, actual)
    assert len(calls) == 30


def test_auto_device_selects_and_reports_the_cpu_for_a_small_network(train, monkeypatch, capsys):
    monkeypatch.setattr(torch.mps, "is_available", lambda: True)
    assert device.select_device("auto", uses_large_images=True).type != "cpu"
    train("dqn", "taxi", total_steps=5200, log_interval=5200, progress=True)
    assert "on cpu (chosen by device=auto)" in capsys.readouterr().out


@pytest.mark.parametrize("agent", ["rainbow", "pqn"])
def test_no_float64_is_copied_to_the_device(train, monkeypatch, agent):
    # Priorities are on the replay buffer's device, which is the CPU unless the GPU has float64.
    monkeypatch.setattr(samplers, "to_device", device.to_pinned_tensor)
    calls = record_calls(monkeypatch, device, "to_pinned_tensor")
    spaces = Box(-1, 1, (2,), np.float64), Discrete(2)
    run = train(agent, lambda: ContextualBanditEnv(*spaces), total_steps=1200, log_interval=1200)
    assert run.summary["updates"]
    assert {np.asarray(array).dtype for array, _ in calls} == {np.dtype("f4"), np.dtype("i8")}
    tensors = run.agent.network.state_dict() | run.agent.head.state_dict()
    assert {tensor.numpy().dtype for tensor in tensors.values()} == {np.dtype("f4")}


def test_sample_of_the_wrong_length_is_rejected(train):
    class OversizedSampler(dqn.Sampler):
        def sample(self, count, progress):
            return np.full(2 * count, self.replay.oldest), None

    with pytest.raises(dqn.UsageError, match=r"count=512\) returned 1024 ids; expected 512"):
        train({"name": "dqn", "sampler": OversizedSampler}, "frozenlake", total_steps=6000)


@pytest.mark.usefixtures("disable_env_snapshots")
def test_sampler_is_cut_off_when_a_resumed_run_starts_new_episodes(train):
    transition_counts = []

    class NewestSampler(dqn.Sampler):
        def sample(self, count, progress):
            return np.full(count, self.replay.count - 1), None

        def cut_off(self):
            transition_counts.append(self.replay.count)

    agent = {"name": "dqn", "sampler": NewestSampler, "learning_starts": 32, "n_steps": 3}
    with interrupt_training(at_step=96):
        train(agent, "cartpole", total_steps=192, num_envs=4, run_dir="run")
    assert transition_counts == []
    dqn.train(resume="run", progress=False)
    assert transition_counts == [96]  # including the transitions that were pending
