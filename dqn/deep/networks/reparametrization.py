"""Saving and loading a network whose weights torch computes from other tensors.

Pruning and parametrizations such as `weight_norm` replace a weight's key in `state_dict` by the
keys of its source tensors, which a newly constructed network does not have.
"""

import re
from collections.abc import Collection, Iterator, Mapping

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize, prune
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

type WeightHook = prune.BasePruningMethod | SpectralNorm | WeightNorm


def list_computed_weights(network: nn.Module) -> list[str]:
    """Return the qualified names of the weights that are pruned or parametrized."""
    keys = []
    for module_name, module in network.named_modules():
        names = [name for name, _ in _iterate_weight_hooks(module)]
        if parametrize.is_parametrized(module):
            names += module.get_submodule("parametrizations")._modules
        keys += [f"{module_name}.{name}".removeprefix(".") for name in names]
    return keys


def get_weights(network: nn.Module, initial_computed_keys: Collection[str]) -> dict[str, Tensor]:
    """Return the `state_dict`, and the values of the weights that were reparametrized later.

    `initial_computed_keys` is the result of `list_computed_weights` for the new network.
    """
    tensors = dict(network.state_dict())
    for key in list_computed_weights(network):
        if key not in initial_computed_keys:
            tensors[key] = _compute_weight(network, key)
    return tensors


def load_weights(network: nn.Module, tensors: Mapping[str, Tensor]) -> list[str]:
    """Load the result of `get_weights`, and return the keys that lost their parametrization.

    Pruning is applied again, since its mask defines it. A parametrization is code, so a network
    that lacks it gets the weight's value.
    """
    parameter_keys = dict(network.named_parameters())
    for mask_key in tensors:
        key = mask_key.removesuffix("_mask")
        if key != mask_key and key in parameter_keys and f"{key}_orig" in tensors:
            prune.identity(*_get_owner_and_name(network, key))

    expected_keys = network.state_dict().keys()
    unexpected_keys = tensors.keys() - expected_keys
    skipped_keys = set(list_computed_weights(network))
    unparametrized_keys = []
    for key in expected_keys:
        if source_keys := {other for other in unexpected_keys if _is_source_key(other, key)}:
            skipped_keys |= source_keys
            unparametrized_keys.append(key)
    network.load_state_dict({key: tensors[key] for key in tensors if key not in skipped_keys})
    for module in network.modules():
        _run_weight_hooks(module)
    return unparametrized_keys


@torch.no_grad()
def _compute_weight(network: nn.Module, key: str) -> Tensor:
    """Return the value that the weight `key` has in an evaluation pass."""
    module, name = _get_owner_and_name(network, key)
    was_training = module.training
    module.eval()  # in training mode, spectral normalization advances its power iteration
    try:
        _run_weight_hooks(module)
        return getattr(module, name).detach()
    finally:
        module.train(was_training)


@torch.no_grad()
def _run_weight_hooks(module: nn.Module) -> None:
    """Recompute the weights that hooks cache. Each optimizer step makes them outdated."""
    for _, hook in _iterate_weight_hooks(module):
        hook(module, ())


def _iterate_weight_hooks(module: nn.Module) -> Iterator[tuple[str, WeightHook]]:
    """Yield each forward hook that computes a weight of `module`, after the weight's name."""
    for hook in module._forward_pre_hooks.values():  # torch has no public function that lists hooks
        if isinstance(hook, prune.BasePruningMethod):
            yield hook._tensor_name, hook
        elif isinstance(hook, SpectralNorm | WeightNorm):
            yield hook.name, hook


def _get_owner_and_name(network: nn.Module, key: str) -> tuple[nn.Module, str]:
    module_name, _, name = key.rpartition(".")
    return network.get_submodule(module_name), name


def _is_source_key(key: str, weight_key: str) -> bool:
    """Return whether torch gives the name `key` to a tensor from which it computes `weight_key`."""
    module_name, separator, name = map(re.escape, weight_key.rpartition("."))
    pattern = rf"parametrizations\.{name}\..+|{name}_(orig|g|u|v)(_orig|_mask)?"
    return re.fullmatch(rf"{module_name}{separator}({pattern})", key) is not None
