"""A customization that a fast path would bypass selects the reference learner and takes effect."""

from contextlib import ExitStack

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.modules import module as torch_module
from torch.nn.utils import parametrize, prune

import dqn
from dqn.config.conditions import CONDITIONS
from dqn.deep.acceleration import learners, selection
from dqn.deep.acceleration.numpy_mlp import NumpyMLP
from dqn.deep.device import to_device
from dqn.deep.dqn import DQN
from dqn.deep.heads.scalar import ScalarHead
from tests.deep.helpers import disable_fast_paths, record_calls
from tests.helpers import SHORT_ATARI_RUN, have_equal_weights

MLP_AGENT = {"name": "dqn", "learning_starts": 120, "update_interval": 8, "batch_size": 16}
MLP_AGENT |= {"hidden_sizes": [16, 16], "target_update_interval": 100, "epsilon": 1.0}
MLP_RUN = {"total_steps": 400, "num_envs": 16, "log_interval": 64, "eval__interval": 400}
MLP_RUN |= {"eval__episodes": 1, "checkpoints": False}
MLP_UPDATE_COUNT = 35
CNN_AGENT = {"name": "dqn", "precision": "bf16", "batch_size": 4, "hidden_sizes": [32]}
CNN_RUN = SHORT_ATARI_RUN | {"device": "cpu", "log_interval": 64, "checkpoints": False}


class CallCounter:
    """A hook that changes nothing. By default it counts only the calls with gradients enabled."""

    def __init__(self, counts_all_calls=False):
        self.counts_all_calls = counts_all_calls
        self.count = 0

    def __call__(self, *arguments):
        self.count += self.counts_all_calls or torch.is_grad_enabled()

    def __deepcopy__(self, memo):
        return self


class CountedIdentity(nn.Module):
    def __init__(self, counter):
        super().__init__()
        self.counter = counter

    def forward(self, inputs):
        self.counter()
        return inputs


def override_method(instance, name, counter):
    method = getattr(instance, name)
    setattr(instance, name, lambda *args, **kwargs: counter() or method(*args, **kwargs))


# Each function modifies an agent so that the counter is called in every update.
MODIFICATIONS = {
    "forward hook": lambda agent, hook: agent.network.torso[0].register_forward_hook(hook),
    "forward hook on a ReLU": lambda agent, hook: agent.network.torso[1].register_forward_hook(
        hook
    ),
    "forward hook on torso": lambda agent, hook: agent.network.torso.register_forward_hook(hook),
    "forward hook on network": lambda agent, hook: agent.network.register_forward_hook(hook),
    "forward pre-hook": lambda agent, hook: agent.network.output.register_forward_pre_hook(hook),
    "backward hook": lambda agent, hook: agent.network.output.register_full_backward_hook(hook),
    "backward pre-hook": (
        lambda agent, hook: agent.network.output.register_full_backward_pre_hook(hook)
    ),
    "target network hook": (
        lambda agent, hook: agent._learner_selector.reference.target_network.register_forward_hook(
            hook
        )
    ),
    "global forward hook": lambda agent, hook: torch_module.register_module_forward_hook(hook),
    "global forward pre-hook": (
        lambda agent, hook: torch_module.register_module_forward_pre_hook(hook)
    ),
    "global backward hook": (
        lambda agent, hook: torch_module.register_module_full_backward_hook(hook)
    ),
    "global backward pre-hook": (
        lambda agent, hook: torch_module.register_module_full_backward_pre_hook(hook)
    ),
    "tensor hook": lambda agent, hook: agent.network.output.bias.register_hook(hook),
    "post-accumulate hook": (
        lambda agent, hook: agent.network.output.bias.register_post_accumulate_grad_hook(hook)
    ),
    "parametrization": lambda agent, hook: parametrize.register_parametrization(
        agent.network.output, "weight", CountedIdentity(hook)
    ),
    "instance forward": lambda agent, hook: override_method(agent.network.output, "forward", hook),
    "instance method of the head": lambda agent, hook: override_method(agent.head, "losses", hook),
    "instance method of the agent": lambda agent, hook: override_method(agent, "update", hook),
    "added layer": lambda agent, hook: agent.network.torso.append(CountedIdentity(hook)),
}
# The hooks whose names contain these words run with gradients disabled, and only in updates.
NO_GRAD_MODIFICATIONS = ("backward", "target", "tensor", "accumulate")


