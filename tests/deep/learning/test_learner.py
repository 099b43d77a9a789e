"""The reference learner."""

from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.utils import prune

from dqn.deep.heads.factory import create_head
from dqn.deep.learning.learner import DQNLearner
from dqn.deep.learning.targets import Batch
from dqn.deep.networks.encoding import create_encoder
from dqn.deep.networks.q_network import QNetwork
from dqn.deep.settings import BUILTIN_HEADS, DQNSettings
from tests.helpers import DISCRETE_SPACES, IMAGE_SPACES, VECTOR_SPACES

EXTENSIONS = dict.fromkeys(("double", "dueling", "noisy", "munchausen", "layer_norm"), True)
DEVICE_READ_CASES = [
    (DISCRETE_SPACES, {}),
    (IMAGE_SPACES, {}),
    (IMAGE_SPACES, EXTENSIONS | {"random_shift": 4, "optimizer": "nature_rmsprop"}),
    *((VECTOR_SPACES, EXTENSIONS | {"head": head}) for head in BUILTIN_HEADS),
]


def create_learner_and_batch(spaces, device="cpu", **settings):
    torch.manual_seed(0)
    settings = DQNSettings(num_quantiles=4, **settings)
    head = create_head(settings)
    network = QNetwork(spaces, settings, head, uses_bf16=False).to(device)
    learner = DQNLearner(network, head.to(device), settings, torch.Generator().manual_seed(0))

    encoder = create_encoder(spaces)
    observations = torch.ones(8, *encoder.shape, dtype=encoder.dtype)
    actions = torch.ones(8, dtype=torch.int64)
    returns = torch.arange(8.0).unsqueeze(1) / 8
    masks = torch.ones(8, spaces.num_actions, dtype=torch.bool)
    batch = Batch(observations, actions, returns, 1 - returns, observations.clone(), masks, masks)
    return learner, batch.to(device)


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("head", BUILTIN_HEADS)
def test_importance_weights_apply_once_to_the_loss_and_not_to_priorities(head):
    def update_with_weights(weights):
        learner, batch = create_learner_and_batch(VECTOR_SPACES, head=head, max_grad_norm=None)
        (loss, _), priorities = learner.update(batch, weights)
        return loss, learner.network.output.bias.grad, priorities

    weights = torch.tensor([0.25, 0, 1, 0.5, 0, 0, 0.75, 0.1])
    unweighted_loss, unweighted_gradient, unweighted_priorities = update_with_weights(None)
    loss, gradient, priorities = update_with_weights(weights)
    complement_loss, complement_gradient, _ = update_with_weights(1 - weights)
    torch.testing.assert_close(loss + complement_loss, unweighted_loss)
    torch.testing.assert_close(gradient + complement_gradient, unweighted_gradient)
    assert 0 < loss < unweighted_loss
    assert torch.equal(priorities, unweighted_priorities)


@pytest.mark.parametrize("tau", [1.0, 0.25, 0.75])
def test_target_network_changes_only_in_a_polyak_update(tau):
    learner, batch = create_learner_and_batch(VECTOR_SPACES)
    initial = deepcopy(list(learner.target_network.parameters()))
    learner.optimizer.set_learning_rate(0.1)
    learner.update(batch)
    assert_equal(list(learner.target_network.parameters()), initial)
    learner.update_target_network(tau)
    pairs = zip(initial, learner.network.parameters(), strict=True)
    expected = [(1 - tau) * old + tau * new for old, new in pairs]
    torch.testing.assert_close(list(learner.target_network.parameters()), expected)
    assert not torch.equal(expected[-1], initial[-1])


def test_hard_target_update_copies_spectral_norm_buffers():
    learner, batch = create_learner_and_batch(IMAGE_SPACES, torso="impala", spectral_norm=True)
    learner.optimizer.set_learning_rate(0.01)
    for _ in range(2):
        learner.update(batch)
    learner.update_target_network(1.0)
    assert_equal(learner.target_network(batch.observations), learner.network(batch.observations))


def test_pruning_keeps_the_optimizer_state_and_the_target_weights():
    learner, batch = create_learner_and_batch(VECTOR_SPACES)
    learner.optimizer.set_learning_rate(0.1)
    learner.update(batch)
    network = learner.network
    target_weight = learner.target_network.output.weight.clone()
    optimizer_state = deepcopy(learner.optimizer.get_state())

    prune.l1_unstructured(network.output, "weight", 0.5)
    learner.set_modules(network, learner.head)
    assert_equal(learner.target_network.output.weight_orig, target_weight)
    learner.update_target_network(0.0)
    assert_equal(learner.target_network.output.weight_mask, network.output.weight_mask)

    prune.remove(network.output, "weight")  # this reorders the layer's parameters
    learner.set_modules(network, learner.head)
    assert_equal(learner.target_network.output.weight, target_weight)
    assert_equal(learner.optimizer.get_state(), optimizer_state)


def test_replaced_layer_is_trained_and_copied_to_the_target_network():
    learner, batch = create_learner_and_batch(VECTOR_SPACES)
    learner.optimizer.set_learning_rate(0.1)
    learner.update(batch)
    network = learner.network
    network.torso[2] = nn.Linear(64, 64)
    initial_weight = network.torso[2].weight.clone()
    learner.set_modules(network, learner.head)
    assert_equal(learner.target_network.torso[2].weight, initial_weight)
    learner.update(batch)
    assert not torch.equal(network.torso[2].weight, initial_weight)
    assert [count.item() for count in learner.optimizer.state.step_counts] == [2, 2, 1, 1, 2, 2]
    learner.update_target_network(1.0)
    assert_equal(learner.target_network(batch.observations), network(batch.observations))


def test_added_dropout_is_active_only_in_the_gradient_pass():
    learner, batch = create_learner_and_batch(VECTOR_SPACES)
    expected = learner.compute_q_values(batch.observations)
    learner.network.torso.append(nn.Dropout())
    learner.set_modules(learner.network, learner.head)
    (_, mean_q_value), _ = learner.update(batch)  # with a learning rate of 0
    assert mean_q_value != pytest.approx(expected[0, 1].item())
    assert_equal(learner.compute_q_values(batch.observations), expected)


@pytest.mark.parametrize(("spaces", "settings"), DEVICE_READ_CASES)
def test_update_runs_on_the_meta_device(spaces, settings):
    """Meta tensors have no values, so any read by the host would raise."""
    learner, batch = create_learner_and_batch(spaces, "meta", **settings)
    metrics, priorities = learner.update(batch, batch.returns[:, 0])
    assert (metrics.shape, priorities.shape) == ((2,), (8,))
    assert all(parameter.grad.is_meta for parameter in learner.network.parameters())


@pytest.mark.parametrize(("spaces", "settings"), DEVICE_READ_CASES)
def test_update_traces_as_one_graph(spaces, settings):
    learner, batch = create_learner_and_batch(spaces, "meta", **settings)
    graph = make_fx(lambda *tensors: learner.update(Batch(*tensors)))(*batch)
    operations = {str(node.target) for node in graph.graph.nodes}
    assert "aten.threshold_backward.default" in operations
    assert "aten._local_scalar_dense.default" not in operations
