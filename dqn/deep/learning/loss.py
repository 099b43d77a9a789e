"""The loss that DQN and PQN minimize."""

from typing import NamedTuple

import torch
from torch import Tensor

from dqn.deep.heads.base import Head, Target
from dqn.deep.learning.targets import NetworkFunction
from dqn.deep.noise import NoiseContext
from dqn.utils.errors import UsageError


class LossOutput(NamedTuple):
    """The loss of a minibatch. The other fields are detached."""

    loss: Tensor  # a scalar
    mean_q_value: Tensor  # a scalar, of the actions that were taken
    priorities: Tensor  # [batch], without the importance weights


def compute_loss(
    network: NetworkFunction,
    head: Head,
    observations: Tensor,
    actions: Tensor,
    target: Target,
    weights: Tensor | None = None,
    noise: NoiseContext | None = None,
) -> LossOutput:
    """Return the mean loss between `target` and the network's outputs for `actions`.

    `weights` [batch] are importance weights. They are applied only here, for every head.
    """
    outputs = network(observations, noise=noise)
    action_indices = actions.view(-1, 1, 1).expand(-1, 1, outputs.shape[2])
    action_outputs = outputs.gather(1, action_indices)
    losses, priorities = head.losses(action_outputs.squeeze(1), target)
    if losses.shape != actions.shape or priorities.shape != actions.shape:
        raise UsageError(
            f"{type(head).__name__}.losses must return one loss and one priority for each of the "
            f"{len(actions)} transitions; got shapes {list(losses.shape)} and "
            f"{list(priorities.shape)}."
        )
    if weights is not None:
        losses = losses * weights
    with torch.no_grad():
        mean_q_value = head.q_values(action_outputs).mean()
    return LossOutput(losses.mean(), mean_q_value, priorities.detach())