def train_with_modification(train, modify, agent=MLP_AGENT, env="cartpole", run=MLP_RUN, at_step=0):
    """Call `modify(agent)` from the first callback at or after `at_step`, and return the agent."""
    with ExitStack() as cleanup:
        results = []

        def modify_once(log_step):
            if not results and log_step.steps >= at_step:
                results.append(modify(log_step.agent))
                if isinstance(results[0], torch.utils.hooks.RemovableHandle):
                    cleanup.enter_context(results[0])

        return train(agent, env, callback=modify_once, **run).agent


def get_selected_fast_paths(train, agent, env="cartpole", run=MLP_RUN):
    fast_paths = []

    def record_fast_paths(log_step):
        fast_paths.append(getattr(log_step.agent._selected_learner, "fast_paths", frozenset()))

    train(agent, env, callback=record_fast_paths, **run)
    assert len(set(fast_paths)) == 1
    return fast_paths[0] - {"onednn"}  # its selection depends on the CPU


@pytest.mark.filterwarnings("ignore:Full backward hook is firing")
@pytest.mark.parametrize("name", MODIFICATIONS)
def test_modification_by_a_callback_is_called_and_matches_the_reference(train, monkeypatch, name):
    def train_and_count_calls():
        counter = CallCounter(any(word in name for word in NO_GRAD_MODIFICATIONS))
        agent = train_with_modification(train, lambda agent: MODIFICATIONS[name](agent, counter))
        return agent, counter.count

    actual, call_count = train_and_count_calls()
    disable_fast_paths(monkeypatch)
    expected, expected_call_count = train_and_count_calls()
    assert call_count == expected_call_count >= actual.updates == MLP_UPDATE_COUNT
    assert have_equal_weights(actual, expected)


def test_hook_on_a_convolution_is_called_and_matches_the_reference(train, monkeypatch):
    def train_with_hook():
        counter = CallCounter(counts_all_calls=True)

        def add_hook(agent):
            return agent.network.torso[0].layers[2].register_full_backward_hook(counter)

        agent = train_with_modification(train, add_hook, CNN_AGENT, "pong", CNN_RUN)
        assert counter.count == agent.updates == 7
        return agent

    actual = train_with_hook()
    disable_fast_paths(monkeypatch)
    assert have_equal_weights(actual, train_with_hook())


def test_pruned_weights_get_no_updates_and_match_the_reference(train, monkeypatch):
    initial_weights = []

    def prune_output(agent):
        initial_weights.append(agent.network.output.weight.detach().clone())
        prune.l1_unstructured(agent.network.output, "weight", 0.5)

    actual = train_with_modification(train, prune_output)
    layer = actual.network.output
    is_updated = layer.weight_orig != initial_weights[0]
    assert is_updated.any() and not is_updated[layer.weight_mask == 0].any()
    disable_fast_paths(monkeypatch)
    assert have_equal_weights(actual, train_with_modification(train, prune_output))


@pytest.mark.parametrize("index", [1, 2], ids=["activation", "linear"])
def test_replaced_layer_is_trained_and_matches_the_reference(train, monkeypatch, index):
    initial_weights = []

    def replace_layer(agent):
        torch.manual_seed(0)
        layer = agent.network.torso[index] = nn.PReLU() if index == 1 else nn.Linear(16, 16)
        initial_weights.append(layer.weight.detach().clone())

    actual = train_with_modification(train, replace_layer)
    assert not torch.equal(actual.network.torso[index].weight, initial_weights[0])
    disable_fast_paths(monkeypatch)
    assert have_equal_weights(actual, train_with_modification(train, replace_layer))


def test_switching_learners_keeps_the_optimizer_state_and_the_target_network(train, monkeypatch):
    counter = CallCounter()
    handles = []
    update_counts = []

    def add_and_remove_hook(log_step):
        if log_step.steps == 192:
            handles.append(log_step.agent.network.register_forward_hook(counter))
            update_counts.append(log_step.agent.updates)
        elif log_step.steps == 320:
            handles.pop().remove()
            update_counts.append(log_step.agent.updates)

    numpy_updates = record_calls(monkeypatch, NumpyMLP, "backpropagate")
    actual = train(MLP_AGENT, "cartpole", callback=add_and_remove_hook, **MLP_RUN).agent
    assert counter.count == update_counts[1] - update_counts[0] == 16
    assert len(numpy_updates) == MLP_UPDATE_COUNT - 16
    expected = train(MLP_AGENT, "cartpole", **MLP_RUN).agent
    torch.testing.assert_close(actual.state_dict(), expected.state_dict(), rtol=0, atol=1e-5)


