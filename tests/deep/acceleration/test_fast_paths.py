"""Each fast path against the plain torch that it replaces."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

import dqn
from dqn.core.spaces import Spaces
from dqn.deep.acceleration import numpy_mlp, onednn, selection
from dqn.deep.acceleration.learners import FastDQNLearner, FastLearner
from dqn.deep.acceleration.networks import create_fast_network
from dqn.deep.heads.base import Target
from dqn.deep.heads.factory import create_head
from dqn.deep.learning.learner import DQNLearner, Learner
from dqn.deep.learning.targets import Batch
from dqn.deep.settings import DQNSettings
from tests.deep.helpers import create_network, create_noise, disable_fast_paths, record_calls
from tests.helpers import DISCRETE_SPACES, SHORT_ATARI_RUN, VECTOR_SPACES, have_equal_weights


@pytest.mark.parametrize("noisy", [False, True])
def test_bf16_run_has_equal_weights_without_bf16_copies(train, monkeypatch, noisy):
    agent = {"name": "fast_dqn", "precision": "bf16", "noisy": noisy, "tau": 0.5}
    agent |= {"target_update_interval": 32}
    actual = train(agent, "pong", device="cpu", **SHORT_ATARI_RUN).agent
    assert {weight.dtype for weight in actual.network.parameters()} == {torch.float32}
    disable_fast_paths(monkeypatch, "bf16_copies")
    assert have_equal_weights(actual, train(agent, "pong", device="cpu", **SHORT_ATARI_RUN).agent)


def test_bf16_copies_learn_the_same_weights_as_autocast():
    spaces = Spaces(Box(0, 255, (2, 50, 50), np.uint8), Discrete(3))
    overrides = {"torso": "mlp", "hidden_sizes": (3,), "max_grad_norm": 0.5, "adam_eps": 0.01}
    settings = DQNSettings(**overrides)

    def run_updates(fast_paths):
        torch.manual_seed(0)
        network = create_network(spaces, uses_bf16=True, **overrides)
        learner = Learner(network, create_head(settings), settings, torch.Generator())
        if fast_paths:
            learner = FastLearner(learner, fast_paths)
        learner.optimizer.set_learning_rate(1e-3)
        target = Target(torch.ones(8, 1), torch.zeros(8, 1), torch.zeros(8, 1))
        for images in torch.randint(256, (4, 8, 2, 50, 50), dtype=torch.uint8):
            learner.fit_target(images, torch.zeros(8, dtype=torch.int64), target)
        return network.torso[1].weight, learner.network.torso[1].weight

    actual, bf16_copy = run_updates({"adam_kernel", "bf16_copies"})
    expected, _ = run_updates(None)
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-6)
    torch.testing.assert_close(bf16_copy, actual.bfloat16(), rtol=0, atol=0)


def test_bf16_copies_match_the_restored_weights_after_resuming(train, monkeypatch):
    run = train({"name": "fast_dqn", "precision": "bf16"}, "pong", device="cpu", **SHORT_ATARI_RUN)
    is_current = []
    update = FastDQNLearner.update

    def check_copies_and_update(learner, *arguments):
        copies = learner._bf16_copies | learner._target_bf16_copies
        is_current.extend(torch.equal(copy, weight.bfloat16()) for weight, copy in copies.items())
        return update(learner, *arguments)

    monkeypatch.setattr(FastDQNLearner, "update", check_copies_and_update)
    dqn.train(resume=run.dir, total_steps=260)
    assert is_current and all(is_current)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("settings", [{}, {"noisy": True, "dueling": True}])
def test_onednn_matches_torch_in_outputs_and_gradients(monkeypatch, settings):
    torch.manual_seed(0)
    network = create_network(VECTOR_SPACES, hidden_sizes=(512, 1024), head="c51", **settings)
    inputs = torch.randn(128, 5, requires_grad=True)
    output_gradients = torch.randn(128, 3, 51)
    conversions = record_calls(monkeypatch, torch.Tensor, "to_mkldnn")

    def compute_outputs_and_gradients(module):
        outputs = module(inputs, create_noise())
        tensors = [inputs, *network.parameters()]
        return outputs, torch.autograd.grad(outputs, tensors, output_gradients)

    expected = compute_outputs_and_gradients(network)
    assert not conversions
    actual = compute_outputs_and_gradients(create_fast_network(network, {"onednn"})[0])
    assert len(conversions) == (6 if settings else 2)  # one per matmul, except in the first layer
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("is_faster", [False, True])
def test_onednn_is_selected_only_where_it_is_faster(train, monkeypatch, is_faster):
    monkeypatch.setattr(selection, "is_onednn_faster", lambda: is_faster)
    calls = record_calls(monkeypatch, onednn, "apply_linear")
    train({"name": "pqn", "rollout_steps": 64}, "cartpole", total_steps=64, num_envs=8)
    assert bool(calls) == is_faster


@pytest.mark.parametrize("spaces", [VECTOR_SPACES, DISCRETE_SPACES], ids=["vector", "discrete"])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"loss": "squared"},
        {"dueling": True},
        {"head": "qr"},
        {"munchausen": True, "munchausen_network": "online", "double": True},
        {"dueling": True, "head": "c51", "double": True},
        {"dueling": True, "noisy": True, "hidden_sizes": (9,)},
        {"optimizer": "rmsprop"},
        {"noisy": True, "hidden_sizes": (9,)},
    ],
)
def test_numpy_mlp_matches_the_reference_learner(overrides, is_weighted, spaces):
    overrides = {"adam_eps": 0.1, "hidden_sizes": (9, 7), "max_grad_norm": 1.0} | overrides
    settings = DQNSettings(**overrides)

    def run_updates(fast_paths):
        torch.manual_seed(0)
        network = create_network(spaces, **overrides)
        learner = DQNLearner(network, create_head(settings), settings, torch.Generator())
        if fast_paths:
            assert numpy_mlp.is_relu_mlp(network)
            learner = FastDQNLearner(learner, fast_paths, batch_size=16, uses_large_images=False)
        learner.optimizer.set_learning_rate(0.1)
        results = []
        for _ in range(3):
            states = torch.randn(2, 16, 5) if spaces is VECTOR_SPACES else torch.randint(7, (2, 16))
            actions = torch.randint(3, (16,))
            returns, discounts = 2 * torch.randn(2, 16, 1)
            batch = Batch(states[0], actions, returns, discounts, states[1])
            results.append(learner.update(batch, torch.rand(16) if is_weighted else None))
        return results, list(network.parameters())

    fast_paths = {"numpy_mlp", "adam_kernel"} if settings.optimizer == "adam" else {"numpy_mlp"}
    torch.testing.assert_close(run_updates(fast_paths), run_updates(None), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("overrides", "is_shared"),
    [
        ({}, True),
        ({"munchausen": True}, True),
        ({"munchausen": True, "munchausen_network": "online"}, False),
        ({"head": "c51"}, True),
        ({"double": True}, False),
        ({"prioritized": True}, False),
        ({"noisy": True}, False),
    ],
)
def test_shared_target_pass_does_not_change_q_values(train, monkeypatch, overrides, is_shared):
    agent = {"name": "dqn", "learning_starts": 64, "batch_size": 16, "update_interval": 4}
    agent |= {"target_update_interval": 44, "learning_rate": 1e-3} | overrides
    schedule = {"num_envs": 32, "total_steps": 400, "log_interval": 400, "eval__interval": 400}
    target_passes = record_calls(monkeypatch, DQNLearner, "compute_target")
    actual = train(agent, "frozenlake", **schedule).agent
    assert (len(target_passes) < 84) == is_shared
    disable_fast_paths(monkeypatch, "shared_target_pass")
    expected = train(agent, "frozenlake", **schedule).agent
    assert actual.updates == expected.updates == 84
    assert actual.q_table() == pytest.approx(expected.q_table(), abs=1e-5)


def test_q_values_during_training_equal_those_of_the_saved_policy(train):
    """A fast path would round differently from the plain network that a loaded agent uses."""
    observations = np.random.default_rng(0).normal(size=(64, 4)).astype(np.float32)
    q_values = []
    run = train(
        {"name": "dqn", "learning_starts": 120},
        "cartpole",
        total_steps=400,
        callback=lambda log_step: q_values.append(log_step.agent.q_values(observations)),
    )
    assert np.array_equal(q_values[-1], dqn.load(run.dir).q_values(observations))
