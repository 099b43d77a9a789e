"""Learners that compute the reference learner's results, up to rounding, with fast paths."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from dqn.deep.acceleration.adam_kernel import KernelAdam
from dqn.deep.acceleration.bf16 import sync_bf16_copies
from dqn.deep.acceleration.cuda_graphs import CudaGraph
from dqn.deep.acceleration.networks import FastPath, NumpyQNetwork, create_fast_network
from dqn.deep.heads.base import Target
from dqn.deep.heads.scalar import ScalarHead
from dqn.deep.learning.learner import DQNLearner, Learner, UpdateResult
from dqn.deep.learning.targets import Batch
from dqn.deep.replay.buffer import ReplayBuffer

# Maximum batch sizes of a shared target network forward pass. Larger ones exceed the CPU cache.
MAX_IMAGES_PER_PASS = 256
MAX_ROWS_PER_PASS = 1024


class FastLearner(Learner):
    """Trains the network of `reference`, with its optimizer state, on the given `fast_paths`."""

    def __init__(self, reference: Learner, fast_paths: frozenset[FastPath]) -> None:
        vars(self).update(vars(reference))
        self.fast_paths = fast_paths
        self.network, self._bf16_copies = create_fast_network(reference.network, fast_paths)
        if "adam_kernel" in fast_paths:
            self.optimizer = KernelAdam(reference.optimizer, self._bf16_copies)

    def sync_weights(self) -> None:
        """Update the bf16 copies after a callback or a checkpoint has written to the weights."""
        sync_bf16_copies(self._bf16_copies)

    def fit_target(
        self, observations: Tensor, actions: Tensor, target: Target, weights: Tensor | None = None
    ) -> UpdateResult:
        network, head = self.network, self.head
        if not (
            type(network) is NumpyQNetwork
            and network.mlp.includes_output
            and type(head) is ScalarHead
        ):
            return super().fit_target(observations, actions, target, weights)
        targets = torch.addcmul(target.returns, target.discounts, target.ahead)
        gradients, result = network.mlp.compute_huber_gradients(
            observations, actions, targets, weights, head.huber_delta
        )
        self.optimizer.apply_gradients(gradients)
        return result


class FastDQNLearner(FastLearner, DQNLearner):
    """Adds CUDA graphs, and one pass of the target network for several consecutive updates."""

    def __init__(
        self,
        reference: DQNLearner,
        fast_paths: frozenset[FastPath],
        batch_size: int,
        uses_large_images: bool,
    ) -> None:
        super().__init__(reference, fast_paths)
        self.target_network, self._target_bf16_copies = create_fast_network(
            reference.target_network, fast_paths
        )
        self._batch_size = batch_size
        if "shared_target_pass" in fast_paths:
            max_rows = MAX_IMAGES_PER_PASS if uses_large_images else MAX_ROWS_PER_PASS
            self.max_batches_per_call = max(1, max_rows // batch_size)
        # A CUDA graph has static shapes, so there is one for each method and number of rows.
        self._graphs: dict[tuple[str, int], CudaGraph] = {}

    def sync_weights(self) -> None:
        super().sync_weights()
        sync_bf16_copies(self._target_bf16_copies)

    def update_target_network(self, tau: float) -> None:
        super().update_target_network(tau)
        sync_bf16_copies(self._target_bf16_copies)

    def update(self, batch: Batch, weights: Tensor | None = None) -> UpdateResult:
        """Take a gradient step on each minibatch in `batch`, and return the last one's result."""
        batch_count = len(batch.actions) // self._batch_size
        if batch_count <= 1:
            return super().update(batch, weights)
        columns = (batch.observations, batch.actions, *self.compute_target(batch))
        weights = self.compute_loss_weights(batch, weights)
        weight_chunks = [None] * batch_count if weights is None else weights.chunk(batch_count)
        for loss_weights, observations, actions, *target_terms in zip(
            weight_chunks, *(column.chunk(batch_count) for column in columns), strict=True
        ):
            result = self.fit_target(observations, actions, Target(*target_terms), loss_weights)
        return result

    def update_from_replay(
        self,
        replay: ReplayBuffer,
        slots: np.ndarray | Tensor,
        weights: np.ndarray | Tensor | None = None,
    ) -> UpdateResult:
        if "cuda_graphs" not in self.fast_paths:
            return super().update_from_replay(replay, slots, weights)
        function = partial(super().update_from_replay, replay)
        if weights is None:
            return self._get_graph("update", len(slots)).run(function, slots)
        return self._get_graph("weighted_update", len(slots)).run(function, slots, weights)

    def compute_q_values_from_replay(
        self, replay: ReplayBuffer, stacks: np.ndarray | Tensor
    ) -> Tensor:
        function = partial(super().compute_q_values_from_replay, replay)
        if "cuda_graphs" not in self.fast_paths:
            return function(stacks)
        return self._get_graph("q_values", len(stacks)).run(function, stacks)

    def _get_graph(self, name: str, row_count: int) -> CudaGraph:
        key = (name, row_count)
        if key not in self._graphs:
            self._graphs[key] = CudaGraph(self._device, self.update_noise.generator)
        return self._graphs[key]
