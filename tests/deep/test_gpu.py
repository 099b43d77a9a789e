import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete

import dqn
from dqn.core.agent import AgentContext
from dqn.core.step import Step
from dqn.deep import dqn as dqn_module
from dqn.deep.acceleration.cuda_graphs import CudaGraph
from dqn.deep.dqn import DQN
from dqn.deep.settings import DQNSettings
from tests.deep.helpers import disable_fast_paths, record_calls
from tests.helpers import (
    IMAGE_SPACES,
    SHORT_ATARI_RUN,
    ContextualBanditEnv,
    have_equal_weights,
    interrupt_training,
    read_curve,
)

pytestmark = pytest.mark.gpu
SHORT_RUN = SHORT_ATARI_RUN | {"total_steps": 600, "agent__target_update_interval": 64}


def train_with_and_without_graphs(train, agent, **overrides):
    return [train(agent, "pong", agent__cuda_graphs=value, **overrides) for value in (True, False)]


def test_auto_device_selects_the_gpu_only_for_images(train):
    assert train("dqn", "atari", **SHORT_RUN).summary["device"].startswith("cuda")
    assert train("dqn", "taxi", total_steps=6000).summary["device"] == "cpu"


def test_learns_the_optimal_policy_on_taxi(train):
    assert train("dqn", "taxi", device="cuda").summary["exact_return"] == pytest.approx(7.93)


@pytest.mark.parametrize(
    "agent", ["dqn", "dqn_nature", "drq", "prioritized_dqn", "iqn", "munchausen_dqn"]
)
def test_captured_and_eager_runs_are_identical(train, agent):
    captured, eager = train_with_and_without_graphs(train, agent, **SHORT_RUN)
    assert read_curve(captured, "train/loss") == read_curve(eager, "train/loss")
    assert have_equal_weights(captured.agent, eager.agent)


@pytest.mark.parametrize("agent", ["fast_dqn", "rainbow", "btr"])
def test_captured_and_eager_runs_are_close_with_nondeterministic_kernels(train, agent):
    overrides = {"total_steps": 280, "agent__batch_size": 32, "agent__learning_starts": 160}
    captured, eager = train_with_and_without_graphs(train, agent, **(SHORT_RUN | overrides))
    expected = pytest.approx(read_curve(eager, "train/loss"), rel=0.05)
    assert read_curve(captured, "train/loss") == expected


def test_replay_buffer_in_host_memory_gives_equal_weights(train, monkeypatch):
    expected = train("dqn", "atari", **SHORT_RUN)
    monkeypatch.setattr(dqn_module, "MAX_REPLAY_GPU_FRACTION", 0)
    assert have_equal_weights(expected.agent, train("dqn", "atari", **SHORT_RUN).agent)


def test_graph_supports_masks_images_and_vectors(train):
    class MaskedBanditEnv(ContextualBanditEnv):
        def reset(self, **kwargs):
            return super().reset(**kwargs)[0], {"action_mask": np.ones(3, np.int8)}

        def step(self, action):
            return *super().step(action)[:4], {"action_mask": np.ones(3, np.int8)}

    space = Dict({"image": Box(0, 255, (3, 40, 40), np.uint8), "vector": Box(-1, 1, (3,))})
    agent = {"name": "dqn", "learning_starts": 80, "cuda_graphs": True}
    overrides = {"total_steps": 1000, "num_envs": 8, "device": "cuda", "env__action_masks": True}
    run = train(agent, lambda: MaskedBanditEnv(space, Discrete(3)), **overrides)
    assert run.summary["eval_return"] == 1


@pytest.mark.parametrize("agent", ["dqn", "pqn"])
def test_gpu_and_cpu_learn_close_q_values(train, agent):
    runs = [train(agent, "taxi", total_steps=6000, device=device) for device in ("cpu", "cuda")]
    cpu_q_values, gpu_q_values = (run.agent.q_values(np.arange(500)) for run in runs)
    assert gpu_q_values == pytest.approx(cpu_q_values, abs=1e-2)


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_gpu_run_resumes_on_either_device(train, device):
    overrides = {"device": "cuda", "total_steps": 20_000, "agent__noisy": True}
    with interrupt_training(at_step=10_000):
        train("dqn", "taxi", run_dir="run", **overrides)
    resumed = dqn.train(resume="run", device=device)
    assert resumed.summary["steps"] >= 20_000
    if device == "cuda":
        assert have_equal_weights(resumed.agent, train("dqn", "taxi", **overrides).agent)


def test_gpu_agent_loads_on_the_cpu(train):
    run = train("dqn", "atari", **SHORT_RUN)
    images = np.random.default_rng(0).integers(256, size=(3, 4, 84, 84), dtype=np.uint8)
    cpu_q_values = dqn.load(run.dir, device="cpu").q_values(images)
    assert cpu_q_values == pytest.approx(run.agent.q_values(images), abs=0.01)


@pytest.mark.parametrize("extensions", [{}, {"double": True, "prioritized": True}])
def test_observe_and_learn_never_synchronize_with_the_gpu(extensions):
    # Capturing a CUDA graph synchronizes the device.
    settings = DQNSettings(learning_starts=0, cuda_graphs=False, **extensions)
    agent = DQN(settings, AgentContext(IMAGE_SPACES, 4, total_steps=100, device="cuda"))
    images = np.ones((4, 4, 84, 84), np.uint8)
    flags = np.zeros(4, bool)
    step = Step(images, np.zeros(4, np.int64), np.ones(4), flags, flags, images, images)
    with agent.allocate_training_resources():
        assert agent.replay.device.type == "cuda"
        torch.cuda.set_sync_debug_mode("error")
        try:
            for _ in range(3):
                agent.observe(step)
                agent.learn()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert agent.updates == 4


def test_graph_is_recaptured_after_a_callback_freezes_weights(train):
    def freeze_torso(log_step):
        if log_step.agent.updates > 10:  # the update has been captured by then
            log_step.agent.network.torso.requires_grad_(False)

    overrides = SHORT_RUN | {"device": "cuda", "log_interval": 64, "callback": freeze_torso}
    captured, eager = train_with_and_without_graphs(train, "dqn", **overrides)
    assert not any(weight.requires_grad for weight in captured.agent.network.torso.parameters())
    assert have_equal_weights(captured.agent, eager.agent)


def test_callback_that_changes_nothing_causes_no_recapture(train, monkeypatch):
    captures = record_calls(monkeypatch, CudaGraph, "_capture_graph")
    train("dqn", "pong", device="cuda", callback=lambda _: None, log_interval=64, **SHORT_RUN)
    assert len(captures) == 2  # the gradient update, and the forward pass that selects actions


def test_hook_added_after_capture_is_called_in_every_later_update(train, monkeypatch):
    def train_with_hook():
        gradients = []
        update_count_at_registration = None

        def add_hook(log_step):
            nonlocal update_count_at_registration
            if log_step.agent.updates > 10 and update_count_at_registration is None:
                update_count_at_registration = log_step.agent.updates
                log_step.agent.network.output.bias.register_hook(gradients.append)

        overrides = SHORT_RUN | {"device": "cuda", "log_interval": 64, "callback": add_hook}
        agent = train("dqn", "pong", **overrides).agent
        assert len(gradients) == agent.updates - update_count_at_registration > 5
        return agent

    actual = train_with_hook()
    disable_fast_paths(monkeypatch)
    assert have_equal_weights(actual, train_with_hook())
