"""The parts of `CudaGraph` that run without a GPU."""

from unittest.mock import Mock, call

import pytest
import torch
from torch.torch_version import TorchVersion

from dqn.deep.acceleration.cuda_graphs import CudaGraph


@pytest.mark.parametrize(
    ("version", "is_registered"),
    [("2.11.0+cu128", True), ("2.13.0", True), ("2.14.0", False), ("2.16.0+cu130", False)],
)
def test_generator_is_registered_only_where_torch_needs_it(monkeypatch, version, is_registered):
    graph = Mock()
    monkeypatch.setattr(torch, "__version__", TorchVersion(version))
    monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: graph)
    monkeypatch.setattr(torch.cuda, "Stream", Mock())
    generator = torch.Generator()
    CudaGraph(torch.device("cuda"), generator)
    assert graph.register_generator_state.mock_calls == ([call(generator)] if is_registered else [])
