"""Utilities that the tests of the network agents share."""

import pytest
import torch

from dqn.deep.acceleration import selection
from dqn.deep.heads.factory import create_head
from dqn.deep.networks.q_network import QNetwork
from dqn.deep.noise import NoiseContext
from dqn.deep.settings import DQNSettings

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def create_network(spaces, uses_bf16=False, **settings):
    settings = DQNSettings(**settings)
    return QNetwork(spaces, settings, create_head(settings), uses_bf16)


def create_noise(is_update=True, seed=0):
    return NoiseContext(torch.Generator().manual_seed(seed), is_update)


def disable_fast_paths(monkeypatch, *names):
    """Disable the fast paths `names`, or all of them."""
    enabled = [name for name in selection.ENABLED_FAST_PATHS if names and name not in names]
    monkeypatch.setattr(selection, "ENABLED_FAST_PATHS", tuple(enabled))


def record_calls(monkeypatch, owner, name):
    """Return a list to which each call of `owner.name` appends its positional arguments."""
    calls = []
    function = getattr(owner, name)

    def record_and_call(*arguments, **kwargs):
        calls.append(arguments)
        return function(*arguments, **kwargs)

    monkeypatch.setattr(owner, name, record_and_call)
    return calls
