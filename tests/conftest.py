from unittest.mock import patch

import pytest
import torch

import dqn
from dqn.core import registry
from dqn.envs.gymnasium_vector_env import GymnasiumVectorEnv


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def restore_component_registry():
    """Unregister a test's classes, which the workers of later sweeps would have to import."""
    with patch.dict(registry._registered_classes):
        yield


@pytest.fixture
def train():
    """Return `dqn.train` without output or plots. Write a dot in a key as in agent__gamma=0.9."""

    def train_quietly(agent, env, **overrides):
        overrides = {key.replace("__", "."): value for key, value in overrides.items()}
        return dqn.train(agent, env, **{"progress": False, "pictures": False, **overrides})

    return train_quietly


@pytest.fixture
def disable_env_snapshots(monkeypatch):
    """Make resumed runs restart their episodes, as they do if the state is not plain data."""
    monkeypatch.setattr(GymnasiumVectorEnv, "create_snapshot", lambda self: None)
