"""Selecting the fast paths of a training run. No other module decides whether one applies.

A fast path bypasses parts of torch, so it is used only if everything it would bypass is on an
allow-list. With anything else, such as a hook or a custom layer, the reference learner runs.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, get_args

import torch
from torch import nn
from torch.nn.modules import module as torch_module
from torch.nn.utils import parametrizations, parametrize
from torch.utils.hooks import RemovableHandle

from dqn.deep.acceleration.learners import FastDQNLearner, FastLearner
from dqn.deep.acceleration.networks import FastPath
from dqn.deep.acceleration.numpy_mlp import is_relu_mlp
from dqn.deep.acceleration.onednn import is_onednn_faster
from dqn.deep.heads.categorical import CategoricalHead
from dqn.deep.heads.quantile import ImplicitQuantileHead, QuantileHead
from dqn.deep.heads.scalar import ScalarHead
from dqn.deep.learning.learner import DQNLearner, Learner
from dqn.deep.learning.targets import TargetHyperparameters
from dqn.deep.networks import layers
from dqn.deep.networks.q_network import HiddenLayers, QNetwork
from dqn.deep.networks.structure import NetworkStructure
from dqn.deep.networks.torsos import ImageTorso, MultiInputTorso
from dqn.deep.replay.samplers import PrioritizedSampler, UniformSampler

if TYPE_CHECKING:
    from dqn.deep.agent import NetworkAgent
    from dqn.deep.dqn import DQN

# Benchmarks and tests disable a fast path by patching this tuple.
ENABLED_FAST_PATHS: tuple[FastPath, ...] = get_args(FastPath)

# The allow-lists. They contain exact types, since a subclass may override anything.
ALLOWED_MODULE_TYPES = frozenset(
    {
        *(nn.Linear, nn.Conv2d, nn.ReLU, nn.LayerNorm, nn.MaxPool2d, nn.AdaptiveMaxPool2d),
        *(nn.Identity, nn.Sequential, nn.ModuleList),
        *(layers.OneHotLinear, layers.NoisyLinear, layers.Dueling, layers.FractionEmbedding),
        *(layers.ChannelLayerNorm, layers.ResidualBlock, layers.InputNormalizer),
        *(ImageTorso, MultiInputTorso, HiddenLayers, QNetwork),
    }
)
SPECTRAL_NORM_TYPES = frozenset(
    {nn.ModuleDict, parametrize.ParametrizationList, parametrizations._SpectralNorm}
)
ALLOWED_HEAD_TYPES = frozenset({ScalarHead, CategoricalHead, QuantileHead, ImplicitQuantileHead})
ALLOWED_SAMPLER_TYPES = frozenset({UniformSampler, PrioritizedSampler})

_HOOK_KINDS = ("forward_pre_hooks", "forward_hooks", "backward_pre_hooks", "backward_hooks")


class LearnerSelector:
    """Selects the learner at the start of training, and again whenever the agent may have changed.

    Attributes:
        reference: The reference learner. A fast learner shares its networks and optimizer state.
    """

    def __init__(self, reference: Learner) -> None:
        self.reference = reference
        self._initial_structure = NetworkStructure(reference.network)
        self._learner = reference
        self._cache_key: list[object] = []
        self._next_hook_id = RemovableHandle.next_id

    def has_new_hooks(self) -> bool:
        """Return whether any torch hook was registered since the last selection. This is cheap."""
        return RemovableHandle.next_id != self._next_hook_id

    def select_learner(self, agent: "NetworkAgent") -> Learner:
        """Return the fastest learner for `agent`, which is the previous one if nothing changed."""
        self._next_hook_id = RemovableHandle.next_id
        fast_paths = self._select_fast_paths(agent)
        cache_key = [fast_paths, *_iterate_cache_key_items(self.reference)]
        if cache_key != self._cache_key:
            self._cache_key = cache_key
            self._learner = self._create_learner(agent, fast_paths)
        elif isinstance(self._learner, FastLearner):
            self._learner.sync_weights()
        return self._learner

    def _create_learner(self, agent: "NetworkAgent", fast_paths: frozenset[FastPath]) -> Learner:
        if not fast_paths:
            return self.reference
        if isinstance(self.reference, DQNLearner):
            has_large_images = agent.spaces.observation_kind == "image"
            batch_size = agent.settings.batch_size
            return FastDQNLearner(self.reference, fast_paths, batch_size, has_large_images)
        return FastLearner(self.reference, fast_paths)

    def _select_fast_paths(self, agent: "NetworkAgent") -> frozenset[FastPath]:
        # Imported here to avoid a circular import.
        from dqn.deep.dqn import DQN
        from dqn.deep.pqn import PQN

        is_allowlisted = (
            type(agent) in (DQN, PQN)
            and not _has_patched_method(agent)
            and self._initial_structure.matches_network(agent.network)
            and _has_allowed_modules(self.reference, agent.settings.spectral_norm)
        )
        fast_paths: set[FastPath] = set()
        if is_allowlisted and agent.device.type == "cpu":
            fast_paths.update(_iterate_cpu_fast_paths(agent))
        if isinstance(agent, DQN):
            fast_paths.update(_iterate_dqn_fast_paths(agent, is_allowlisted))
        return frozenset(fast_paths.intersection(ENABLED_FAST_PATHS))


def _iterate_cpu_fast_paths(agent: "NetworkAgent") -> Iterator[FastPath]:
    if agent.settings.optimizer == "adam" and "adam_kernel" in ENABLED_FAST_PATHS:
        yield "adam_kernel"
        if agent.network.uses_bf16:  # only the Adam kernel updates the bf16 weights
            yield "bf16_copies"
    if is_relu_mlp(agent.network):
        yield "numpy_mlp"
    if is_onednn_faster():
        yield "onednn"


def _iterate_dqn_fast_paths(agent: "DQN", is_allowlisted: bool) -> Iterator[FastPath]:
    """Yield the fast paths that also bypass calls of the head and the sampler."""
    settings = agent.settings
    is_allowlisted = (
        is_allowlisted
        and type(agent.head) in ALLOWED_HEAD_TYPES
        and type(agent.sampler) in ALLOWED_SAMPLER_TYPES
        and not _has_patched_method(agent.sampler)
    )
    # One forward pass of the target network can serve several updates only if the samples and
    # targets do not depend on the earlier updates, and no layer is noisy.
    has_independent_targets = (
        type(agent.sampler) is UniformSampler
        and not TargetHyperparameters.from_settings(settings).uses_online_network
        and not any(isinstance(module, layers.NoisyLinear) for module in agent.network.modules())
    )
    # IQN, which has an embedding, is excluded: its batches already have a row per quantile.
    if is_allowlisted and has_independent_targets and agent.network.embedding is None:
        yield "shared_target_pass"
    # A CUDA graph skips Python code, so custom components require agent.cuda_graphs=true.
    uses_graphs = is_allowlisted if settings.cuda_graphs is None else settings.cuda_graphs
    if uses_graphs and _is_replay_on_cuda(agent):
        yield "cuda_graphs"


def _is_replay_on_cuda(agent: "DQN") -> bool:
    return agent.replay.device.type == "cuda"


def _has_allowed_modules(learner: Learner, has_spectral_norm: bool) -> bool:
    """Return whether the networks have only allowed types, and no module is hooked or patched."""
    for network in _list_networks(learner):
        for module in network.modules():
            module_type = type(module)
            if has_spectral_norm:
                if module_type in SPECTRAL_NORM_TYPES:
                    continue
                if parametrize.is_parametrized(module):  # its class is a generated subclass
                    module_type = module_type.__bases__[0]
            if module_type not in ALLOWED_MODULE_TYPES:
                return False
    modules = _list_modules(learner)
    return not _list_hooks(modules) and not any(map(_has_patched_method, modules))


def _list_networks(learner: Learner) -> list[nn.Module]:
    if isinstance(learner, DQNLearner):
        return [learner.network, learner.target_network]
    return [learner.network]


def _list_modules(learner: Learner) -> list[nn.Module]:
    roots = [*_list_networks(learner), learner.head]
    return [module for root in roots for module in root.modules()]


def _list_hooks(modules: list[nn.Module]) -> list[object]:
    """Return the global module hooks, and the hooks on `modules` and on their parameters."""
    # torch has no public function that lists hooks.
    registries = [getattr(torch_module, f"_global_{kind}") for kind in _HOOK_KINDS]
    for module in modules:
        registries += [getattr(module, f"_{kind}") for kind in _HOOK_KINDS]
        for parameter in module.parameters(recurse=False):
            registries += [parameter._backward_hooks, parameter._post_accumulate_grad_hooks]
    return [hook for registry in registries if registry for hook in registry.values()]


def _has_patched_method(instance: object) -> bool:
    return bool(_list_patched_methods(instance))


def _list_patched_methods(instance: object) -> list[object]:
    """Return the attributes of `instance` that override a method of its class, like `forward`."""
    instance_type = type(instance)
    attributes = vars(instance).items()
    return [value for name, value in attributes if callable(getattr(instance_type, name, None))]


def _iterate_cache_key_items(learner: Learner) -> Iterator[object]:
    """Yield everything that a fast learner assumes to be constant after its construction."""
    modules = _list_modules(learner)
    yield modules
    yield _list_hooks(modules)
    yield [moment.data_ptr() for moment in learner.optimizer.state.first_moments]
    for module in modules:
        tensors: list[torch.Tensor] = [*module.parameters(False), *module.buffers(False)]
        yield [(tensor.data_ptr(), tensor.requires_grad) for tensor in tensors]
        yield _list_patched_methods(module)
        if type(module) in ALLOWED_MODULE_TYPES:  # attributes such as a convolution's stride
            yield [
                value
                for name, value in vars(module).items()
                if isinstance(value, int | float | str | tuple) and name != "training"
            ]
