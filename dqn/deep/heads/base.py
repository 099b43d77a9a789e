"""The interface of heads."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from torch import Tensor, nn

from dqn.core.state import Stateful
from dqn.core.step import Step


class Target(NamedTuple):
    """The terms of the TD target `returns + discounts * ahead`.

    Attributes:
        returns: The n-step returns [batch, 1], including any bonus.
        discounts: The discounts [batch, 1] of the next states, which are 0 after a termination.
        ahead: The values [batch, width] of the next states, as `Head.mix` returned them.
    """

    returns: Tensor
    discounts: Tensor
    ahead: Tensor


class Head(nn.Module, Stateful, ABC):
    """Base class of a head (`agent.head`), which defines the Q-values and the loss of the outputs.

    A head has no parameters: only the network is trained. Its buffers are saved with the agent.

    Attributes:
        width: The number of network outputs per action.
        settings: The agent's settings.
        outputs_are_returns: Whether multiplying the outputs by a factor multiplies the returns that
            they represent. If so, a change of the value scale also rescales the output layer.
    """

    width: int = 1
    outputs_are_returns: bool = False
    settings: Any

    def __init__(self, settings: Any) -> None:
        super().__init__()
        self.settings = settings

    @abstractmethod
    def q_values(self, outputs: Tensor) -> Tensor:
        """Return the Q-values [batch, action] of the network's `outputs` [batch, action, width]."""

    @abstractmethod
    def losses(self, taken: Tensor, target: Target) -> tuple[Tensor, Tensor]:
        """Return the loss and the replay priority of each transition, both [batch].

        `taken` [batch, width] is the network's output for the action that was taken.
        """

    def mix(self, outputs: Tensor, policy: Tensor) -> Tensor:
        """Return the expectation [batch, width] of `outputs` under `policy` [batch, action]."""
        return (outputs * policy.unsqueeze(2)).sum(1)

    def distribution(self, outputs: Tensor) -> tuple[Tensor, Tensor] | None:
        """Return the returns and their probabilities, each [batch, action, atom], or None."""
        return None

    def set_value_scale(self, scale: float) -> None:
        """Receive `scale`, by which `agent.normalize_values` divides the rewards.

        The `Target`, the Q-values and the distributions of a head are all in units of `scale`.
        """

    def observe(self, step: Step) -> None:
        """Receive each environment step during training."""

    def cut_off(self) -> None:
        """Discard per-episode state. Called when a resumed run has to start new episodes."""