@pytest.mark.parametrize("is_in_place", [True, False])
def test_weights_changed_by_a_callback_are_used_in_later_updates(train, monkeypatch, is_in_place):
    def shrink_weights(log_step):
        for weight in log_step.agent.network.parameters():
            if is_in_place:
                weight.data.mul_(0.5)
            else:
                weight.data = 0.5 * weight.data

    numpy_updates = record_calls(monkeypatch, NumpyMLP, "backpropagate")
    actual = train(MLP_AGENT, "cartpole", callback=shrink_weights, **MLP_RUN).agent
    assert len(numpy_updates) == MLP_UPDATE_COUNT
    disable_fast_paths(monkeypatch)
    expected = train(MLP_AGENT, "cartpole", callback=shrink_weights, **MLP_RUN).agent
    torch.testing.assert_close(actual.state_dict(), expected.state_dict(), rtol=0, atol=1e-5)


@pytest.mark.parametrize("pixel_factor", [1, 0.5])
def test_bf16_run_uses_weights_and_attributes_changed_by_a_callback(
    train, monkeypatch, pixel_factor
):
    def train_and_record_q_values():
        q_values = []

        def shrink_weights_and_pixels(log_step):
            network = log_step.agent.network
            network.torso[0].scale *= pixel_factor
            for weight in network.parameters():
                weight.data.mul_(0.5)
            q_values.append(log_step.agent.q_values(np.full((1, 4, 84, 84), 99, np.uint8)).tolist())

        train(CNN_AGENT, "pong", callback=shrink_weights_and_pixels, **CNN_RUN)
        return q_values

    actual = train_and_record_q_values()
    disable_fast_paths(monkeypatch, "bf16_copies")
    assert actual == train_and_record_q_values() and len(actual) > 2


@pytest.mark.parametrize(
    ("agent", "frozen_module"),
    [
        (MLP_AGENT, "torso"),
        (CNN_AGENT, "torso"),
        (MLP_AGENT | {"optimizer": "radam"}, "torso"),
        (MLP_AGENT, ""),
        (MLP_AGENT | {"head": "c51"}, ""),
    ],
    ids=["mlp torso", "cnn torso", "radam", "all layers", "all c51 layers"],
)
def test_weights_frozen_by_a_callback_stay_constant_after_resuming(train, agent, frozen_module):
    env, run = ("pong", CNN_RUN) if agent is CNN_AGENT else ("cartpole", MLP_RUN)
    frozen_weights = {}

    def freeze_and_stop(log_step):
        if log_step.agent.updates:  # so that the optimizer has momentum
            frozen_weights.update(log_step.agent.state_dict())
            log_step.agent.network.get_submodule(frozen_module).requires_grad_(False)
            log_step.stop()

    stopped = train(agent, env, callback=freeze_and_stop, **(run | {"checkpoints": True}))
    resumed = dqn.train(resume=stopped.dir, total_steps=stopped.agent.steps + 192).agent
    assert resumed.updates > stopped.agent.updates
    changed_names = {
        name
        for name, weight in resumed.state_dict().items()
        if not name.startswith("head.") and not np.array_equal(weight, frozen_weights[name])
    }
    assert changed_names == ({"output.weight", "output.bias"} if frozen_module else set())


class BiasReplacingDQN(DQN):
    """Freezes a layer, replaces a parameter's storage in every update and reads its gradient."""

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.network.torso[0].requires_grad_(False)
        self.bias_was_updated = []

    def update(self):
        bias = self.network.output.bias
        previous_bias = bias.data
        bias.data = previous_bias.clone()
        super().update()
        self.bias_was_updated.append(bool(bias.grad.any() and (bias != previous_bias).any()))


@pytest.mark.parametrize("module_name", [__name__, "dqn.deep.dqn"])
def test_subclass_may_modify_parameters_and_read_gradients(train, monkeypatch, module_name):
    monkeypatch.setattr(BiasReplacingDQN, "__module__", module_name)
    agent = train(MLP_AGENT | {"name": BiasReplacingDQN}, "cartpole", **MLP_RUN).agent
    assert agent.bias_was_updated == [True] * MLP_UPDATE_COUNT


class CustomDQN(DQN):
    pass


class CustomTorso(nn.Sequential):
    def __init__(self, shape, settings):
        super().__init__(nn.Linear(*shape, 8), nn.ReLU())


class CustomHead(ScalarHead):
    pass


class CustomSampler(dqn.Sampler):
    def sample(self, count, progress):
        return self.generator.integers(self.replay.oldest, self.replay.count, count), None


class CustomExploration(dqn.Exploration):
    def choose(self, observations, values):
        return values.argmax(axis=1)


