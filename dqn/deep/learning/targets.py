"""The TD target of all DQN variants, which differ in their next-state policy and reward bonus."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from dqn.deep.heads.base import Head, Target
from dqn.deep.noise import NoiseContext
from dqn.deep.settings import DQNSettings

# Called as `network(observations, noise=noise)`. Returns outputs [batch, action, width].
type NetworkFunction = Callable[..., Tensor]


class Batch(NamedTuple):
    """A minibatch of transitions of k steps each, where k is `n_steps` or, at episode end, less."""

    observations: Tensor  # [batch, ...], encoded
    actions: Tensor  # [batch], int64
    returns: Tensor  # [batch, 1]: the discounted sum of the k rewards
    discounts: Tensor  # [batch, 1]: gamma ** k, or 0 if the episode terminated
    next_observations: Tensor  # k steps later
    masks: Tensor | None = None  # [batch, action]
    next_masks: Tensor | None = None

    def to(self, device: torch.device) -> "Batch":
        """Return the batch with its tensors on `device`."""
        return Batch._make(None if tensor is None else tensor.to(device) for tensor in self)


class MunchausenHyperparameters(NamedTuple):
    """Alpha, tau and l_0 of Vieillard et al. (2020), and the network that gives the bonus."""

    scale: float
    temperature: float
    min_bonus: float
    uses_online_network: bool = False


class TargetHyperparameters(NamedTuple):
    """The hyperparameters that the target depends on."""

    double: bool = False
    munchausen: MunchausenHyperparameters | None = None

    @classmethod
    def from_settings(cls, settings: DQNSettings) -> "TargetHyperparameters":
        munchausen = MunchausenHyperparameters(
            settings.munchausen_scale,
            settings.munchausen_temperature,
            settings.munchausen_clip,
            uses_online_network=settings.munchausen_network == "online",
        )
        return cls(settings.double, munchausen if settings.munchausen else None)

    @property
    def uses_online_network(self) -> bool:
        """Whether the target changes with every gradient step."""
        return self.double or (self.munchausen is not None and self.munchausen.uses_online_network)


@torch.no_grad()
def compute_td_target(
    network: NetworkFunction,
    target_network: NetworkFunction,
    head: Head,
    batch: Batch,
    hyperparameters: TargetHyperparameters,
    noise: NoiseContext | None = None,
) -> Target:
    """Return the TD target of each transition in `batch`."""
    next_outputs = policy_outputs = target_network(batch.next_observations, noise=noise)
    if hyperparameters.double:
        policy_outputs = network(batch.next_observations, noise=noise)
    next_q_values = mask_q_values(head.q_values(policy_outputs), batch.next_masks)

    returns = batch.returns
    if hyperparameters.munchausen is None:
        next_policy = compute_greedy_policy(next_q_values)
    else:
        scale, temperature, min_bonus, uses_online_network = hyperparameters.munchausen
        bonus_network = network if uses_online_network else target_network
        outputs = bonus_network(batch.observations, noise=noise)
        q_values = mask_q_values(head.q_values(outputs), batch.masks)
        bonus = compute_munchausen_bonus(q_values, batch.actions, temperature, min_bonus)
        next_policy = (next_q_values / temperature).softmax(dim=1)
        returns = returns + scale * bonus
        returns += batch.discounts * temperature * compute_entropy(next_policy)
    return Target(returns, batch.discounts, head.mix(next_outputs, next_policy))


def mask_q_values(q_values: Tensor, masks: Tensor | None) -> Tensor:
    """Return `q_values` [batch, action] with -inf at the masked actions."""
    return q_values if masks is None else q_values.where(masks, -torch.inf)


def compute_greedy_policy(q_values: Tensor) -> Tensor:
    """Return the one-hot policy [batch, action] that selects the maximum of `q_values`."""
    return torch.zeros_like(q_values).scatter_(1, q_values.argmax(dim=1, keepdim=True), 1)


def compute_munchausen_bonus(
    q_values: Tensor, actions: Tensor, temperature: float, min_bonus: float
) -> Tensor:
    """Return the clipped log-policy bonus [batch, 1] of `actions` (Vieillard et al., 2020).

    `q_values` is [batch, action], with -inf at masked actions.
    """
    log_policy = (q_values / temperature).log_softmax(dim=1)
    return (temperature * log_policy.gather(1, actions.unsqueeze(1))).clamp(min=min_bonus)


def compute_entropy(policy: Tensor) -> Tensor:
    """Return the entropy [batch, 1] of `policy` [batch, action], which may contain zeros."""
    return torch.special.entr(policy).sum(dim=1, keepdim=True)
