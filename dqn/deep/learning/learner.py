"""The reference learners. They use plain torch and never read a value back from the device."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dqn.core.state import SavedState, State, Stateful
from dqn.deep.device import to_device
from dqn.deep.heads.base import Head, Target
from dqn.deep.learning.loss import compute_loss
from dqn.deep.learning.optimizers import create_optimizer
from dqn.deep.learning.target_network import TargetNetwork
from dqn.deep.learning.targets import Batch, TargetHyperparameters, compute_td_target
from dqn.deep.networks.q_network import QNetwork
from dqn.deep.networks.structure import NetworkStructure
from dqn.deep.noise import NoiseContext
from dqn.deep.replay.buffer import ReplayBuffer
from dqn.deep.settings import DQNSettings, NetworkSettings


class UpdateResult(NamedTuple):
    """The result of one gradient step, on the network's device."""

    metrics: Tensor  # [2]: the loss and the mean Q-value
    priorities: Tensor  # [batch]


class Learner(Stateful):
    """Runs a network during training: forward passes for acting, and gradient steps."""

    def __init__(
        self, network: QNetwork, head: Head, settings: NetworkSettings, generator: torch.Generator
    ) -> None:
        network.detect_mode_dependence()
        self.network = network
        self.head = head
        self.optimizer = create_optimizer(network.parameters(), settings)
        self.acting_noise = NoiseContext(generator, is_update=False)
        self.update_noise = NoiseContext(generator, is_update=True)
        self._structure = NetworkStructure(network)
        parameters = dict(network.named_parameters())
        self._initial_indices = {name: index for index, name in enumerate(parameters)}
        self._initially_frozen_parameters = {
            parameter for parameter in parameters.values() if not parameter.requires_grad
        }

    def compute_q_values(self, inputs: Tensor) -> Tensor:
        """Return the Q-values to act on, including the noise of noisy layers."""
        with torch.set_grad_enabled(False):
            return self.head.q_values(self.network(inputs, noise=self.acting_noise))

    def fit_target(
        self, observations: Tensor, actions: Tensor, target: Target, weights: Tensor | None = None
    ) -> UpdateResult:
        """Take one gradient step that moves the outputs for `actions` toward `target`."""
        loss, mean_q_value, priorities = compute_loss(
            self.network, self.head, observations, actions, target, weights, self.update_noise
        )
        self.optimizer.minimize(loss)
        return UpdateResult(torch.stack([loss.detach(), mean_q_value]), priorities)

    def set_modules(self, network: QNetwork, head: Head) -> None:
        """Use `network` and `head` from now on. A callback may have changed their layers."""
        self.network = network
        self.head = head
        if not self._structure.matches_network(network):
            self._structure = NetworkStructure(network)
            self._handle_structure_change()

    def get_state(self) -> State:
        return {"optimizer": self.optimizer}

    def set_state(self, state: SavedState) -> None:
        state.restore("optimizer", self.optimizer)

    def _handle_structure_change(self) -> None:
        self.network.detect_mode_dependence()
        # Checkpoints store the optimizer's state by index, so the initial parameters stay in order.
        indices = self._initial_indices
        parameters = dict(self.network.named_parameters())
        names = sorted(parameters, key=lambda name: indices.get(name, len(indices)))
        self.optimizer.set_parameters(
            parameters[name]
            for name in names
            if parameters[name] not in self._initially_frozen_parameters
        )


class DQNLearner(Learner):
    """A `Learner` that computes its targets from a replay buffer and a target network.

    The agent updates two optional tensors in place: `value_scale`, by which the returns of a batch
    are divided, and `pair_weights` [state, action], by which its losses are multiplied.
    """

    max_batches_per_call = 1  # how many minibatches of slots `update_from_replay` accepts

    def __init__(
        self,
        network: QNetwork,
        head: Head,
        settings: DQNSettings,
        generator: torch.Generator,
        value_scale: Tensor | None = None,
        pair_weights: Tensor | None = None,
    ) -> None:
        super().__init__(network, head, settings, generator)
        self._value_scale = value_scale
        self._pair_weights = pair_weights
        self.hyperparameters = TargetHyperparameters.from_settings(settings)
        self._device = next(network.parameters()).device
        self._target = TargetNetwork(network)
        self.target_network = self._target.network

    def update(self, batch: Batch, weights: Tensor | None = None) -> UpdateResult:
        """Take one gradient step on `batch`, with the importance weights `weights`."""
        target = self.compute_target(batch)
        loss_weights = self.compute_loss_weights(batch, weights)
        return self.fit_target(batch.observations, batch.actions, target, loss_weights)

    def compute_loss_weights(self, batch: Batch, weights: Tensor | None) -> Tensor | None:
        """Return the importance weights `weights` times the weights of the state-action pairs."""
        if self._pair_weights is None:
            return weights
        pair_weights = self._pair_weights[batch.observations, batch.actions]
        return pair_weights if weights is None else pair_weights * weights

    def compute_target(self, batch: Batch) -> Target:
        if self._value_scale is not None:
            batch = batch._replace(returns=batch.returns / self._value_scale)
        return compute_td_target(
            self.network,
            self.target_network,
            self.head,
            batch,
            self.hyperparameters,
            self.update_noise,
        )

    def update_target_network(self, tau: float) -> None:
        """Move the target network the fraction `tau` toward the online network."""
        self._target.polyak_update(tau)

    def update_from_replay(
        self,
        replay: ReplayBuffer,
        slots: np.ndarray | Tensor,
        weights: np.ndarray | Tensor | None = None,
    ) -> UpdateResult:
        """Call `update` with the transitions at `slots`."""
        batch = replay.gather(to_device(slots, replay.device))
        if replay.device != self._device:
            batch = batch.to(self._device)
        return self.update(batch, None if weights is None else to_device(weights, self._device))

    def compute_q_values_from_replay(
        self, replay: ReplayBuffer, stacks: np.ndarray | Tensor
    ) -> Tensor:
        """Call `compute_q_values` with the stored observations whose frames are `stacks`."""
        return self.compute_q_values(replay.gather_observations(to_device(stacks, replay.device)))

    def get_state(self) -> State:
        return super().get_state() | {"target_network": self.target_network}

    def set_state(self, state: SavedState) -> None:
        super().set_state(state)
        state.restore("target_network", self.target_network)

    def _handle_structure_change(self) -> None:
        super()._handle_structure_change()
        self._target = TargetNetwork(self.network, previous=self._target)
        self.target_network = self._target.network
