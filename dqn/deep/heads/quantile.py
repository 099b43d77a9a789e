"""The heads of QR-DQN and IQN."""

import torch
from torch import Tensor

from dqn.deep.heads.base import Head, Target
from dqn.deep.noise import NoiseContext
from dqn.deep.settings import DQNSettings


class QuantileHead(Head):
    """Quantiles of the return at evenly spaced fractions (Dabney, Rowland et al., 2018).

    The priority is the loss or, with `quantile_priority=td_error`, the absolute TD error.
    """

    outputs_are_returns = True
    settings: DQNSettings
    fractions: Tensor

    def __init__(self, settings: DQNSettings) -> None:
        super().__init__(settings)
        self.width = settings.num_quantiles
        self.register_buffer("fractions", _compute_midpoints(self.width), persistent=False)

    def split_outputs(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the quantiles in `outputs`, and their fractions."""
        return outputs, self.fractions

    def q_values(self, outputs: Tensor) -> Tensor:
        quantiles, _ = self.split_outputs(outputs)
        return quantiles.mean(2)

    def losses(self, taken: Tensor, target: Target) -> tuple[Tensor, Tensor]:
        next_quantiles, _ = self.split_outputs(target.ahead)
        targets = torch.addcmul(target.returns, target.discounts, next_quantiles)
        quantiles, fractions = self.split_outputs(taken)
        losses = compute_quantile_huber_loss(quantiles, fractions, targets, self.settings.kappa)
        if self.settings.quantile_priority == "td_error":
            return losses, compute_absolute_td_errors(quantiles.detach(), targets)
        return losses, losses.detach()

    def distribution(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        quantiles, _ = self.split_outputs(outputs)
        return quantiles, torch.full_like(quantiles, 1 / quantiles.shape[2])


class ImplicitQuantileHead(QuantileHead):
    """Quantiles of the return at sampled fractions (Dabney, Ostrovski et al., 2018).

    The network computes one output per fraction, and returns the quantiles followed by the
    fractions along its last axis.
    """

    acting_fractions: Tensor

    def __init__(self, settings: DQNSettings) -> None:
        super().__init__(settings)
        self.width = 1
        midpoints = _compute_midpoints(settings.acting_quantiles)
        self.register_buffer("acting_fractions", midpoints, persistent=False)

    def sample_fractions(self, batch_size: int, noise: NoiseContext | None) -> Tensor:
        """Return a stratified sample [batch, fraction] in an update, or else fixed midpoints."""
        if noise is None or not noise.is_update:
            return self.acting_fractions.unsqueeze(0)
        count = len(self.fractions)
        offsets = torch.rand(
            batch_size, count, generator=noise.generator, device=self.fractions.device
        )
        return offsets.sub_(0.5).div_(count).add_(self.fractions)

    def split_outputs(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        quantiles, fractions = outputs.chunk(2, dim=-1)
        return quantiles, fractions.detach()


def compute_quantile_huber_loss(
    quantiles: Tensor, fractions: Tensor, targets: Tensor, kappa: float
) -> Tensor:
    """Return the loss [batch]: a sum over `quantiles` [batch, i], a mean over `targets` [batch, j].

    The gradient is computed in closed form, so autograd stores no [batch, i, j] tensor.
    """
    with torch.no_grad():
        errors = targets.unsqueeze(1) - quantiles.unsqueeze(2)
        clipped = errors.clamp(-kappa, kappa)
        # Equals `clipped * fraction` where `clipped > 0`, and `clipped * (1 - fraction)` elsewhere.
        weighted = clipped.abs().mul_(fractions.unsqueeze(-1) - 0.5).add_(clipped, alpha=0.5)
        # The Huber loss is `(errors - clipped / 2) * clipped`.
        losses = errors.sub_(clipped, alpha=0.5).mul_(weighted).sum((1, 2))
        gradients = -weighted.sum(2)
    # This term has the value 0 and the gradient `gradients`.
    surrogate = (gradients * (quantiles - quantiles.detach())).sum(1)
    return (losses + surrogate) / (kappa * targets.shape[1])


def compute_absolute_td_errors(quantiles: Tensor, targets: Tensor) -> Tensor:
    """Return BTR's priority [batch] (Clark et al., 2025).

    It is a sum over `quantiles` [batch, i] and a mean over `targets` [batch, j], like the loss.
    """
    return (targets.unsqueeze(1) - quantiles.unsqueeze(2)).abs_().sum(1).mean(1)


def _compute_midpoints(count: int) -> Tensor:
    """Return the midpoints of `count` equal intervals of [0, 1]."""
    return (torch.arange(count) + 0.5) / count
