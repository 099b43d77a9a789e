"""The head of the original DQN."""

import torch
from torch import Tensor
from torch.nn import functional

from dqn.deep.heads.base import Head, Target
from dqn.deep.settings import NetworkSettings


class ScalarHead(Head):
    """One output per action, the expected return (Mnih et al., 2015).

    The priority is the absolute TD error.
    """

    outputs_are_returns = True
    huber_delta: float

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__(settings)
        # With an unbounded delta, the Huber loss is half the squared error.
        self.huber_delta = 1.0 if settings.loss == "huber" else torch.finfo(torch.float32).max

    def q_values(self, outputs: Tensor) -> Tensor:
        return outputs.squeeze(2)

    def losses(self, taken: Tensor, target: Target) -> tuple[Tensor, Tensor]:
        targets = torch.addcmul(target.returns, target.discounts, target.ahead)
        losses = functional.huber_loss(taken, targets, reduction="none", delta=self.huber_delta)
        absolute_errors = (targets - taken.detach()).abs_()
        return losses.squeeze(1), absolute_errors.squeeze(1)