@pytest.mark.parametrize("component", [{"name": CustomDQN}, {"torso": CustomTorso}], ids=str)
def test_custom_agent_or_torso_matches_the_reference(train, monkeypatch, component):
    actual = train(MLP_AGENT | component, "cartpole", **MLP_RUN).agent
    disable_fast_paths(monkeypatch)
    assert have_equal_weights(actual, train(MLP_AGENT | component, "cartpole", **MLP_RUN).agent)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, {"numpy_mlp", "adam_kernel", "shared_target_pass"}),
        ({"exploration": CustomExploration}, {"numpy_mlp", "adam_kernel", "shared_target_pass"}),
        ({"head": CustomHead}, {"numpy_mlp", "adam_kernel"}),
        ({"sampler": CustomSampler}, {"numpy_mlp", "adam_kernel"}),
        ({"layer_norm": True}, {"adam_kernel", "shared_target_pass"}),
        ({"head": "iqn", "optimizer": "radam"}, set()),
        ({"name": CustomDQN}, set()),
        ({"torso": CustomTorso}, set()),
    ],
    ids=lambda value: ",".join(sorted(value)),
)
def test_fast_paths_depend_on_the_components(train, overrides, expected):
    assert get_selected_fast_paths(train, MLP_AGENT | overrides) == expected


def test_builtin_spectral_norm_keeps_the_fast_paths(train):
    agent = CNN_AGENT | {"torso": "impala", "spectral_norm": True}
    fast_paths = get_selected_fast_paths(train, agent, "pong", CNN_RUN | {"env__frame_size": 36})
    assert fast_paths == {"adam_kernel", "bf16_copies", "shared_target_pass"}


@pytest.fixture
def graphs(monkeypatch):
    """Select CUDA graphs on the CPU, and return the list of stubs that are created for them."""
    created_graphs = []

    class EagerGraph:
        def __init__(self, device, generator):
            self.device = device
            created_graphs.append(self)

        def run(self, function, *arguments):
            return function(*(to_device(argument, self.device) for argument in arguments))

    monkeypatch.setitem(CONDITIONS["DQNSettings"], "cuda_graphs", ())
    monkeypatch.setattr(learners, "CudaGraph", EagerGraph)
    monkeypatch.setattr(selection, "_is_replay_on_cuda", lambda agent: True)
    monkeypatch.setattr(DQN, "_can_act_from_replay", lambda agent: True)
    return created_graphs


@pytest.mark.parametrize("cuda_graphs", [None, True, False])
@pytest.mark.parametrize(
    "component",
    [
        {},
        {"name": CustomDQN},
        {"torso": CustomTorso},
        {"head": CustomHead},
        {"sampler": CustomSampler},
    ],
    ids=lambda component: "".join(component) or "builtin",
)
def test_custom_components_are_captured_only_if_cuda_graphs_is_true(
    train, graphs, component, cuda_graphs
):
    train(MLP_AGENT | component | {"cuda_graphs": cuda_graphs}, "cartpole", **MLP_RUN)
    expects_graphs = not component if cuda_graphs is None else cuda_graphs
    assert bool(graphs) == expects_graphs


@pytest.mark.parametrize(
    ("modify", "cuda_graphs", "expected_graph_count"),
    [
        (lambda agent: None, None, 2),
        (lambda agent: agent.network.output.bias.data.zero_(), None, 2),
        (lambda agent: agent.network.torso.requires_grad_(False), None, 4),
        (lambda agent: agent.network.register_forward_hook(CallCounter()), True, 4),
    ],
    ids=["no change", "weights changed", "weights frozen", "hook"],
)
def test_graphs_are_recaptured_only_if_they_are_stale(
    train, graphs, modify, cuda_graphs, expected_graph_count
):
    """A capture creates one graph for the update and one for acting."""
    agent = MLP_AGENT | {"head": "c51", "prioritized": True, "cuda_graphs": cuda_graphs}
    train_with_modification(train, modify, agent, at_step=192)
    assert len(graphs) == expected_graph_count


def test_hook_from_an_exploration_strategy_is_called_in_every_later_update(train):
    counter = CallCounter()
    updates_before_hook = []

    class HookingExploration(dqn.Exploration):
        def choose(self, observations, values):
            if not updates_before_hook:
                updates_before_hook.append(self.agent.updates)
                self.agent.network.torso[0].register_forward_hook(counter)
            return values.argmax(axis=1)

    train(MLP_AGENT | {"exploration": HookingExploration}, "cartpole", **MLP_RUN)
    assert counter.count == MLP_UPDATE_COUNT - updates_before_hook[0] > 0
